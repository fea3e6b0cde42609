"""Has PyTorch's Flight Recorder record ECCL's groups, if the user has set the size of its buffer.

PyTorch's default is to record, but an entry takes longer than a short call.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any

import torch

from eccl import internals

_SIZE_VARIABLES = ("TORCH_FR_BUFFER_SIZE", "TORCH_NCCL_TRACE_BUFFER_SIZE")


def is_on() -> bool:
    for variable in _SIZE_VARIABLES:
        if size := os.environ.get(variable, "").strip():
            try:
                return int(size) > 0
            except ValueError:
                raise ValueError(f"{variable} cannot be {size!r}: it accepts a number") from None
    return False


@functools.cache
def intercept() -> None:
    internals.intercept_recording(_decide)


def _decide(group: Any, attach: Callable[[], None]) -> None:
    names = {backend.name() for backend in internals.backends_of(group).values()}
    # The recorder takes a whole group, so ECCL's calls are recorded if another backend's are.
    if names != {"eccl"} or is_on():
        with internals.without_dispatch_modes():
            torch.ops.eccl.set_attaching_recorder(True)
            try:
                attach()
            finally:
                torch.ops.eccl.set_attaching_recorder(False)
