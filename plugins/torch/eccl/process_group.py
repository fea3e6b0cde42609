"""Creates the backend of a process group, and answers the queries that c10d lacks."""

from __future__ import annotations

import contextlib
import functools
import math
import multiprocessing
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from datetime import timedelta
from importlib.metadata import entry_points
from typing import Any, NoReturn

import torch.distributed as dist

from eccl import blocking, callbacks, coalescing, extension, flight_recorder, internals, rendezvous
from eccl.options import Options

_thread = threading.local()
_preparation_lock = threading.Lock()


def create_named_backend(group: Any, options: object) -> Any:
    """For backend="eccl". `group` has PyTorch's arguments, and `options` is pg_options."""
    if options is not None and not isinstance(options, Options):
        warnings.warn(
            f"ECCL ignores pg_options ({type(options).__name__}); it takes eccl.Options",
            stacklevel=1,
        )
    _warn_of_name_conflicts()
    return create_backend(
        group.store,
        group.group_rank,
        group.group_size,
        group.timeout,
        group.group_id,
        options if isinstance(options, Options) else Options(),
        is_reconfigurable=getattr(group, "enable_reconfigure", False),
    )


def create_backend(
    store: dist.Store,
    rank: int,
    size: int,
    timeout: timedelta,
    name: str,
    options: Options,
    *,
    interfaces: str = "",
    replaces_gloo: bool = False,
    is_reconfigurable: bool = False,
) -> Any:
    if existing := getattr(_thread, "backend", None):
        return existing
    with _preparation_lock:
        _prepare_pytorch()
    _wrap_child_exit(os.getpid())
    meeting = rendezvous.Meeting(store, rank, size, timeout.total_seconds(), replaces_gloo)
    empty_group = dist.ProcessGroup(store, rank, size)
    _operator(
        "init_backend",
        empty_group.boxed(),
        # As with Gloo, such a group waits for no other rank until it is reconfigured.
        [] if is_reconfigurable else _agree_on_id(meeting, interfaces),
        _milliseconds(timeout),
        name,
        interfaces,
        options.deterministic,
        options.quantize_bits,
        replaces_gloo,
        is_reconfigurable,
    )
    return internals.cpu_backend_of(empty_group)


def is_eccl_backend(candidate: Any) -> bool:
    return type(candidate) is internals.backend_type() and candidate.name() == "eccl"


@contextlib.contextmanager
def using_backend(backend: Any) -> Iterator[None]:
    """The group that this thread makes within the block gets `backend` instead of a new one."""
    _thread.backend = backend
    try:
        yield
    finally:
        _thread.backend = None


def failed_ranks(group: dist.ProcessGroup | None = None) -> list[int]:
    """The ranks of `group`, by default the world, that have died or whose host is lost.

    They are numbered within the group, as shrink_group takes them.
    """
    return list(_operator("failed_ranks", (group or internals.default_group()).boxed()))


def timeout_of(backend: Any) -> timedelta:
    return timedelta(milliseconds=_operator("get_timeout", _boxed(backend)))


def _set_timeout(backend: Any, timeout: timedelta) -> None:
    _operator("set_timeout", _boxed(backend), _milliseconds(timeout))


def _operator(name: str, *arguments: Any) -> Any:
    with internals.without_dispatch_modes():
        return getattr(extension.load(), name)(*arguments)


def _boxed(backend: Any) -> Any:
    carrier = dist.ProcessGroup(dist.HashStore(), backend.rank(), backend.size())
    internals.add_cpu_backend(carrier, backend)
    return carrier.boxed()


def _milliseconds(time: timedelta) -> int:
    return math.ceil(time.total_seconds() * 1000)


@functools.cache
def _prepare_pytorch() -> None:
    internals.check()
    extension.load()
    coalescing.wrap_coalescing_manager()
    callbacks.wrap_futures()
    blocking.wrap_messages()
    flight_recorder.intercept()
    internals.before_profilers_stop(lambda: _operator("end_profiler_events"))
    internals.complete_backend_class(is_eccl_backend, _set_timeout, timeout_of)
    extension.implement("broadcast_id", _broadcast_id)
    extension.implement("add_gloo", _add_gloo)


def _agree_on_id(meeting: rendezvous.Meeting, interfaces: str) -> list[int]:
    return list(meeting.broadcast_id(lambda: bytes(_operator("make_unique_id", interfaces))))


def _broadcast_id(
    carrier: Any, rank: int, size: int, milliseconds: int, interfaces: str
) -> list[int]:
    store = dist.ProcessGroup.unbox(carrier).get_group_store()
    meeting = rendezvous.Meeting(store, rank, size, milliseconds / 1000, replaces_gloo=False)
    return _agree_on_id(meeting, interfaces)


def _add_gloo(carrier: Any, rank: int, size: int, milliseconds: int) -> None:
    group = dist.ProcessGroup.unbox(carrier)
    timeout = timedelta(milliseconds=milliseconds)
    gloo = internals.create_real_gloo(group.get_group_store(), rank, size, timeout)
    internals.add_cpu_backend(group, gloo)


@functools.cache
def _wrap_child_exit(pid: int) -> None:
    """Closes the groups when a forked child of multiprocessing returns.

    Such a child ends with os._exit, which its peers would report as a death. No exit handler is
    told whether the child succeeded, so os._exit itself is wrapped.
    """
    real_exit = os._exit

    def exit_in_order(status: int) -> NoReturn:
        try:
            caller = sys._getframe(1).f_globals.get("__name__", "")  # noqa: SLF001
            if status == 0 and os.getpid() == pid and caller.startswith("multiprocessing."):
                extension.load().abort_before_exit()
        finally:
            real_exit(status)

    if multiprocessing.parent_process() is not None:
        os._exit = exit_in_order


@functools.cache
def _warn_of_name_conflicts() -> None:
    """Warns of another package that would register "eccl" on demand.

    PyTorch loads such a package only if the name is free, so register() cannot see it.
    """
    for entry in entry_points(group="torch.distributed.backends", name="eccl"):
        if entry.module != "eccl.registration":
            warnings.warn(
                f'{entry.module} also offers a backend "eccl". To use that one, import it and '
                f"call {entry.attr}() before making the group.",
                stacklevel=1,
            )
