"""A backend that is constructed directly, from the arguments that ProcessGroupGloo takes."""

from __future__ import annotations

from datetime import timedelta
from typing import Any

import torch.distributed as dist

from eccl import gloo, internals, process_group
from eccl.options import Options


class _Constructor(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return process_group.is_eccl_backend(instance)


class ProcessGroupECCL(metaclass=_Constructor):
    """As ProcessGroupGloo: joins `size` ranks that share `store`, and returns a c10d backend.

    `options` is an eccl.Options, or the options of ProcessGroupGloo.
    """

    def __new__(
        cls,
        store: dist.Store,
        rank: int,
        size: int,
        timeout: timedelta = dist.default_pg_timeout,
        enable_reconfigure: bool = False,
        *,
        options: object = None,
    ) -> Any:
        return construct("", None, False, store, rank, size, timeout, enable_reconfigure, options)


def construct(
    name: str,
    pg_options: object,
    replaces_gloo: bool,
    /,
    store: dist.Store,
    rank: int,
    size: int,
    timeout: object = dist.default_pg_timeout,
    enable_reconfigure: bool = False,
    options: object = None,
) -> Any:
    """The parameters from `store` on are ProcessGroupGloo's, whose fourth may be its options."""
    if options is None and not isinstance(timeout, timedelta | float):
        timeout, options = dist.default_pg_timeout, timeout
    devices: list[Any] = []
    if of_gloo := internals.read_gloo_options(options):
        timeout, devices, name = of_gloo
        enable_reconfigure |= getattr(options, "enable_reconfigure", False)
    elif isinstance(options, Options):
        pg_options = options
    elif options is not None:
        raise TypeError(f"expected a timedelta or options, and got {options!r}")
    if isinstance(timeout, float):  # seconds, as in all of PyTorch's bindings
        timeout = timedelta(seconds=timeout)
    if not isinstance(timeout, timedelta):
        raise TypeError(f"the timeout must be a timedelta, not {timeout!r}")
    if not 0 <= rank < size:
        raise ValueError(f"rank {rank} is not one of the group's {size} ranks")
    return process_group.create_backend(
        store,
        rank,
        size,
        timeout,
        name,
        pg_options if isinstance(pg_options, Options) else Options(),
        interfaces=gloo.interfaces_of(devices) if replaces_gloo else "",
        replaces_gloo=replaces_gloo,
        is_reconfigurable=enable_reconfigure,
    )
