"""Changes a function of PyTorch that programs may already have imported by name."""

from __future__ import annotations

from typing import Any


def replace_decorated(function: Any, replacement: Any) -> None:
    """Makes a decorator's result call `replacement` instead of the function that it decorates."""
    decorated = getattr(function, "__wrapped__", function)
    for cell in getattr(function, "__closure__", None) or ():
        if cell.cell_contents is decorated:
            cell.cell_contents = replacement
