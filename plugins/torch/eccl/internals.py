"""Everything that the package needs from PyTorch's private parts. No other module names one.

Each is looked up by `_part`, so a PyTorch that differs gets an error that says what is missing.
This module loads within `import torch`, so it looks nothing up until it is asked.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import operator
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.distributed as dist

_C10D = "distributed.distributed_c10d"
_BINDINGS = "_C._distributed_c10d"
_GROUP = "distributed.ProcessGroup"

# What is used only in the middle of a job, and is better missed when the first group is created.
_USED_LATER = (
    "Tensor._cdata",
    f"{_C10D}._get_default_group",
    f"{_C10D}._world.pg_map",
    f"{_GROUP}._device_types",
    f"{_GROUP}._start_coalescing",
    f"{_GROUP}._end_coalescing",
)


class UnsupportedPyTorchError(RuntimeError):
    def __init__(self, difference: str) -> None:
        super().__init__(
            f"This ECCL does not support PyTorch {torch.__version__}, where {difference}. Install "
            "a newer ECCL, or a PyTorch that its manual lists."
        )


def _part(path: str) -> Any:
    try:
        return operator.attrgetter(path)(torch)
    except AttributeError:
        raise UnsupportedPyTorchError(f"torch.{path} does not exist") from None


def _wrap(path: str, wrapper: Callable[..., Any]) -> None:
    """Replaces a function by `wrapper`, which gets the original as its first argument."""
    original = _part(path)
    owner, _, name = path.rpartition(".")

    @functools.wraps(original)
    def wrapped(*arguments: Any, **options: Any) -> Any:
        return wrapper(original, *arguments, **options)

    setattr(_part(owner), name, wrapped)


def check() -> None:
    for path in _USED_LATER:
        _part(path)


def replace_decorated(function: Any, replacement: Any) -> bool:
    """Makes a decorator's result call `replacement`, and returns False if there is no decorator.

    Unlike a new attribute, this reaches programs that have already imported the function by name.
    """
    decorated = getattr(function, "__wrapped__", None)
    cells = [cell for cell in function.__closure__ or () if cell.cell_contents is decorated]
    for cell in cells:
        cell.cell_contents = replacement
    return bool(cells)


# ---- Tensors and tracing ----

tensor_address: Callable[[torch.Tensor], int] = operator.attrgetter("_cdata")


def without_dispatch_modes() -> Any:
    """A program may call the package while it traces, and ECCL's operators are not for tracing."""
    return _part("utils._python_dispatch._disable_current_modes")()


def before_profilers_stop(action: Callable[[], None]) -> None:
    """The operators that `action` calls do not appear in the profile."""
    enable_recording = _part("autograd._enable_record_function")

    def stop(original: Any, /, *arguments: Any, **options: Any) -> Any:
        enable_recording(False)
        try:
            action()
        finally:
            enable_recording(True)
        return original(*arguments, **options)

    _wrap("autograd.profiler._disable_profiler", stop)


# ---- Groups and backends ----


def registered_creator(name: str) -> Any:
    plugin = _part("distributed.Backend._plugins").get(name.upper())
    return plugin and plugin.creator_fn


def default_group() -> Any:
    """Raises PyTorch's own error if there is none."""
    return _part(f"{_C10D}._get_default_group")()


def default_group_entry() -> tuple[dict[str, Any], str]:
    """Returns a dictionary and the key of the default group in it, for the quickest look-up."""
    _part(f"{_C10D}._world._default_pg")
    return vars(_part(f"{_C10D}._world")), "_default_pg"


def living_groups() -> Any:
    """Maps each group to its backend's name and its store."""
    return _part(f"{_C10D}._world.pg_map")


def backend_type() -> Any:
    return _part(f"{_BINDINGS}.Backend")


def backends_of(group: Any) -> dict[torch.device, Any]:
    get_backend = _part(f"{_GROUP}._get_backend")
    return {device: get_backend(group, device) for device in getattr(group, "_device_types", ())}


def cpu_backend_of(group: Any) -> Any:
    return _part(f"{_GROUP}._get_backend")(group, torch.device("cpu"))


def add_cpu_backend(group: Any, backend: Any) -> None:
    custom = dist.ProcessGroup.BackendType.CUSTOM
    _part(f"{_GROUP}._register_backend")(group, torch.device("cpu"), custom, backend)
    _part(f"{_GROUP}._set_default_backend")(group, custom)


def complete_backend_class(
    is_eccl: Callable[[Any], bool], set_timeout: Any, get_timeout: Callable[[Any], Any]
) -> None:
    """Gives ECCL's backends what PyTorch expects, but defines only for Gloo's or NCCL's class."""

    def options(backend: Any) -> Any:
        copy = _part("distributed.ProcessGroupGloo._Options")()
        copy._timeout = get_timeout(backend)
        return copy

    def add(name: str, getter: Callable[[Any], Any]) -> None:
        def get_if_eccl(backend: Any) -> Any:
            if not is_eccl(backend):
                raise AttributeError(f"{type(backend).__name__!r} object has no attribute {name!r}")
            return getter(backend)

        if not hasattr(backend_type(), name):
            setattr(backend_type(), name, property(get_if_eccl))

    add("options", options)
    add("create_device", lambda _backend: _part("distributed.ProcessGroupGloo.create_device"))
    add("_set_default_timeout", lambda backend: functools.partial(set_timeout, backend))
    # With a device_id, new_group calls this on the ranks outside the new group, from which ECCL
    # needs nothing.
    add("perform_nocolor_split", lambda _backend: lambda _device: None)


