"""Loads the compiled part of the backend, whose functions become torch.ops.eccl."""

from __future__ import annotations

import ctypes
import functools
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from eccl import LIBRARY, cache

_FASTCALL = 0x80  # Python's METH_FASTCALL

_lock = threading.Lock()
_python_kernels: torch.library.Library | None = None


class _MethodDefinition(ctypes.Structure):
    """Mirrors Python's PyMethodDef."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("documentation", ctypes.c_char_p),
    )


@functools.cache
def path() -> Path:
    """Compiles the extension first if no cache has it."""
    folders = cache.user_folder_first()
    if found := cache.find(folders):
        return found
    if not cache.first_writable(folders):
        folders = [cache.private_temporary_folder()]
    return cache.find(folders) or cache.build(folders)


def load() -> Any:
    global _python_kernels
    with _lock:
        if _python_kernels is None:
            extension = path()
            # The extension names the library without a path, so that one build suits any install.
            torch.ops.load_library(LIBRARY)
            torch.ops.load_library(str(extension))
            _python_kernels = torch.library.Library("eccl", "IMPL")
            _python_kernels.impl("check_signals", lambda: None, "CPU")
    return torch.ops.eccl


def implement(name: str, function: Callable[..., Any]) -> None:
    """Provides an operator that backend/operators.cpp declares for the backend to call."""
    load()
    assert _python_kernels is not None
    _python_kernels.impl(name, function, "CPU")


@functools.cache
def fast_function(name: str) -> Any:
    """Makes a Python function of a FAST_FUNCTION (see backend/python_api.h)."""
    entry = getattr(ctypes.CDLL(str(path())), f"eccl_torch_{name}")
    definition = _MethodDefinition(name.encode(), ctypes.cast(entry, ctypes.c_void_p), _FASTCALL)
    prototype = ctypes.PYFUNCTYPE(
        ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
    )
    new_function = prototype(("PyCFunction_NewEx", ctypes.pythonapi))
    # As the function's `self`, the definition lives as long as the function.
    return new_function(ctypes.byref(definition), definition, None)


def is_loaded() -> bool:
    return _python_kernels is not None


def prepare_for_exit() -> None:
    if is_loaded():
        torch.ops.eccl.prepare_for_exit()
