"""ECCL's backend for torch.distributed. PyTorch finds it through an entry point, as "eccl"."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from eccl.registration import register

if TYPE_CHECKING:
    from eccl.blocking import all_reduce
    from eccl.memory import empty, shared_memory
    from eccl.options import Options
    from eccl.process_group import failed_ranks
    from eccl.shrinking import shrink_group

__all__ = [
    "Options",
    "all_reduce",
    "empty",
    "failed_ranks",
    "register",
    "shared_memory",
    "shrink_group",
]

# `import torch` imports this file, so the other modules are loaded on first use.
_MODULE_OF = {
    "Options": "options",
    "all_reduce": "blocking",
    "empty": "memory",
    "failed_ranks": "process_group",
    "shared_memory": "memory",
    "shrink_group": "shrinking",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'eccl' has no attribute {name!r}")
    # Later uses find the global, and so cost nothing here.
    value = globals()[name] = getattr(import_module(f"eccl.{_MODULE_OF[name]}"), name)
    return value


register()
