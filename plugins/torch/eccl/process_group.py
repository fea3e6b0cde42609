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
from importlib.metadata import entry_points
from typing import Any, NoReturn

import torch
import torch.distributed as dist
from torch.utils._python_dispatch import _disable_current_modes

from eccl import blocking, callbacks, coalescing, extension
from eccl.options import Options
from eccl.rendezvous import broadcast_id

_thread = threading.local()


def create_backend(group: Any, options: object) -> Any:
    """`group` is PyTorch's _DistributedBackendOptions, and `options` the caller's pg_options."""
    if existing := getattr(_thread, "backend", None):
        return existing
    if options is not None and not isinstance(options, Options):
        warnings.warn(
            f"ECCL ignores pg_options ({type(options).__name__}); it takes eccl.Options",
            stacklevel=1,
        )
    chosen = options if isinstance(options, Options) else Options()
    _warn_of_name_conflicts()
    operators = extension.load()
    coalescing.wrap_coalescing_manager()
    callbacks.wrap_futures()
    blocking.wrap_messages()
    _wrap_child_exit(os.getpid())
    rank, size = group.group_rank, group.group_size
    seconds = group.timeout.total_seconds()
    empty_group = dist.ProcessGroup(group.store, rank, size)
    # A program may make a group while it traces, and these operators are not for tracing.
    with _disable_current_modes():
        unique_id = broadcast_id(
            group.store, rank, size, seconds, lambda: bytes(operators.get_unique_id())
        )
        operators.init_backend(
            empty_group.boxed(),
            list(unique_id),
            group.group_id,
            math.ceil(seconds * 1000),
            chosen.deterministic,
            chosen.quantize_bits,
        )
    backend: Any = empty_group._get_backend(torch.device("cpu"))
    # With a device_id, new_group calls this method on the ranks outside the new group. ECCL needs
    # nothing from those ranks, and only NCCL's Python class defines the method.
    if not hasattr(backend, "perform_nocolor_split"):
        type(backend).perform_nocolor_split = lambda _backend, _device: None
    return backend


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
    group = group or dist.distributed_c10d._get_default_group()
    return list(extension.load().failed_ranks(group.boxed()))


@functools.cache
def _wrap_child_exit(pid: int) -> None:
    """Closes the groups when a forked child of multiprocessing returns.

    Such a child ends with os._exit, which its peers would report as a death. No exit handler is
    told whether the child succeeded, so os._exit itself is wrapped.
    """
    real_exit = os._exit

    def exit_in_order(status: int) -> NoReturn:
        try:
            caller = sys._getframe(1).f_globals.get("__name__", "")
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
