"""Times dist.all_reduce on ECCL beside Gloo, and its 8-byte call beside PyTorch's fake backend.

Usage: python perf/torch_all_reduce.py [--ranks N] [--dtype NAME]... [--max-bytes N] [--rounds N]
                                       [--zero-copy]

The two backends alternate in short turns in the same processes, and swap which goes first. A turn's
time is that of its slowest rank, and a ratio is the median of the rounds' ratios.
"""

from __future__ import annotations

import argparse
import operator
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from typing import cast

import eccl
import torch
import torch.distributed as dist
import torch.multiprocessing
import torch.testing._internal.distributed.fake_pg  # registers "fake"

TURN_SECONDS = 0.004
# From this size up, the tensor is rewritten before each call and each call is timed alone. An
# unchanged tensor would stay in the peer's cache.
REWRITE_FROM_BYTES = 16 * 1024


def time_calls(tensor: torch.Tensor, group: dist.ProcessGroup, calls: int) -> float:
    """Returns the seconds for one call on the slowest rank."""
    rewrites = tensor.nbytes >= REWRITE_FROM_BYTES
    seconds = 0.0
    for _ in range(calls if rewrites else 1):
        # Small tensors are summed again and again, so only zeros cannot overflow.
        tensor.fill_(dist.get_rank() + 1 if rewrites else 0)
        dist.barrier()
        start = time.perf_counter()
        for _ in range(1 if rewrites else calls):
            dist.all_reduce(tensor, group=group)
        seconds += time.perf_counter() - start
    slowest = torch.tensor(seconds / calls, dtype=torch.float64)
    dist.all_reduce(slowest, dist.ReduceOp.MAX)
    return slowest.item()


def check_result(tensor: torch.Tensor, group: dist.ProcessGroup) -> None:
    size = dist.get_world_size()
    dist.all_reduce(tensor.fill_(dist.get_rank() + 1), group=group)
    if not tensor.eq(size * (size + 1) // 2).all():
        raise SystemExit(f"{dist.get_backend(group)} gave a wrong sum of {tensor.nbytes} bytes")


def alternate(
    tensor: torch.Tensor, groups: tuple[dist.ProcessGroup, dist.ProcessGroup], rounds: int
) -> tuple[list[float], list[float]]:
    """Returns each group's time in each round."""
    calls = [max(1, round(TURN_SECONDS / time_calls(tensor, group, 2))) for group in groups]
    times: tuple[list[float], list[float]] = [], []
    for turn in range(rounds):
        for side in (0, 1) if turn % 2 else (1, 0):
            times[side].append(time_calls(tensor, groups[side], calls[side]))
    return times


def median_of(combine: Callable[[float, float], float], *times: list[float]) -> float:
    return statistics.median(map(combine, *times))


def microseconds(times: list[float]) -> float:
    return statistics.median(times) * 1e6


def report(text: str) -> None:
    if dist.get_rank() == 0:
        print(text, flush=True)


def compare_with_gloo(
    groups: tuple[dist.ProcessGroup, dist.ProcessGroup], name: str, options: argparse.Namespace
) -> None:
    dtype = getattr(torch, name)
    report(f"\n{name}\n{'bytes':>10} {'ECCL us':>11} {'Gloo us':>11} {'ratio':>8}")
    empty: Callable[..., torch.Tensor] = eccl.empty if options.zero_copy else torch.empty
    ratios = []
    for exponent in range(3, options.max_bytes.bit_length()):
        tensor = empty(2**exponent // dtype.itemsize, dtype=dtype)
        for group in groups:
            check_result(tensor, group)
        ours, theirs = alternate(tensor, groups, options.rounds)
        ratios.append(median_of(operator.truediv, theirs, ours))
        report(
            f"{tensor.nbytes:>10} {microseconds(ours):>11.1f} {microseconds(theirs):>11.1f} "
            f"{ratios[-1]:>8.1f}"
        )
    report(f"geometric mean {statistics.geometric_mean(ratios):.1f}, least {min(ratios):.1f}")


def compare_with_fake(groups: tuple[dist.ProcessGroup, dist.ProcessGroup], rounds: int) -> None:
    ours, theirs = alternate(torch.empty(2), groups, rounds)
    report(
        f"8 bytes: ECCL {microseconds(ours):.2f} us, fake backend {microseconds(theirs):.2f} us, "
        f"difference {median_of(operator.sub, ours, theirs) * 1e6:.2f} us"
    )


def rank_main(rank: int, folder: str, options: argparse.Namespace) -> None:
    torch.set_num_threads(1)  # as under torchrun
    store = dist.FileStore(os.path.join(folder, "store"), options.ranks)
    dist.init_process_group("eccl", store=store, rank=rank, world_size=options.ranks)
    ours, gloo, fake = (
        cast(dist.ProcessGroup, dist.new_group(backend=name)) for name in ("eccl", "gloo", "fake")
    )
    report(f"PyTorch {torch.__version__}, {options.ranks} ranks, {options.rounds} rounds")
    compare_with_fake((ours, fake), 10 * options.rounds)
    for name in options.dtype or ["float32", "bfloat16"]:
        compare_with_gloo((ours, gloo), name, options)
    dist.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--dtype", action="append", choices=["float32", "bfloat16", "float16"])
    parser.add_argument("--max-bytes", type=int, default=128 << 20)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--zero-copy", action="store_true", help="make tensors with eccl.empty")
    options = parser.parse_args()
    if options.ranks < 1 or options.rounds < 1 or options.max_bytes < 8:
        parser.error("--ranks and --rounds must be at least 1, and --max-bytes at least 8")
    os.environ.setdefault("ECCL_SOCKET_IFNAME", "lo")
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(rank_main, (folder, options), options.ranks)


if __name__ == "__main__":
    main()
