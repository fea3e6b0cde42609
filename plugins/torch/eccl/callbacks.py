"""Runs the callbacks of ECCL's futures in the program's order (see backend/sequencer.h).

PyTorch does not tell a backend about `then` or `add_done_callback`, so they are wrapped here. The
callback of an ECCL future is attached to a proxy future instead, which the sequencer completes when
the callback may run. The same is done for a promise, a future that the program creates itself, if
an earlier callback completes the promise. Other futures behave as before.

The dictionaries of this module belong to the GIL.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import threading
import weakref
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

from eccl import extension, internals

_Future: Any = internals.future_type()
_RunCallback = ctypes.CFUNCTYPE(None, ctypes.c_uint64)


class _Dependencies(NamedTuple):
    """The ECCL calls that a future waits for, directly or through callbacks."""

    batches: tuple[int, ...]
    groups: tuple[int, ...]
    has_p2p: bool
    devices: tuple[torch.device, ...] = ()
    work: Any = None  # set only for the future that Work.get_future returned


class _Thread(threading.local):
    is_in_callback = False


# A WeakKeyDictionary would add microseconds to each future.
_dependencies: dict[weakref.ref[Any], _Dependencies] = {}
_forget = _dependencies.pop
_promises: weakref.WeakKeyDictionary[Any, tuple[torch.device, ...]] = weakref.WeakKeyDictionary()
_proxies: dict[int, Any] = {}
_thread = _Thread()
_forget_future: Any = None
_describe_future: Any = None
_future_completed: Any = None

_get_future = dist.Work.get_future
_then, _add_done_callback, _wait = _Future.then, _Future.add_done_callback, _Future.wait
_init_promise = torch.futures.Future.__init__


@functools.cache
def wrap_futures() -> None:
    global _forget_future, _describe_future, _future_completed
    _forget_future = extension.fast_function("forget_future")
    _describe_future = extension.fast_function("describe_future")
    _future_completed = extension.fast_function("future_completed")
    work_type: Any = dist.Work
    work_type.get_future = get_future
    internals.wrap_collect_all(_collect_all_and_record)
    promise_type: Any = torch.futures.Future
    promise_type.__init__ = _init_promise_and_record
    _Future.then = _then_in_order
    _Future.add_done_callback = _add_done_callback_in_order
    _Future.wait = _wait_in_order


@functools.cache
def _sequencer() -> ctypes.CDLL:
    """PyDLL keeps the GIL during a call: `call` runs Python code, and the others never block."""
    library = ctypes.PyDLL(str(extension.path()))
    number, flag, address = ctypes.c_uint64, ctypes.c_bool, ctypes.c_void_p
    for name, result, arguments in [
        ("attach", number, [address, ctypes.c_size_t, flag, _RunCallback]),
        ("reserve", number, [_RunCallback]),
        ("mark_ready", flag, [number]),
        ("wait_error", ctypes.c_char_p, [number]),
        ("set_blocked", None, [flag]),
        ("call", ctypes.py_object, [address, ctypes.py_object, ctypes.py_object]),
    ]:
        function = getattr(library, f"eccl_torch_{name}")
        function.restype, function.argtypes = result, arguments
    return library


# ---- Recording which futures are ECCL's ----


def _record(future: Any, dependencies: _Dependencies) -> None:
    _dependencies[weakref.ref(future, _forget)] = dependencies


def get_future(work: Any) -> Any:
    """Must keep this name: pybind11 would otherwise take it for an override, and recurse."""
    _forget_future()
    future = _get_future(work)
    if call := _describe_future():
        batches, groups, has_p2p, device = call
        devices = (torch.device(device),) if device else ()
        _record(future, _Dependencies(batches, groups, has_p2p, devices, work))
    return future


def _collect_all_and_record(collect_all: Any, futures: Iterable[Any]) -> Any:
    futures = list(futures)
    future = collect_all(futures)
    if pending := [
        dependencies for each in futures if (dependencies := _pending_dependencies(each))
    ]:
        combined = _Dependencies(
            tuple({batch for dependencies in pending for batch in dependencies.batches}),
            tuple({group for dependencies in pending for group in dependencies.groups}),
            any(dependencies.has_p2p for dependencies in pending),
        )
        _record(future, combined)
    elif any(each in _promises for each in futures):
        _promises[future] = ()
    return future


def _init_promise_and_record(promise: Any, *, devices: list[Any] | None = None) -> None:
    _init_promise(promise, devices=devices)
    _promises[promise] = tuple(map(torch.device, devices or ()))


def _pending_dependencies(future: Any) -> _Dependencies | None:
    dependencies = _dependencies.get(weakref.ref(future))
    return None if dependencies is None or future.done() else dependencies


# ---- Attaching ----


def _then_in_order(future: Any, callback: Callable[[Any], Any]) -> Any:
    child = _attach(_then, future, callback)
    if dependencies := _dependencies.get(weakref.ref(future)):
        _record(child, dependencies._replace(work=None))
    elif future in _promises:
        _promises[child] = _promises[future]
    return child


def _add_done_callback_in_order(future: Any, callback: Callable[[Any], Any]) -> None:
    _attach(_add_done_callback, future, callback)


def _attach(add: Any, future: Any, callback: Callable[[Any], Any]) -> Any:
    dependencies = _dependencies.get(weakref.ref(future))
    devices = dependencies.devices if dependencies else _promises.get(future)
    if devices is None or future.done() or not callable(callback):
        return add(future, callback)

    def call_back(_proxy: Any) -> Any:
        if devices:
            with contextlib.suppress(Exception):  # the callback handles the future's error
                _wait(future)  # orders the callback's streams after the future's work
        # This is callback(future), made safe against an exit (see backend/late_threads.h).
        return _sequencer().eccl_torch_call(ctypes.pythonapi.PyObject_CallOneArg, callback, future)

    def promise_completed(_future: Any) -> None:
        if not _sequencer().eccl_torch_mark_ready(number):
            _proxies.pop(number).set_result(None)

    proxy = _Future(list(devices))
    if dependencies:
        if _thread.is_in_callback:
            _refuse_later_collectives(dependencies)
        groups = (ctypes.c_void_p * len(dependencies.groups))(*dependencies.groups)
        number = _sequencer().eccl_torch_attach(
            groups, len(groups), dependencies.has_p2p, _run_callback
        )
    elif not (number := _sequencer().eccl_torch_reserve(_run_callback)):
        return add(future, callback)
    result = add(proxy, call_back)
    _proxies[number] = proxy
    notify = functools.partial(_future_completed, number) if dependencies else promise_completed
    _add_done_callback(future, notify)
    return result


def _complete_proxy(number: int) -> None:
    _thread.is_in_callback = True
    try:
        _proxies.pop(number).set_result(None)
    finally:
        _thread.is_in_callback = False


_run_callback = _RunCallback(_complete_proxy)


# ---- Waiting ----


def _refuse_later_collectives(dependencies: _Dependencies) -> None:
    for batch in dependencies.batches:
        if error := _sequencer().eccl_torch_wait_error(batch):
            raise dist.DistBackendError(error.decode())


def _wait_in_order(future: Any) -> Any:
    dependencies = _dependencies.get(weakref.ref(future))
    blocks_callback = _thread.is_in_callback and not future.done()
    if dependencies:
        if blocks_callback:
            _refuse_later_collectives(dependencies)
        # Work.wait drives the call and completes the future on this thread. In a callback, it lets
        # later callbacks run meanwhile only if its call may need them.
        if dependencies.work is not None and not dependencies.devices:
            try:  # noqa: SIM105, since contextlib.suppress is slower
                dependencies.work.wait()
            except dist.DistBackendError:
                pass  # the future raises it below
            return _wait(future)
    if not blocks_callback:
        return _wait(future)
    _sequencer().eccl_torch_set_blocked(True)
    try:
        return _wait(future)
    finally:
        _sequencer().eccl_torch_set_blocked(False)
