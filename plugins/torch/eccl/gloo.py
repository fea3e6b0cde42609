"""Makes every group that would have been Gloo's an ECCL group. It loads within `import torch`."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Iterator
from typing import Any

from eccl import internals


class _NewGroup(threading.local):
    """What PyTorch knows of the group that it is creating, but does not tell ProcessGroupGloo."""

    name = ""
    pg_options: object = None


_new_group = _NewGroup()
# A device does not say what it was created from. Each is kept, so that its identity lasts.
_devices: dict[tuple[Any, ...], Any] = {}


@functools.cache
def replace_gloo() -> None:
    """From now on, groups that would get Gloo get ECCL for their CPU tensors.

    All ranks must call it. ECCL_REPLACE_GLOO=1 does the same when PyTorch is imported.
    """
    internals.around_new_groups(_creating)
    internals.intercept_gloo_devices(_create_device)
    internals.intercept_gloo(_create_stand_in, _is_stand_in)


def interfaces_of(devices: list[Any]) -> str:
    """Returns the interfaces that Gloo would use, in the form of ECCL_SOCKET_IFNAME, or else ""."""
    if os.environ.get("ECCL_SOCKET_IFNAME", "").strip():
        return ""
    names: list[str] = []
    for (hostname, interface, *_), device in _devices.items():
        if any(device is given for given in devices):
            names += _addresses_of(hostname) if hostname else [interface]
    chosen = ",".join(names) or os.environ.get("GLOO_SOCKET_IFNAME", "").strip()
    return f"={chosen}" if len(chosen) > 1 else ""  # Gloo, too, ignores a single character


def _addresses_of(hostname: str) -> list[str]:
    import socket

    found = {str(entry[4][0]) for entry in socket.getaddrinfo(hostname, None)}
    # All of 127.0.0.0/8 is loopback, but only one of its addresses is listed as the interface's.
    return sorted("127.0.0.1" if address.startswith("127.") else address for address in found)


@contextlib.contextmanager
def _creating(name: str, pg_options: object) -> Iterator[None]:
    _new_group.name, _new_group.pg_options = name, pg_options
    try:
        yield
    finally:
        _new_group.name, _new_group.pg_options = "", None


def _create_device(
    original: Any, hostname: str = "", interface: str = "", *others: Any, **options: Any
) -> Any:
    key = (hostname, interface, *others, *options.items())
    if key not in _devices:
        _devices[key] = original(hostname, interface, *others, **options)
    return _devices[key]


def _create_stand_in(*arguments: Any, **options: Any) -> Any:
    from eccl.constructor import construct

    return construct(_new_group.name, _new_group.pg_options, True, *arguments, **options)


def _is_stand_in(candidate: object) -> bool:
    from eccl.process_group import is_eccl_backend

    return is_eccl_backend(candidate)
