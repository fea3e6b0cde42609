"""Replaces a process group by one without some of its ranks, on any version of PyTorch."""

from __future__ import annotations

import hashlib
import operator
from collections.abc import Iterable
from typing import Any, cast

import torch.distributed as dist

from eccl import extension, internals, process_group


def shrink_group(
    ranks: Iterable[int], group: dist.ProcessGroup | None = None, force: bool = False
) -> dist.ProcessGroup:
    """Works as dist.shrink_group with SHRINK_ABORT, but an empty `ranks` reconnects all ranks.

    The remaining ranks call it with the same `ranks`, numbered within `group`. It fails unless each
    excluded rank is dead or has acknowledged, the callers are a majority, or `force` is set. After
    a failure `group` still exists, so the call can be repeated.
    """
    group = group or internals.default_group()
    if group not in internals.living_groups():
        raise ValueError("this rank is not in the group, or the group has been destroyed")
    excluded = _check_ranks(ranks, group)
    remaining = [rank for rank in range(group.size()) if rank not in excluded]
    name, store = internals.living_groups()[group]
    rank, size = remaining.index(group.rank()), len(remaining)
    empty_group = dist.ProcessGroup(store, rank, size)
    extension.load().shrink(empty_group.boxed(), group.boxed(), excluded, force)
    backend = internals.cpu_backend_of(empty_group)

    options: dict[str, Any] = {"backend": name, "timeout": process_group.timeout_of(backend)}
    if group.bound_device_id is not None:
        options["device_id"] = group.bound_device_id
    with process_group.using_backend(backend):
        if group is internals.default_group():
            return _replace_world(dist.PrefixStore("shrunk", store), rank, size, options)
        members = [dist.get_global_rank(group, member) for member in remaining]
        return _replace_subgroup(group, members, options)


def _check_ranks(ranks: Iterable[int], group: dist.ProcessGroup) -> list[int]:
    excluded = sorted(map(operator.index, ranks))
    for index, rank in enumerate(excluded):
        if not 0 <= rank < group.size():
            raise ValueError(f"rank {rank} is not one of the group's {group.size()} ranks")
        if rank in excluded[:index]:
            raise ValueError(f"rank {rank} is listed twice")
        if rank == group.rank():
            raise ValueError(
                f"rank {rank} excludes itself; only the remaining ranks may shrink a group"
            )
    return excluded


def _replace_world(
    store: dist.Store, rank: int, size: int, options: dict[str, Any]
) -> dist.ProcessGroup:
    # The global ranks change, so the other groups end too. Aborting them waits for no other rank.
    for other in internals.living_groups():
        if other is not dist.group.WORLD:
            other.abort()
    dist.destroy_process_group()
    dist.init_process_group(store=store, rank=rank, world_size=size, **options)
    return cast(dist.ProcessGroup, internals.default_group())


def _replace_subgroup(group: Any, members: list[int], options: dict[str, Any]) -> dist.ProcessGroup:
    if members != sorted(members):  # only versions that have sort_ranks create such groups
        options["sort_ranks"] = False
    # PyTorch names a group from a counter that must stay equal on all ranks of the world, but only
    # the members make this call. So the new group's name is derived from the old group's.
    name = hashlib.sha256(group.group_name.encode()).hexdigest()
    dist.destroy_process_group(group)
    with internals.naming_groups(name):
        shrunk = dist.new_group(members, use_local_synchronization=True, **options)
    return cast(dist.ProcessGroup, shrunk)
