"""Drops the batch of a coalescing block that raises, of which PyTorch tells no backend.

PyTorch would also go on holding back the group's all_reduce calls, which then return unreduced.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d


@functools.cache
def watch_blocks() -> None:
    manager = distributed_c10d._coalescing_manager
    block: Any = getattr(manager, "__wrapped__", manager)

    def watched(group: Any = None, *arguments: Any, **options: Any) -> Iterator[Any]:
        try:
            yield from block(group, *arguments, **options)
        except BaseException:
            with contextlib.suppress(RuntimeError):  # a closed group must not hide the exception
                _drop_batch(group or dist.group.WORLD)
            raise

    # Programs have imported the manager by now, so it is the generator inside that is replaced.
    for cell in getattr(manager, "__closure__", None) or ():
        if cell.cell_contents is block:
            cell.cell_contents = watched


def _drop_batch(group: Any) -> None:
    devices = getattr(group, "_device_types", ())
    ours = [device for device in devices if group._get_backend(device).name() == "eccl"]
    if not ours:
        return
    held_back = distributed_c10d._world.pg_coalesce_state.pop(group, [])
    for device in ours:
        # A new batch drops the one that was never ended.
        group._start_coalescing(device)
        group._end_coalescing(device)
        if any(call.tensor.device.type == device.type for call in held_back):
            # Takes their place in the order, as Scheduler::take_place does for calls that it saw.
            nothing = torch.empty(0, dtype=torch.bool, device="cpu")
            group._get_backend(device).allreduce(nothing, dist.ReduceOp.PRODUCT)
