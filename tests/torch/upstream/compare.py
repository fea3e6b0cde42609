"""Runs PyTorch's own tests on Gloo, and again with Gloo replaced by ECCL.

What passes only on Gloo must be listed in only_on_gloo.txt. Each test leaves a log and an outcome
under build/upstream.
"""

import argparse
import collections
import fnmatch
import multiprocessing
import os
import sys
import unittest
from pathlib import Path

# These must be set before PyTorch is imported. OpenMP's threads would not survive a fork.
os.environ.update(GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1", CUDA_VISIBLE_DEVICES="")
os.environ.pop("ECCL_REPLACE_GLOO", None)

import eccl
import suite
import torch
from eccl import extension

RESULTS = Path(__file__).resolve().parents[3] / "build" / "upstream"
OUTCOMES = ["passed", "failed", "skipped"]
SECONDS = 200


def is_listed(name: str) -> bool:
    lines = Path(__file__).with_name("only_on_gloo.txt").read_text().splitlines()
    return any(fnmatch.fnmatchcase(name, line) for line in lines if not line.startswith("#"))


def run(test: unittest.TestCase, backend: str, log: Path) -> str:
    """Runs in a child, because the switch cannot be undone."""

    def main() -> None:
        with log.open("w") as file:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
        if backend == "eccl":
            eccl.replace_gloo()
        result = unittest.TextTestRunner(verbosity=2).run(unittest.TestSuite([test]))
        sys.exit(1 if not result.wasSuccessful() else 2 if result.skipped else 0)

    child = multiprocessing.get_context("fork").Process(target=main)
    child.start()
    child.join(SECONDS)
    child.kill()
    child.join()
    return dict(enumerate(OUTCOMES)).get(child.exitcode, "failed")


def outcome(test: unittest.TestCase, backend: str, stem: Path, reusable: list[str]) -> str:
    record = Path(f"{stem}.{backend}.outcome")
    if not record.exists() or record.read_text() not in reusable:
        record.write_text(run(test, backend, record.with_suffix(".log")))
    return record.read_text()


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", default="", help="only tests with this in their name")
    parser.add_argument(
        "--file", type=Path, help="a file of PyTorch's test/distributed; default: distributed_test"
    )
    parser.add_argument("--ranks", type=int, default=4, help="for distributed_test; default: 4")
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
    file = options.file
    cases = suite.load_file(file) if file else suite.load_distributed_test(options.ranks)
    tests = {
        f"{case.__name__}.{name}": case(name)
        for case in cases
        for name in unittest.defaultTestLoader.getTestCaseNames(case)
    }

    counts: collections.Counter[tuple[str, str]] = collections.Counter()
    unlisted = []
    for name in (name for name in tests if options.part in name):
        test, stem = tests[name], folder / name
        on_gloo = outcome(test, "gloo", stem, OUTCOMES if options.resume else [])
        on_eccl = outcome(test, "eccl", stem, ["passed", "skipped"] if options.resume else [])
        counts[on_gloo, on_eccl] += 1
        if (on_gloo, on_eccl) != ("skipped", "skipped"):
            print(f"gloo {on_gloo:7}  eccl {on_eccl:7}  {name}", flush=True)
        if on_gloo == "passed" and on_eccl != "passed" and not is_listed(name):
            unlisted.append(name)

    print(f"\nPyTorch {torch.__version__}; logs are in {folder}")
    for (on_gloo, on_eccl), count in counts.most_common():
        print(f"{count:4} {on_gloo} on Gloo and {on_eccl} on ECCL")
    if not any(on_gloo == "passed" for on_gloo, _ in counts):
        sys.exit("Nothing passed on Gloo, so nothing was compared.")
    if unlisted:
        sys.exit(f"These pass only on Gloo, and are not listed: {', '.join(unlisted)}")


if __name__ == "__main__":
    main()
