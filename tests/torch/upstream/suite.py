"""Loads PyTorch's own tests of Gloo: distributed_test from the installed package, or a file."""

import importlib
import importlib.util
import multiprocessing
import os
import sys
import types
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch.testing._internal import common_distributed

MODULE = "torch.testing._internal.distributed.distributed_test"
NEEDS_GPU = unittest.skip("needs a GPU")


def load_distributed_test(ranks: int) -> list[type[unittest.TestCase]]:
    os.environ.update(BACKEND="gloo", WORLD_SIZE=str(ranks))
    _adjust_helpers()
    spec: Any = importlib.util.find_spec(MODULE)
    # The all-to-all tests on CPU tensors are reserved for MPI.
    source = spec.loader.get_source(MODULE).replace(
        'BACKEND != "mpi", "Only MPI', 'False, "Only MPI'
    )
    module: Any = sys.modules.setdefault(MODULE, types.ModuleType(MODULE))
    module.__file__ = spec.origin
    exec(compile(source, spec.origin, "exec"), module.__dict__)

    class Distributed(module.TestDistBackend, module.DistributedTest._DistTestBase):
        def setUp(self) -> None:
            super().setUp()
            self._spawn_processes()

        def _check_return_codes(self, *arguments: Any) -> None:
            super()._check_return_codes(*arguments)
            # The suite overlooks the crash of any rank but the first.
            self.assertEqual([process.exitcode for process in self.processes], [0] * ranks)

    return [Distributed]


def load_file(path: Path) -> list[type[unittest.TestCase]]:
    _adjust_helpers()
    sys.path.append(str(path.parent))
    members = vars(importlib.import_module(path.stem)).values()
    classes = [member for member in members if isinstance(member, type)]
    return [c for c in classes if issubclass(c, unittest.TestCase) and c.__module__ == path.stem]


def _adjust_helpers() -> None:
    helpers: Any = common_distributed
    # Spawning would import PyTorch again in each rank of each test.
    fork = multiprocessing.get_context("fork").Process
    helpers.MultiProcessTestCase._spawn_processes = lambda case: case._start_processes(fork)
    helpers.TIMEOUT_DEFAULT = 90
    # These decorators would start the ranks only to find no GPU.
    helpers.skip_if_no_gpu = NEEDS_GPU
    helpers.skip_if_lt_x_gpu = lambda _, allow_cpu=False: _unchanged if allow_cpu else NEEDS_GPU
    # This decorator asks for 8 ranks, where its tests use a group of ranks 1 and 2.
    helpers.skip_if_small_worldsize = _unchanged


def _unchanged(test: Callable[..., None]) -> Callable[..., None]:
    return test
