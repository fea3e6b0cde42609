"""Registers the backend with PyTorch. This runs within `import torch`, so it must be cheap."""

from __future__ import annotations

import atexit
import logging
import os
import sys
from typing import Any

_logger = logging.getLogger("eccl")
_conflicting_names: set[str] = set()


def register(name: str = "eccl") -> None:
    """Makes the backend available under `name`, unless another package has that name."""
    import torch.distributed as dist

    if not dist.is_available():
        return
    try:
        _register(name, dist.Backend)
    except Exception as error:  # an exception here would break `import torch`
        _logger.warning('ECCL could not register the backend "%s": %r', name, error)
    # A failure is raised here, since the job would otherwise run on Gloo unnoticed.
    if _is_switched_on("ECCL_REPLACE_GLOO"):
        from eccl.gloo import replace_gloo

        replace_gloo()


def _is_switched_on(variable: str) -> bool:
    value = os.environ.get(variable, "").strip()
    if value.lower() in ("1", "true", "on", "yes"):
        return True
    if value.lower() in ("", "0", "false", "off", "no"):
        return False
    raise ValueError(
        f"{variable} cannot be {value!r}: it accepts 1/0, true/false, on/off or yes/no"
    )


def _register(name: str, registry: Any) -> None:
    from eccl import internals

    existing = internals.registered_creator(name)
    if existing is None:
        registry.register_backend(name, _create_backend, extended_api=True, devices=["cpu"])
        # Passing these as `devices` would make ECCL the default for any device that has none yet.
        registry.backend_capability[name.lower()] = ["cpu", "cuda", "privateuseone"]
    elif existing is not _create_backend and name not in _conflicting_names:
        _conflicting_names.add(name)
        _logger.warning(
            'Another package has registered the torch.distributed backend "%s", and keeps it. '
            'To use ECCL as well, call eccl.register("another_name").',
            name,
        )


def _create_backend(group: Any, options: object) -> Any:
    from eccl.process_group import create_named_backend

    return create_named_backend(group, options)


# Exit handlers run in reverse order. This handler is registered at import, so it runs after the
# program's own handlers, which may still communicate.
@atexit.register
def _prepare_for_exit() -> None:
    if extension := sys.modules.get("eccl.extension"):
        extension.prepare_for_exit()
