"""Compiles the C++ part against the PyTorch in use, whose classes differ between versions."""

from __future__ import annotations

import hashlib
import os
import platform
import shlex
import shutil
import subprocess
from pathlib import Path

import torch

from eccl import LIBRARY

PACKAGE = Path(__file__).resolve().parent
_SOURCES = PACKAGE / "backend"
_TORCH = Path(torch.__file__).parent
_OLDEST_TORCH = (2, 7)


class BuildError(RuntimeError):
    """The C++ part cannot be built. The message gives the remedy."""


def fingerprint() -> str:
    """Returns a name that changes with the sources, the PyTorch build and the architecture."""
    digest = hashlib.sha256()
    for path in [Path(__file__), *sorted([*(PACKAGE / "include").iterdir(), *_SOURCES.iterdir()])]:
        digest.update(path.read_bytes())
    # The size tells apart two distributors' builds of one version.
    size = (_TORCH / "lib" / "libtorch_cpu.so").stat().st_size
    digest.update(f"{torch.version.git_version} {size}".encode())
    return f"torch{torch.__version__}-abi{_abi()}-{platform.machine()}-{digest.hexdigest()[:16]}"


def find_compiler() -> list[str]:
    chosen = shlex.split(os.environ.get("CXX", ""))
    for command in [chosen] if chosen else [["c++"], ["g++"], ["clang++"]]:
        if shutil.which(command[0]):
            return command
    missing = f"CXX names {chosen[0]}, which was not found" if chosen else "none was found"
    raise BuildError(
        f"ECCL needs a C++ compiler once for each PyTorch version, and {missing}. Install one "
        "(apt-get install g++, dnf install gcc-c++ or conda install gxx) or set CXX. For a machine "
        "without one, run `python -m eccl build` when making its image."
    )


def header_arguments() -> list[str]:
    """Returns the compiler arguments for code that includes PyTorch's headers and ECCL's."""
    if _torch_version() < _OLDEST_TORCH:
        raise BuildError(f"ECCL needs PyTorch 2.7 or later, and this is {torch.__version__}.")
    return [
        "-std=c++17" if _torch_version() < (2, 10) else "-std=c++20",
        f"-D_GLIBCXX_USE_CXX11_ABI={_abi()}",
        f"-I{PACKAGE / 'include'}",
        *(f"-isystem{folder}" for folder in _torch_include_folders()),
    ]


def source_arguments() -> list[str]:
    """Compiles all files as one translation unit, since PyTorch's headers take most of the time."""
    *included, last = sorted(map(str, _SOURCES.glob("*.cpp")))
    return [*(argument for path in included for argument in ("-include", path)), last]


def compile_to(output: Path, compiler: list[str], sources: list[str]) -> None:
    command = [
        *compiler,
        *("-O2", "-DNDEBUG", "-fPIC", "-shared", "-pthread", "-fvisibility=hidden"),
        *header_arguments(),
        *sources,
        *(LIBRARY, f"-L{_TORCH / 'lib'}", "-ltorch_cpu", "-lc10", "-o", str(output)),
    ]
    run = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if run.returncode != 0:
        raise BuildError(
            f"ECCL did not compile for PyTorch {torch.__version__}. If the compiler is too old for "
            f"PyTorch's headers, set CXX to a newer one.\n{shlex.join(command)}\n"
            f"ended with status {run.returncode}:\n{run.stderr[:8000]}"
        )


def _abi() -> int:
    return int(torch.compiled_with_cxx11_abi())


def _torch_version() -> tuple[int, ...]:
    return tuple(int(part) for part in torch.__version__.split(".")[:2])


def _torch_include_folders() -> list[Path]:
    """Conda and Linux distributions keep the headers beside the target of the library's link."""
    folders = [_TORCH / "include"]
    for parent in (_TORCH / "lib" / "libtorch_cpu.so").resolve().parents[1:3]:
        if (parent / "include" / "c10").is_dir():
            folders.append(parent / "include")
    # Passing /usr/include with -isystem would break the compiler's #include_next.
    return [folder for folder in folders if folder != Path("/usr/include")]