def around_new_groups(block: Callable[[str, object], Any]) -> None:
    """Has PyTorch create each group within the context manager `block(name, pg_options)`."""
    path = f"{_C10D}._new_process_group_helper"
    signature = inspect.signature(_part(path))
    if not {"group_name", "backend_options"} <= signature.parameters.keys():
        raise UnsupportedPyTorchError(f"torch.{path} has other parameters")

    def create(original: Any, /, *arguments: Any, **options: Any) -> Any:
        given = signature.bind(*arguments, **options).arguments
        with block(given["group_name"], given.get("backend_options")):
            return original(*arguments, **options)

    _wrap(path, create)


@contextlib.contextmanager
def naming_groups(name: str) -> Iterator[None]:
    original = _part(f"{_C10D}._process_group_name")
    _part(_C10D)._process_group_name = lambda *_arguments, **_options: name
    try:
        yield
    finally:
        _part(_C10D)._process_group_name = original


# ---- Gloo ----


def intercept_gloo(create: Callable[..., Any], is_stand_in: Callable[[Any], bool]) -> None:
    """Makes ProcessGroupGloo(...) call `create`, and isinstance accept what that returns.

    The class changes in place, by getting another metaclass, so this also reaches code that has
    already imported it.
    """
    gloo = _part("distributed.ProcessGroupGloo")
    metaclass: Any = type(gloo)

    class Intercepting(metaclass):  # type: ignore[misc]
        def __call__(cls, *arguments: Any, **options: Any) -> Any:
            return (create if cls is gloo else super().__call__)(*arguments, **options)

        def __instancecheck__(cls, instance: Any) -> bool:
            return super().__instancecheck__(instance) or (cls is gloo and is_stand_in(instance))

    try:
        gloo.__class__ = Intercepting
    except TypeError as error:
        raise UnsupportedPyTorchError(f"ProcessGroupGloo cannot be changed ({error})") from None


def create_real_gloo(*arguments: Any) -> Any:
    return type(backend_type()).__call__(_part("distributed.ProcessGroupGloo"), *arguments)


def intercept_gloo_devices(create: Callable[..., Any]) -> None:
    """`create` gets the original create_device, and then that function's arguments."""
    original = _part("distributed.ProcessGroupGloo.create_device")
    _part("distributed.ProcessGroupGloo").create_device = staticmethod(
        functools.partial(create, original)
    )


def read_gloo_options(options: object) -> tuple[Any, list[Any], str] | None:
    """Returns the timeout, the devices and the group's name, if these are Gloo's options."""
    given: Any = options
    if not dist.is_gloo_available() or not isinstance(
        given, _part("distributed.ProcessGroupGloo._Options")
    ):
        return None
    return given._timeout, given._devices, getattr(given, "group_name", "")


def gloo_address_key(rank: int) -> str:
    """Returns the key under which a rank of Gloo's tells the others how to reach it."""
    return f"0/{rank}"


# ---- The Flight Recorder ----


def intercept_recording(decide: Callable[[Any, Callable[[], None]], None]) -> None:
    """Calls `decide(group, attach)` for each new group.

    `attach` starts to record the group. That records ECCL's calls only from PyTorch 2.16.
    """
    if hasattr(_part(_C10D), "_maybe_attach_flight_recorder"):

        def maybe_attach(original: Any, /, group: Any, *arguments: Any) -> None:
            decide(group, lambda: original(group, *arguments))

        _wrap(f"{_C10D}._maybe_attach_flight_recorder", maybe_attach)


# ---- Coalescing ----


def queued_collectives() -> Any:
    """Maps each group that is in a coalescing block to the calls that PyTorch holds back."""
    return _part(f"{_C10D}._world.pg_coalesce_state")


def wrap_coalescing_manager(wrapper: Callable[..., Iterator[Any]]) -> None:
    """`wrapper` gets the manager's generator function, and then that function's arguments."""
    manager = _part(f"{_C10D}._coalescing_manager")
    generator = _part(f"{_C10D}._coalescing_manager.__wrapped__")
    if not replace_decorated(manager, functools.partial(wrapper, generator)):
        raise UnsupportedPyTorchError("_coalescing_manager is not made by contextmanager")


def coalesce_nothing(group: Any, device: torch.device) -> None:
    group._start_coalescing(device)
    group._end_coalescing(device)


# ---- Futures and DDP ----


def future_type() -> Any:
    return _part("_C.Future")


def wrap_collect_all(wrapper: Callable[..., Any]) -> None:
    _wrap("_C._collect_all", wrapper)


def wrap_bucket_rebuilding(wrapper: Callable[[Any, Any], Any]) -> None:
    """`wrapper` gets the original method and DDP's reducer."""
    path = "distributed.Reducer._rebuild_buckets"
    _wrap(path, wrapper)
    _part("distributed.Reducer")._rebuild_buckets = _part("_disable_dynamo")(_part(path))
