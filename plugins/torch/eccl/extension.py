"""Loads the compiled part of the backend, whose functions become torch.ops.eccl."""

from __future__ import annotations

import functools
import threading
from pathlib import Path
from typing import Any

import torch

from eccl import cache, compiler

_lock = threading.Lock()
_python_kernels: torch.library.Library | None = None


@functools.cache
def path() -> Path:
    """Compiles the extension first if no cache has it."""
    folders = cache.user_folder_first()
    return cache.find(folders) or cache.build(folders)


def load() -> Any:
    global _python_kernels
    with _lock:
        if _python_kernels is None:
            extension = path()
            # The extension names the library without a path, so that one build suits any install.
            torch.ops.load_library(str(compiler.LIBRARY))
            torch.ops.load_library(str(extension))
            _python_kernels = torch.library.Library("eccl", "IMPL")
            _python_kernels.impl("check_signals", lambda: None, "CPU")
    return torch.ops.eccl


def prepare_for_exit() -> None:
    if _python_kernels is not None:
        torch.ops.eccl.prepare_for_exit()
