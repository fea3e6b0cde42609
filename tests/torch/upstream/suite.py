"""PyTorch's own distributed_test, from the installed package, as a test case for one backend."""

import importlib.util
import inspect
import multiprocessing
import os
import sys
import types
import unittest
from collections.abc import Callable
from typing import Any

import torch.distributed as dist
from torch.testing._internal import common_distributed

MODULE = "torch.testing._internal.distributed.distributed_test"
NEEDS_GPU = unittest.skip("needs a GPU")


def load(backend: str, ranks: int) -> type[unittest.TestCase]:
    os.environ.update(BACKEND=backend, WORLD_SIZE=str(ranks))
    _adjust_decorators(backend)
    module: Any = _import_with_gloo_renamed(backend)

    def set_up(case: Any) -> None:
        module.TestDistBackend.setUp(case)
        # The suite would spawn, and so import PyTorch again in each rank of each test.
        case._start_processes(multiprocessing.get_context("fork").Process)

    def run_rank(cls: type, *arguments: Any, **options: Any) -> None:
        _forbid_other_backends(backend)
        module.TestDistBackend._run.__func__(cls, *arguments, **options)

    def check_return_codes(case: Any, *arguments: Any) -> None:
        module.TestDistBackend._check_return_codes(case, *arguments)
        # The suite overlooks the crash of any rank but the first.
        case.assertEqual([process.exitcode for process in case.processes], [0] * ranks)

    return type(
        backend,
        (module.TestDistBackend, module.DistributedTest._DistTestBase),
        {"setUp": set_up, "_run": classmethod(run_rank), "_check_return_codes": check_return_codes},
    )


def _adjust_decorators(backend: str) -> None:
    helpers: Any = common_distributed
    for names in helpers.DistTestCases.backend_feature.values():
        if "gloo" in names:
            names.add(backend)
    # These decorators would start the ranks only to find no GPU.
    helpers.skip_if_no_gpu = NEEDS_GPU
    helpers.skip_if_lt_x_gpu = lambda _, allow_cpu=False: _unchanged if allow_cpu else NEEDS_GPU
    # This decorator asks for 8 ranks, where its tests use a group of ranks 1 and 2.
    helpers.skip_if_small_worldsize = _unchanged


def _unchanged(test: Callable[..., None]) -> Callable[..., None]:
    return test


def _import_with_gloo_renamed(backend: str) -> types.ModuleType:
    """The suite skips tests, and checks within them, unless the backend has a name it knows."""
    spec: Any = importlib.util.find_spec(MODULE)
    source = (
        spec.loader.get_source(MODULE)
        .replace('"gloo"', f'"{backend}"')
        .replace("Backend.GLOO", f"Backend.{backend.upper()}")
        # The all-to-all tests on CPU tensors are reserved for MPI.
        .replace('BACKEND != "mpi", "Only MPI', 'False, "Only MPI')
    )
    module = types.ModuleType(f"distributed_test_on_{backend}")
    module.__file__ = spec.origin
    sys.modules[module.__name__] = module
    exec(compile(source, spec.origin, "exec"), module.__dict__)
    return module


def _forbid_other_backends(backend: str) -> None:
    """A test must not pass by using a group of another backend."""
    c10d: Any = dist.distributed_c10d
    make_group = c10d._new_process_group_helper

    def make_checked_group(*arguments: Any, **options: Any) -> Any:
        asked = inspect.signature(make_group).bind(*arguments, **options).arguments["backend"]
        if asked != backend:
            raise AssertionError(f"a test of {backend} made a group of {asked}")
        return make_group(*arguments, **options)

    c10d._new_process_group_helper = make_checked_group
