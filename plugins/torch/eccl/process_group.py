"""Makes the backend of one process group, and asks it what c10d cannot."""

from __future__ import annotations

import functools
import math
import warnings
from importlib.metadata import entry_points
from typing import Any

import torch
import torch.distributed as dist
from torch.utils._python_dispatch import _disable_current_modes

from eccl import coalescing, extension
from eccl.rendezvous import share_id


def create_backend(group: Any, options: object) -> Any:
    """`group` is PyTorch's _DistributedBackendOptions, and `options` the caller's pg_options."""
    if options is not None:
        warnings.warn(f"ECCL ignores pg_options ({type(options).__name__})", stacklevel=1)
    _warn_of_rivals()
    operators = extension.load()
    coalescing.watch_blocks()
    rank, size = group.group_rank, group.group_size
    seconds = group.timeout.total_seconds()
    carrier = dist.ProcessGroup(group.store, rank, size)
    # A program may make a group while it traces, and these operators are not for tracing.
    with _disable_current_modes():
        unique_id = share_id(group.store, rank, size, seconds, lambda: bytes(operators.make_id()))
        operators.join_into(
            carrier.boxed(), list(unique_id), group.group_id, math.ceil(seconds * 1000)
        )
    backend: Any = carrier._get_backend(torch.device("cpu"))
    # With a device_id, new_group calls this on the ranks outside the group, which have no part in
    # making it here. Only NCCL's Python class defines it.
    if not hasattr(backend, "perform_nocolor_split"):
        type(backend).perform_nocolor_split = lambda _backend, _device: None
    return backend


def failed_ranks(group: dist.ProcessGroup | None = None) -> list[int]:
    """The ranks of `group`, by default the world, that are known to have died.

    They are numbered within the group, as dist.shrink_group takes them.
    """
    group = group or dist.distributed_c10d._get_default_group()
    return list(extension.load().failed_ranks(group.boxed()))


@functools.cache
def _warn_of_rivals() -> None:
    """PyTorch loads such a package only if the name is free, so registering could not see it."""
    for entry in entry_points(group="torch.distributed.backends", name="eccl"):
        if entry.module != "eccl.registration":
            warnings.warn(
                f'{entry.module} also offers a backend "eccl". To use that one, import it and '
                f"call {entry.attr}() before making the group.",
                stacklevel=1,
            )
