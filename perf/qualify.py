#!/usr/bin/env python3
"""Builds ECCL, tests it on this machine's hardware, times it, and writes one Markdown report.

Usage: scripts/qualify [REPORT]

It installs nothing and needs no network: a C compiler, CMake and Python will do. It uses a GPU,
an RDMA card, MPI, PyTorch and DeepSpeed if it finds them, and says in the report what it left out.
It ends within eight minutes. The exit status is 1 if a step failed.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib.util
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1]
BUILD = SOURCE / "build/qualify"
BIN = BUILD / "bin"
PYTHON_PACKAGES = BUILD / "python"

TOTAL_SECONDS = 470
COLLECTIVES = ("all_reduce", "all_gather", "reduce_scatter", "broadcast", "all_to_all")
SIZES = ("-b", "1K", "-e", "32M", "-f", "32")
MAX_THREADS = 64
FAILURE_LINES = 40

ENVIRONMENT = {
    **os.environ,
    "ECCL_SOCKET_IFNAME": "lo",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "TORCH_EXTENSIONS_DIR": str(BUILD / "extensions"),
    "PYTHONPATH": os.pathsep.join([str(PYTHON_PACKAGES), os.environ.get("PYTHONPATH", "")]),
}


def code_block(text: str) -> str:
    """The fence is longer than any run of backticks in the text."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text.strip()}\n{fence}"


def table(rows: Sequence[Sequence[str]]) -> str:
    lines = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


class Report:
    """Runs the steps within the time that is left, and keeps what became of each."""

    def __init__(self) -> None:
        self.deadline = time.monotonic() + TOTAL_SECONDS
        self.steps: list[tuple[str, str]] = []
        self.sections: list[str] = []
        self.failures: list[str] = []

    def note(self, step: str, outcome: str) -> None:
        print(f"{step}: {outcome}", flush=True)
        self.steps.append((step, outcome))

    def skip(self, step: str, reason: str) -> None:
        self.note(step, f"not run: {reason}")

    def run(self, step: str, limit: float, *command: str | Path, **settings: str) -> str | None:
        """Returns the command's output, or None unless it has succeeded."""
        start = time.monotonic()
        if self.deadline - start < min(limit, 15):
            self.skip(step, "no time was left")
            return None
        status, output = execute(command, min(limit, self.deadline - start), settings)
        seconds = time.monotonic() - start
        if status == 0:
            self.note(step, f"passed in {seconds:.0f} s")
            return output
        self.note(step, f"**{'timed out' if status is None else 'failed'}** after {seconds:.0f} s")
        ending = "\n".join(output.splitlines()[-FAILURE_LINES:])
        self.failures.append(f"### {step}\n\n{code_block(ending)}")
        return None

    def markdown(self) -> str:
        steps = table([("Step", "Outcome"), *self.steps])
        failures = ["## Failures", *self.failures] if self.failures else []
        return "\n\n".join(["# ECCL on this machine", steps, *failures, *self.sections]) + "\n"


