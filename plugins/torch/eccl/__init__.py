"""ECCL's backend for torch.distributed. PyTorch finds it through an entry point, as "eccl"."""

import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from eccl.registration import register

if TYPE_CHECKING:
    from eccl.blocking import all_reduce
    from eccl.constructor import ProcessGroupECCL
    from eccl.gloo import replace_gloo
    from eccl.memory import empty, shared_memory
    from eccl.options import Options
    from eccl.process_group import failed_ranks
    from eccl.shrinking import shrink_group

__all__ = [
    "Options",
    "ProcessGroupECCL",
    "all_reduce",
    "empty",
    "failed_ranks",
    "register",
    "replace_gloo",
    "shared_memory",
    "shrink_group",
]

LIBRARY = os.path.join(os.path.dirname(os.path.realpath(__file__)), "lib", "libeccl.so.0")

# `import torch` imports this file, so the other modules are loaded on first use.
_MODULE_OF = {
    "Options": "options",
    "ProcessGroupECCL": "constructor",
    "all_reduce": "blocking",
    "empty": "memory",
    "failed_ranks": "process_group",
    "replace_gloo": "gloo",
    "shared_memory": "memory",
    "shrink_group": "shrinking",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'eccl' has no attribute {name!r}")
    # Later uses find the global, and so cost nothing here.
    value = globals()[name] = getattr(import_module(f"eccl.{_MODULE_OF[name]}"), name)
    return value


# Registering imports PyTorch, which `python -m eccl status` has no time for.
if sys.argv[:1] != ["-m"] or sys.orig_argv[-len(sys.argv)] not in ("eccl", "-meccl"):
    register()
