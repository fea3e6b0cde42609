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

from eccl import internals


@functools.cache
def wrap_coalescing_manager() -> None:
    internals.wrap_coalescing_manager(_manage)


def _manage(generator: Any, group: Any = None, *arguments: Any, **options: Any) -> Iterator[Any]:
    group = group or internals.default_group()
    lists = internals.queued_collectives()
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


def _drop_batch(group: Any, pending_ops: list[Any]) -> None:
    for device, backend in internals.backends_of(group).items():
        if backend.name() != "eccl":
            continue
        internals.queued_collectives().pop(group, None)
        # Starting a new batch drops the batch that was never ended.
        internals.coalesce_nothing(group, device)
        if any(call.tensor.device.type == device.type for call in pending_ops):
            # The backend never saw these calls, so their placeholder (see collectives.h) is issued
            # here.
            empty = torch.empty(0, dtype=torch.bool, device="cpu")
            # The debugging wrapper would wait for the other ranks.
            getattr(backend, "wrapped_pg", backend).allreduce(empty, dist.ReduceOp.PRODUCT)
