"""CPU tensors that ranks on one host read and write directly, with no staging copies."""

from __future__ import annotations

import contextlib
import functools
import threading
import weakref
from collections.abc import Iterator
from typing import Any

import torch
import torch.distributed as dist

from eccl import extension, internals

_thread = threading.local()


@contextlib.contextmanager
def shared_memory() -> Iterator[None]:
    """Allocates the CPU tensors that this thread creates in the block from shared memory.

    A DistributedDataParallel that is created in the block keeps its gradient buckets there.
    """
    _wrap_reducer()
    was_sharing = _is_sharing()
    _set_sharing(True)
    try:
        yield
    finally:
        _set_sharing(was_sharing)


def empty(*size: Any, **options: Any) -> torch.Tensor:
    """Returns a zero-copy CPU tensor. It takes the arguments of torch.empty."""
    device = torch.device(options.pop("device", None) or "cpu")
    if device.type != "cpu" or options.get("pin_memory"):
        raise ValueError("eccl.empty makes only CPU tensors that are not pinned")
    with shared_memory():
        return torch.empty(*size, device=device, **options)


def _is_sharing() -> bool:
    return getattr(_thread, "is_sharing", False)


def _set_sharing(enable: bool) -> None:
    with internals.without_dispatch_modes():
        extension.load().use_shared_allocator(enable)
    _thread.is_sharing = enable


@functools.cache
def _wrap_reducer() -> None:
    """DDP reallocates its buckets in its second step, after the shared_memory block has ended."""
    reducer_type: Any = dist.Reducer
    construct = reducer_type.__init__
    shared_reducers: weakref.WeakSet[Any] = weakref.WeakSet()

    def construct_and_record(reducer: Any, *arguments: Any, **options: Any) -> None:
        construct(reducer, *arguments, **options)
        if _is_sharing():
            shared_reducers.add(reducer)

    def rebuild_as_constructed(rebuild: Any, reducer: Any) -> Any:
        with shared_memory() if reducer in shared_reducers else contextlib.nullcontext():
            return rebuild(reducer)

    internals.wrap_bucket_rebuilding(rebuild_as_constructed)
    reducer_type.__init__ = construct_and_record
