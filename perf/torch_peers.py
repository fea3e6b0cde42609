"""What torch_perf.py compares: a group of each backend, DeepSpeed and the C library."""

from __future__ import annotations

import ctypes
import functools
import importlib.util
import os
import shlex
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import eccl
import torch
import torch.distributed as dist
import torch.testing._internal.distributed.fake_pg  # registers "fake"
from eccl import compiler

AllReduce = Callable[[torch.Tensor], object]


class Library:
    """A communicator of the package's own C library, which torch_c_calls.c times."""

    def __init__(self, folder: str) -> None:
        rank, path = dist.get_rank(), Path(folder, "c_calls.so")
        if rank == 0:
            source = Path(__file__).with_name("torch_c_calls.c")
            options = ["-O2", "-shared", "-fPIC", f"-I{compiler.PACKAGE / 'include'}"]
            command = [*shlex.split(os.environ.get("CC", "cc")), *options]
            subprocess.run([*command, source, eccl.LIBRARY, "-o", path], check=True)
        dist.barrier()
        self._library = ctypes.CDLL(str(path))
        self._library.time_c_calls.restype = ctypes.c_double
        unique_id = torch.zeros(ctypes.c_int.in_dll(self._library, "id_bytes").value).byte()
        address = ctypes.c_void_p(unique_id.data_ptr())
        if rank == 0:
            self._check(self._library.ecclGetUniqueId(address))
        dist.broadcast(unique_id, 0)
        self._check(self._library.open_comm(address, rank, dist.get_world_size()))

    def seconds_of(
        self, name: str, count: int, buffers: Sequence[tuple[torch.Tensor, torch.Tensor]], root: int
    ) -> float:
        """Makes a call on each pair of input and output."""
        addresses = [tensor.data_ptr() for pair in buffers for tensor in pair]
        array = (ctypes.c_void_p * len(addresses))(*addresses)
        dist.barrier()
        seconds: float = self._library.time_c_calls(
            name.encode(), ctypes.c_size_t(count), array, len(buffers), root
        )
        self._check(seconds < 0)
        return seconds

    def close(self) -> None:
        self._check(self._library.close_comm())

    def _check(self, failed: int) -> None:
        if failed:
            self._library.ecclGetLastError.restype = ctypes.c_char_p
            raise SystemExit(self._library.ecclGetLastError(None).decode())


class Peers:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self.groups: dict[str, Any] = {
            name: dist.new_group(backend=name.lower()) for name in ("ECCL", "Gloo", "fake")
        }
        self.library = Library(folder)

    def all_reduces(self, dtype: torch.dtype) -> dict[str, AllReduce]:
        """The ways to sum a tensor over all ranks."""
        ways: dict[str, AllReduce] = {
            "eccl.all_reduce": eccl.all_reduce,
            "dist on ECCL": dist.all_reduce,
            "dist on Gloo": functools.partial(dist.all_reduce, group=self.groups["Gloo"]),
        }
        # DeepSpeed's kernels for 16 bits need AVX-512.
        has_kernel = dtype == torch.float32 or torch.backends.cpu.get_cpu_capability() == "AVX512"
        return ways | (self._deepspeed if has_kernel else {})

    def close(self) -> None:
        self.library.close()

    @functools.cached_property
    def _deepspeed(self) -> dict[str, AllReduce]:
        if not importlib.util.find_spec("deepspeed"):
            return {}
        name, rank, size = Path(self._folder).name, dist.get_rank(), dist.get_world_size()
        os.environ.update(DS_ACCELERATOR="cpu", LOCAL_SIZE=str(size), MASTER_PORT=name)
        import deepspeed.comm

        deepspeed.comm.init_distributed(dist_backend="gloo", verbose=False)
        dist.barrier()
        # It would leave its shared memory behind.
        for path in Path("/dev/shm").glob(f"deepspeed_*_{name}_{rank}"):
            path.unlink()
        return {
            "DeepSpeed op": torch.ops.deepspeed.inference_all_reduce_.default,
            "deepspeed.comm": deepspeed.comm.inference_all_reduce,
        }
