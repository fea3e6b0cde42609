"""Times dist.all_reduce between hosts, beside Gloo and beside ECCL with other settings.

Usage: perf/hosts.sh [--rate 1gbit] HOSTS python perf/torch_hosts.py [--rounds N] [--megabytes N...]
                                                                     [CASE]...

Each host has one rank. The two sides of a case alternate in the same processes, and swap which goes
first. A call's time is that of its slowest rank, and a ratio is the median of the rounds' ratios.
"""

from __future__ import annotations

import argparse
import operator
import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast
from unittest import mock

import eccl
import torch
import torch.distributed as dist

WARM_UP_SECONDS = 1.0
TURN_SECONDS = 0.02


@dataclass(frozen=True)
class Side:
    backend: str = "eccl"
    options: eccl.Options | None = None
    settings: dict[str, str] = field(default_factory=dict)

    def make_group(self) -> dist.ProcessGroup:
        with mock.patch.dict(os.environ, self.settings):
            group = dist.new_group(backend=self.backend, pg_options=self.options)
        return cast(dist.ProcessGroup, group)


@dataclass(frozen=True)
class Case:
    dtype: torch.dtype
    ours: Side
    theirs: Side
    has_random_bits: bool = False


GLOO = Side("gloo")
UNCOMPRESSED = Side(settings={"ECCL_COMPRESSION": "off"})
PLAIN = Side(settings={"ECCL_COMPRESSION": "off", "ECCL_ENCRYPTION": "off"})
CASES = {
    "bfloat16": Case(torch.bfloat16, Side(), GLOO),
    "float32": Case(torch.float32, Side(), GLOO),
    "8-bits": Case(torch.float32, Side(options=eccl.Options(quantize_bits=8)), GLOO),
    "compression": Case(torch.bfloat16, Side(), UNCOMPRESSED),
    "random-bits": Case(torch.float32, Side(), UNCOMPRESSED, has_random_bits=True),
    "encryption": Case(torch.float32, UNCOMPRESSED, PLAIN),
}


def make_values(case: Case, count: int) -> torch.Tensor:
    if case.has_random_bits:
        return torch.randint(-(2**31), 2**31, (count,), dtype=torch.int32).view(case.dtype)
    return torch.randn(count).to(case.dtype)


def time_calls(values: torch.Tensor, group: dist.ProcessGroup, calls: int) -> float:
    """Returns the seconds for one call on the slowest rank."""
    tensors = [values.clone() for _ in range(calls)]
    dist.barrier()
    start = time.perf_counter()
    for tensor in tensors:
        dist.all_reduce(tensor, group=group)
    slowest = torch.tensor((time.perf_counter() - start) / calls, dtype=torch.float64)
    dist.all_reduce(slowest, dist.ReduceOp.MAX)
    return slowest.item()


def check_result(values: torch.Tensor, groups: list[dist.ProcessGroup]) -> None:
    ours, theirs = values.clone(), values.clone()
    dist.all_reduce(ours, group=groups[0])
    dist.all_reduce(theirs, group=groups[1])
    if (ours - theirs).float().norm() > 0.03 * theirs.float().norm():
        raise SystemExit(f"The two sums of {values.nbytes} bytes differ.")


def warm_up(values: torch.Tensor, group: dist.ProcessGroup) -> int:
    """Returns how many calls make a turn."""
    calls, seconds = 1, 0.0
    while seconds < WARM_UP_SECONDS:
        each = time_calls(values, group, calls)
        seconds += each * calls
        calls = max(1, round(TURN_SECONDS / each))
    return calls


def run_case(name: str, options: argparse.Namespace) -> None:
    case = CASES[name]
    groups = [case.ours.make_group(), case.theirs.make_group()]
    for megabytes in options.megabytes:
        values = make_values(case, max(1, round(megabytes * 1e6) // case.dtype.itemsize))
        if not case.has_random_bits:
            check_result(values, groups)
        calls = [warm_up(values, group) for group in groups]
        times: tuple[list[float], list[float]] = [], []
        for turn in range(options.rounds):
            for side in (0, 1) if turn % 2 else (1, 0):
                times[side].append(time_calls(values, groups[side], calls[side]))
        ours, theirs = (statistics.median(side) * 1e6 for side in times)
        ratio = statistics.median(map(operator.truediv, times[1], times[0]))
        if dist.get_rank() == 0:
            print(
                f"{name:>12} {values.nbytes:>10} {ours:>11.1f} {theirs:>11.1f} {ratio:>6.3f}",
                flush=True,
            )
    for group in groups:
        dist.destroy_process_group(group)


def run_rank(options: argparse.Namespace) -> None:
    torch.set_num_threads(1)  # as under torchrun
    dist.init_process_group("eccl")
    torch.manual_seed(dist.get_rank())
    if dist.get_rank() == 0:
        print(f"PyTorch {torch.__version__}, {dist.get_world_size()} hosts")
        print(f"{'case':>12} {'bytes':>10} {'ECCL us':>11} {'other us':>11} {'ratio':>6}")
    for name in options.cases or CASES:
        run_case(name, options)
    dist.destroy_process_group()


def start_ranks(hosts: int) -> int:
    launch = {"WORLD_SIZE": str(hosts), "MASTER_ADDR": "host0", "MASTER_PORT": "29500"}
    ranks = [
        subprocess.Popen(
            [Path(__file__).with_name("hosts.sh"), "on", f"host{rank}", sys.executable, *sys.argv],
            env={**os.environ, **launch, "RANK": str(rank)},
        )
        for rank in range(hosts)
    ]
    return max(abs(rank.wait()) for rank in ranks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)}")
    parser.add_argument("--megabytes", type=float, nargs="+", default=[3, 25, 100])
    parser.add_argument("--rounds", type=int, default=11)
    options = parser.parse_args()
    hosts = len(list(Path("/run/uts").glob("host*")))
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"{unknown.pop()} is not one of {', '.join(CASES)}")
    if options.rounds < 1 or not hosts:
        parser.error("--rounds must be at least 1, and perf/hosts.sh must start this program")
    if "RANK" in os.environ:
        run_rank(options)
    else:
        sys.exit(start_ranks(hosts))


if __name__ == "__main__":
    main()
