"""Tells the backend of blocking calls, which it runs on the calling thread without a stream.

eccl.all_reduce also skips PyTorch's layers (see backend/direct_all_reduce.h).
"""

from __future__ import annotations

import functools
import weakref
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from eccl import extension, flight_recorder, internals
from eccl.internals import replace_decorated, tensor_address

_FAILED = 2  # Outcome in backend/direct_all_reduce.cpp, where 0 is a success

# For the id of each living group, the address of its backend, or 0 if it needs the dispatcher.
_backends: dict[int, int] = {}
_sum_in_place: Any = None
_coalescing = internals.queued_collectives()
_world, _DEFAULT_GROUP = internals.default_group_entry()


def all_reduce(tensor: Tensor, group: dist.ProcessGroup | None = None) -> None:
    """Sums `tensor` in place over `group`, by default the world, and returns with the result.

    It matches dist.all_reduce on other ranks, and costs less. Whatever needs PyTorch's dispatcher,
    such as a tensor subclass, a device, a tracer or another backend, goes to dist.all_reduce.
    """
    if not is_dynamo_compiling():
        chosen = _world[_DEFAULT_GROUP] if group is None else group
        if _coalescing and chosen in _coalescing:
            raise RuntimeError("eccl.all_reduce blocks, so it cannot be in a coalescing block")
        if type(tensor) is Tensor and (
            backend := _backends.get(id(chosen)) or _find_backend(chosen)
        ):
            if not (outcome := _sum_in_place(tensor_address(tensor), backend)):
                return
            if outcome == _FAILED:
                torch.ops.eccl.raise_latest_error()
    dist.all_reduce(tensor, group=group)


def _find_backend(group: object) -> int:
    global _sum_in_place
    # A subclass may override the group's methods.
    if type(group) is not dist.ProcessGroup or not extension.is_loaded():
        return 0
    if id(group) not in _backends:
        _sum_in_place = extension.fast_function("all_reduce")
        with internals.without_dispatch_modes():
            address = torch.ops.eccl.backend_address(group.boxed())
        _backends[id(group)] = 0 if flight_recorder.is_on() else address
        weakref.finalize(group, _backends.pop, id(group), None).atexit = False
    return _backends[id(group)]


@functools.cache
def wrap_messages() -> None:
    """To a backend, dist.send and dist.recv would look like isend and irecv."""
    hint = extension.fast_function("hint_blocking")
    send, recv = (getattr(each, "__wrapped__", each) for each in (dist.send, dist.recv))

    @functools.wraps(send)
    def hinting_send(tensor: Any, *arguments: Any, **options: Any) -> Any:
        if is_dynamo_compiling() or type(tensor) is not Tensor:
            return send(tensor, *arguments, **options)
        try:
            hint(tensor_address(tensor), False)
            return send(tensor, *arguments, **options)
        finally:
            hint(0, False)

    @functools.wraps(recv)
    def hinting_recv(tensor: Any, src: Any = None, *arguments: Any, **options: Any) -> Any:
        if is_dynamo_compiling() or type(tensor) is not Tensor:
            return recv(tensor, src, *arguments, **options)
        try:
            hint(tensor_address(tensor), src is None)
            source = recv(tensor, src, *arguments, **options)
        finally:
            is_unused = hint(0, False)
        # Without a Work, PyTorch returns -1 as if this rank were not in the group.
        return source if is_unused or source != -1 else src

    replace_decorated(dist.send, hinting_send)
    replace_decorated(dist.recv, hinting_recv)
