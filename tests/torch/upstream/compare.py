"""Runs PyTorch's own distributed_test on Gloo and on ECCL: what passes on Gloo must pass on ECCL.

Each test leaves a log and an outcome under build/upstream.
"""

import argparse
import collections
import contextlib
import os
import sys
import unittest
from collections.abc import Iterator
from pathlib import Path

# These must be set before PyTorch is imported. OpenMP's threads would not survive a fork.
os.environ.update(
    ECCL_SOCKET_IFNAME="lo", GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1", CUDA_VISIBLE_DEVICES=""
)

import suite
import torch
from eccl import extension

RESULTS = Path(__file__).resolve().parents[3] / "build" / "upstream"
# This test compares the backend's name with DDP's log, which calls any third party's "custom".
EXEMPT = "test_ddp_logging_data_cpu"


@contextlib.contextmanager
def output_to(log: Path) -> Iterator[None]:
    """Redirects the descriptors, which the ranks and C++ write to as well."""
    originals = {stream: os.dup(stream.fileno()) for stream in (sys.stdout, sys.stderr)}
    with log.open("w") as file:
        for stream in originals:
            os.dup2(file.fileno(), stream.fileno())
    try:
        yield
    finally:
        for stream, original in originals.items():
            stream.flush()
            os.dup2(original, stream.fileno())
            os.close(original)


def run(case: type[unittest.TestCase], name: str, log: Path) -> str:
    with output_to(log):
        result = unittest.TextTestRunner(verbosity=2).run(unittest.TestSuite([case(name)]))
    if not result.wasSuccessful():
        return "failed"
    return "skipped" if result.skipped else "passed"


def outcome(case: type[unittest.TestCase], name: str, folder: Path, reusable: set[str]) -> str:
    record = folder / f"{name}.{case.__name__}.outcome"
    if not record.exists() or record.read_text() not in reusable:
        record.write_text(run(case, name, record.with_suffix(".log")))
    return record.read_text()


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", default="", help="only tests with this in their name")
    parser.add_argument("--ranks", type=int, default=4, help="3 or more; default: 4")
    parser.add_argument(
        "--resume", action="store_true", help="repeat only what is missing or failed on ECCL"
    )
    options = parser.parse_args()
    if options.ranks < 3:
        parser.error("the suite's subgroups need 3 ranks")
    return options


def main() -> None:
    options = parse_options()
    folder = RESULTS / f"torch{torch.__version__}-{options.ranks}ranks"
    folder.mkdir(parents=True, exist_ok=True)
    extension.load()
    gloo, eccl = (suite.load(backend, options.ranks) for backend in ("gloo", "eccl"))
    keep_gloo = {"passed", "failed", "skipped"} if options.resume else set()
    keep_eccl = {"passed", "skipped"} if options.resume else set()

    counts: collections.Counter[tuple[str, str]] = collections.Counter()
    shortfalls = []
    for name in unittest.defaultTestLoader.getTestCaseNames(gloo):
        if options.part not in name:
            continue
        on_gloo = outcome(gloo, name, folder, keep_gloo)
        on_eccl = outcome(eccl, name, folder, keep_eccl)
        counts[on_gloo, on_eccl] += 1
        if (on_gloo, on_eccl) != ("skipped", "skipped"):
            print(f"gloo {on_gloo:7}  eccl {on_eccl:7}  {name}", flush=True)
        if on_gloo == "passed" and on_eccl != "passed" and name != EXEMPT:
            shortfalls.append(name)

    print(f"\nPyTorch {torch.__version__}, {options.ranks} ranks; logs are in {folder}")
    for (on_gloo, on_eccl), count in counts.most_common():
        print(f"{count:4} {on_gloo} on Gloo and {on_eccl} on ECCL")
    if not any(on_gloo == "passed" for on_gloo, _ in counts):
        sys.exit("Nothing passed on Gloo, so nothing was compared.")
    if shortfalls:
        sys.exit(f"These pass only on Gloo: {', '.join(shortfalls)}")
    print(f"All that passes on Gloo passes on ECCL, leaving aside {EXEMPT}.")


if __name__ == "__main__":
    main()