def execute(
    command: Sequence[str | Path], limit: float, settings: dict[str, str]
) -> tuple[int | None, str]:
    """The status is None after a timeout. The command's own processes end with it."""
    log = BUILD / "step.log"
    status = None
    with log.open("w") as file:
        process = subprocess.Popen(
            command,
            cwd=SOURCE,
            env={**ENVIRONMENT, **settings},
            stdin=subprocess.PIPE,
            stdout=file,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                status = process.wait(limit)
        finally:
            # A launcher needs SIGTERM in order to end its ranks.
            for ending in (signal.SIGTERM, signal.SIGKILL):
                with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                    os.killpg(process.pid, ending)
                    process.wait(2)
    return status, log.read_text(errors="replace")


def output_of(*command: str | Path) -> str:
    """Empty if the program is missing or fails."""
    status, output = execute(command, 20, {}) if shutil.which(command[0]) else (None, "")
    return output if status == 0 else ""


def usable_cores() -> int:
    rows = (line.split(",") for line in output_of("lscpu", "--parse=CPU,CORE").splitlines())
    allowed = {str(cpu) for cpu in os.sched_getaffinity(0)}
    return len({row[1] for row in rows if row[0] in allowed}) or len(allowed)


# ---- Building ----


def build(report: Report, has_gpu: bool) -> bool:
    options = ("-DECCL_BUILD_HARDWARE_TESTS=ON", "-DECCL_BUILD_MPI_BRIDGE=OFF")
    if report.run("configure", 60, "cmake", "-S", SOURCE, "-B", BUILD, *options) is None:
        return False
    targets = [
        "eccl-info",
        "eccl-perf",
        "thread-costs",
        "test_collectives",
        "test_messages",
        "test_stripes",
    ]
    if has_gpu:
        targets += ["test_adaptor", "test_cuda", "test_cuda_kernels"]
    jobs = str(len(os.sched_getaffinity(0)))
    command = ("cmake", "--build", str(BUILD), "--parallel", jobs, "--target", *targets)
    return report.run("build", 200, *command) is not None


def cmake_finding(name: str) -> str | None:
    found = re.search(rf"^{name}:\w+=(.+)$", (BUILD / "CMakeCache.txt").read_text(), re.M)
    return found[1] if found and not found[1].endswith("NOTFOUND") else None


def build_torch_backend(report: Report) -> bool:
    step = "install the PyTorch backend"
    for module in ("torch", "pip", "scikit_build_core"):
        if not importlib.util.find_spec(module):
            report.skip(step, f"this Python has no `{module}`")
            return False
    shutil.rmtree(PYTHON_PACKAGES, ignore_errors=True)
    pip = (sys.executable, "-m", "pip", "install", "--no-index", "--no-build-isolation")
    return (
        report.run(step, 120, *pip, "--target", PYTHON_PACKAGES, SOURCE) is not None
        and report.run("compile it", 120, sys.executable, "-m", "eccl", "build") is not None
    )


# ---- Tests ----


def test_shared_memory(report: Report) -> None:
    report.run("collectives over shared memory", 60, BIN / "test_collectives", "/shm/")
    report.run("messages over shared memory", 30, BIN / "test_messages", "/shm/")
    report.run("long calls on several threads", 30, BIN / "test_stripes")


def test_rdma(report: Report, description: str) -> None:
    chosen = re.search(r"^Fabric providers.*\n(?: .*\n)*?  \* (\S+)", description, re.M)
    if not chosen:
        report.skip("RDMA", "ECCL finds no card, or libfabric's headers are missing")
        return
    collectives = (BIN / "test_collectives", "chosen", "/ofi/")
    report.run("collectives over RDMA", 60, *collectives, TEST_FABRIC=chosen[1])
    report.run("messages over RDMA", 30, BIN / "test_messages", "/ofi/", TEST_FABRIC=chosen[1])


def test_cuda(report: Report, has_torch: bool) -> None:
    report.run("the CUDA adaptor", 40, BIN / "test_adaptor", "cuda")
    report.run("CUDA streams and memory", 60, BIN / "test_cuda")
    kernels = BUILD / "lib/cuda_kernels.so"
    nvcc = ("nvcc", "-shared", "-Xcompiler", "-fPIC", "tests/device/cuda_kernels.cu", "-o")
    if report.run("compile the CUDA kernels", 40, *nvcc, kernels) is not None:
        report.run("calls among CUDA kernels", 40, BIN / "test_cuda_kernels", kernels)
    if has_torch and importlib.util.find_spec("pytest"):
        pytest = (sys.executable, "-m", "pytest", "-q", "-rfEs", "tests/torch/device/test_cuda.py")
        output = report.run("PyTorch's CUDA tensors", 150, *pytest)
        if output:
            report.sections.append(f"## PyTorch's CUDA tensors\n\n{code_block(output)}")
    else:
        report.skip("PyTorch's CUDA tensors", "that needs the backend and `pytest`")


# ---- Benchmarks ----


def rank_counts(cores: int) -> list[int]:
    return sorted({ranks for ranks in (2, 8, 32, 128) if ranks < cores} | {max(cores, 2)})


def time_collective(
    report: Report, name: str, ranks: int, mpirun: str | None, threads: int = 1
) -> list[str]:
    """Returns a cell for each size."""
    results = BUILD / "results.json"
    benchmark = [str(BIN / "eccl-perf"), name, *SIZES, "-J", str(results)]
    if mpirun:
        benchmark = [mpirun, "-n", str(ranks), "--bind-to", "core", *benchmark, "--compare", "mpi"]
    else:
        benchmark += ["--ranks", str(ranks)]
    step = f"time {name} on {ranks} ranks" + (f" of {threads} threads" if threads > 1 else "")
    if report.run(step, 40, *benchmark, ECCL_THREADS=str(threads)) is None:
        return []
    times = [row["out_of_place"] for row in json.loads(results.read_text())["results"]]
    return [
        f"{each['time_us']:.1f}" + (f" ({each['mpi']['ratio']:.2f})" if each["mpi"] else "")
        for each in times
    ]


def time_collectives(report: Report, cores: int) -> None:
    mpirun = cmake_finding("MPIEXEC_EXECUTABLE") if cmake_finding("MPI_C_HEADER_DIR") else None
    mpirun = mpirun if cores > 1 else None
    if not mpirun:
        report.skip("comparison with MPI", "CMake finds no MPI, or there is only one core")
    rows = [["Collective", "Ranks", "1 KiB", "32 KiB", "1 MiB", "32 MiB"]]
    for name in COLLECTIVES:
        for ranks in rank_counts(cores):
            if cells := time_collective(report, name, ranks, mpirun):
                rows.append([name, str(ranks), *cells])
    legend = "Microseconds for a float32 call, out of place, with a rank on each core."
    if mpirun:
        legend += " In parentheses is MPI's time divided by ECCL's: above 1, ECCL is faster."
        legend += "\n\n" + code_block(output_of(mpirun, "--version").partition("\n")[0])
    report.sections.append(f"## Collectives\n\n{legend}\n\n{table(rows)}")


def time_threads(report: Report, cores: int) -> None:
    """With fewer than four cores, only a lone rank can have several."""
    ranks = 2 if cores >= 4 else 1
    most = min(cores // ranks, MAX_THREADS)
    rows = [["Collective", "Threads", "1 KiB", "32 KiB", "1 MiB", "32 MiB"]]
    for name in ("all_reduce", "all_gather"):
        for threads in sorted({each for each in (1, 2, 4, 8, 16, 32) if each < most} | {most}):
            if cells := time_collective(report, name, ranks, None, threads):
                rows.append([name, str(threads), *cells])
    legend = f"Microseconds for a float32 call on {ranks} ranks, with a core for each thread."
    report.sections.append(f"## A rank's threads\n\n{legend}\n\n{table(rows)}")
    if output := report.run("time ranks as threads", 40, BIN / "thread-costs"):
        report.sections.append(f"## Ranks as threads\n\n{code_block(output)}")


def time_torch(report: Report, cores: int) -> None:
    benchmark = (
        sys.executable,
        "perf/torch_perf.py",
        "all-reduce",
        "--dtype=float32",
        "--rounds=5",
    )
    sizes = ("--bytes", *(str(8**exponent) for exponent in range(1, 9)))
    has_deepspeed = importlib.util.find_spec("deepspeed")
    if not has_deepspeed:
        report.skip("comparison with DeepSpeed", "this Python has no `deepspeed`")
    # DeepSpeed compiles its operator on first use.
    limit = 120 if has_deepspeed else 50
    # Each rank imports PyTorch, which takes hundreds of megabytes.
    for ranks, threads in sorted({(2, 1), (2, max(cores // 2, 1)), (max(2, min(cores, 16)), 1)}):
        title = f"PyTorch on {ranks} ranks of {threads} threads"
        options = ("--ranks", str(ranks), "--threads", str(threads))
        if output := report.run(f"time {title}", limit, *benchmark, *options, *sizes):
            report.sections.append(f"## {title}\n\n{code_block(output)}")


def qualify(report: Report) -> None:
    gpus = output_of("nvidia-smi", "--list-gpus")
    machine = [line for line in output_of("lscpu").splitlines() if not line.startswith("Vulner")]
    report.sections.append("## The machine\n\n" + code_block("\n".join([*machine, gpus])))
    has_gpu = bool(gpus and shutil.which("nvcc"))
    if not build(report, has_gpu):
        return
    description = output_of(BIN / "eccl-info")
    test_shared_memory(report)
    test_rdma(report, description)
    has_torch = build_torch_backend(report)
    if has_gpu:
        test_cuda(report, has_torch)
    else:
        report.skip("CUDA", "`nvcc` is not in PATH" if gpus else "there is no NVIDIA GPU")
    cores = usable_cores()
    time_collectives(report, cores)
    time_threads(report, cores)
    if has_torch:
        time_torch(report, cores)
    report.sections.append(f"## What ECCL finds\n\n{code_block(description)}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("report", nargs="?", type=Path, default=BUILD / "report.md")
    path: Path = parser.parse_args().report
    if not shutil.which("cmake"):
        parser.error("cmake is not in PATH")
    BUILD.mkdir(parents=True, exist_ok=True)
    try:
        path.touch()
    except OSError as error:
        parser.error(f"cannot write {path}: {error.strerror}")
    report = Report()
    try:
        qualify(report)
    finally:
        path.write_text(report.markdown(), encoding="utf-8")
        print(f"The report is in {path}")
    return bool(report.failures)


if __name__ == "__main__":
    sys.exit(main())
