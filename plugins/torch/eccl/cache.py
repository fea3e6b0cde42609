"""Stores compiled extensions, and lets many processes share one build under a file lock."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import socket
import stat
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

import torch

from eccl import compiler

_REMEDY = (
    "Set TORCH_EXTENSIONS_DIR to a writable folder, or run `python -m eccl build` as the user who "
    "installed it."
)


def user_folder_first() -> list[Path]:
    """Returns the cache folders: the user's, then the folder beside the installed package."""
    if chosen := os.environ.get("TORCH_EXTENSIONS_DIR"):
        user = Path(chosen)
    else:
        user = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    return [user / "eccl", compiler.PACKAGE.with_name("eccl.cache")]


def shared_folder_first() -> list[Path]:
    """Returns the folders for a build ahead of time, which another user may have to load."""
    folders = user_folder_first()
    return folders if os.environ.get("TORCH_EXTENSIONS_DIR") else folders[::-1]


def private_temporary_folder() -> Path:
    """Returns a folder whose content no other user can have chosen, since it will be run as code.

    Its name is the same for all processes of a user, so that they share one build. If another user
    has taken that name, this process gets a folder of its own.
    """
    try:
        parent = Path(tempfile.gettempdir()).resolve()
        for above in (parent, *parent.parents):
            if _lets_others_rename(above.stat()):
                raise PermissionError(f"other users could replace a folder in {above}")
        folder = parent / f"eccl-{os.geteuid()}"
        with contextlib.suppress(FileExistsError):
            folder.mkdir(0o700)
        found = folder.lstat()
        if found.st_uid == os.geteuid() and found.st_mode & ~stat.S_ISGID == stat.S_IFDIR | 0o700:
            return folder
        return Path(tempfile.mkdtemp(prefix=f"{folder.name}-", dir=parent))
    except OSError as error:
        raise compiler.BuildError(
            "ECCL must compile its PyTorch extension, and has neither a writable cache nor a "
            f"temporary folder: {error}. {_REMEDY}"
        ) from None


def _lets_others_rename(folder: os.stat_result) -> bool:
    # In a user namespace, root's folders appear to belong to the owner of "/".
    is_trusted = folder.st_uid in (0, os.geteuid(), os.stat("/").st_uid)
    return not is_trusted or bool(folder.st_mode & 0o022 and not folder.st_mode & stat.S_ISVTX)


def first_writable(folders: list[Path]) -> Path | None:
    for folder in folders:
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return None


def find(folders: list[Path]) -> Path | None:
    name = _file_name()
    return next((folder / name for folder in folders if os.access(folder / name, os.R_OK)), None)


def build(folders: list[Path]) -> Path:
    """Builds in the first writable folder. The file appears whole or not at all."""
    command = compiler.find_compiler()
    if not (folder := first_writable(folders)):
        raise compiler.BuildError(
            f"ECCL must compile its PyTorch extension, and cannot write to "
            f"{' or '.join(map(str, folders))}. {_REMEDY}"
        )
    target = folder / _file_name()
    with _build_lock(target):
        if target.exists():
            return target
        _log(f"compiling for PyTorch {torch.__version__}, which is needed once, into {target}")
        start = time.monotonic()
        with tempfile.TemporaryDirectory(
            prefix=_temporary_prefix(target), dir=target.parent
        ) as scratch:
            output = Path(scratch) / target.name
            compiler.compile_to(output, command, compiler.source_arguments())
            with output.open("rb") as file:
                os.fsync(file.fileno())
            output.replace(target)
        _log(f"compiled in {time.monotonic() - start:.0f} s")
    return target


def _file_name() -> str:
    return f"{compiler.fingerprint()}.so"


def _temporary_prefix(target: Path) -> str:
    """Includes the host name: a shared file system's locks may be local to each host."""
    return f"{target.name}.{quote(socket.gethostname(), safe='')}@"


def _log(text: str) -> None:
    print(f"ECCL: {text}", file=sys.stderr, flush=True)


@contextlib.contextmanager
def _build_lock(target: Path) -> Iterator[None]:
    """The kernel releases the lock when its holder dies, so a killed build blocks no other."""
    descriptor = os.open(target.with_suffix(".lock"), os.O_RDWR | os.O_CREAT, 0o666)
    try:
        # On a file system without locks every process compiles, which is slow but safe.
        with contextlib.suppress(OSError):
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                _log("waiting for another process to compile the PyTorch extension")
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            for leftover in target.parent.glob(f"{_temporary_prefix(target)}*"):
                shutil.rmtree(leftover, ignore_errors=True)
        yield
    finally:
        os.close(descriptor)
