"""ECCL for torchft, which gives a process group new peers whenever a replica leaves or joins."""

from __future__ import annotations

from datetime import timedelta

import torch.distributed as dist
from torchft.process_group import ProcessGroupWrapper

from eccl import internals, process_group
from eccl.options import Options


class ProcessGroupECCL(ProcessGroupWrapper):  # type: ignore[misc]
    """Takes the place of torchft.ProcessGroupGloo, for CPU tensors."""

    def __init__(
        self, timeout: timedelta = timedelta(seconds=60), options: Options | None = None
    ) -> None:
        super().__init__(timeout)
        self._options = options or Options()

    def _create_pg(self, store: dist.Store, rank: int, world_size: int) -> dist.ProcessGroup:
        backend = process_group.create_backend(
            store, rank, world_size, self._timeout, "torchft", self._options
        )
        group = dist.ProcessGroup(store, rank, world_size)
        internals.add_cpu_backend(group, backend)  # this makes it the default backend too
        return group

    def getBackendName(self) -> str:
        return "torchft-eccl"
