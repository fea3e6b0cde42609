"""Drops the batch of a coalescing block that raises, since PyTorch does not tell the backend.

PyTorch would also go on queuing the group's all_reduce calls, which would then return unreduced.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d

from eccl.wrapping import replace_decorated


@functools.cache
def wrap_coalescing_manager() -> None:
    manager = distributed_c10d._coalescing_manager
    generator: Any = getattr(manager, "__wrapped__", manager)

    def wrapper(group: Any = None, *arguments: Any, **options: Any) -> Iterator[Any]:
        group = group or distributed_c10d._get_default_group()
        lists = distributed_c10d._world.pg_coalesce_state
        pending_ops = lists.setdefault(group, [])
        # PyTorch refuses a nested block, and the outer block must then go on undisturbed.
        is_in_another_block = bool(pending_ops)
        try:
            yield from generator(group, *arguments, **options)
        except BaseException as error:
            if not is_in_another_block:
                # PyTorch removes the list before it issues the calls, but may then raise itself.
                was_issued = group not in lists and isinstance(error, dist.DistBackendError)
                with contextlib.suppress(RuntimeError):  # a closed group must not hide the error
                    _drop_batch(group, [] if was_issued else pending_ops)
            raise

    replace_decorated(manager, wrapper)


def _drop_batch(group: Any, pending_ops: list[Any]) -> None:
    devices = getattr(group, "_device_types", ())
    eccl_devices = [device for device in devices if group._get_backend(device).name() == "eccl"]
    if not eccl_devices:
        return
    distributed_c10d._world.pg_coalesce_state.pop(group, None)
    for device in eccl_devices:
        # Starting a new batch drops the batch that was never ended.
        group._start_coalescing(device)
        group._end_coalescing(device)
        if any(call.tensor.device.type == device.type for call in pending_ops):
            # The backend never saw these calls, so their placeholder (see collectives.h) is issued
            # here.
            empty = torch.empty(0, dtype=torch.bool, device="cpu")
            backend = group._get_backend(device)
            # The debugging wrapper would wait for the other ranks.
            getattr(backend, "wrapped_pg", backend).allreduce(empty, dist.ReduceOp.PRODUCT)
