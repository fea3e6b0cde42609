"""Times dist.all_reduce on ECCL beside a peer, and its 8-byte call beside PyTorch's fake backend.

Usage: python perf/torch_all_reduce.py [--ranks N] [--threads N] [--peer gloo|deepspeed]
                                       [--dtype NAME]... [--max-bytes N] [--rounds N] [--zero-copy]

The two sides alternate in short turns in the same processes, and swap which goes first. A turn's
time is that of its slowest rank, and a ratio is the median of the rounds' ratios.
"""

from __future__ import annotations

import argparse
import functools
import operator
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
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

AllReduce = Callable[[torch.Tensor], object]


def time_calls(tensor: torch.Tensor, all_reduce: AllReduce, calls: int) -> float:
    """Returns the seconds for one call on the slowest rank."""
    rewrites = tensor.nbytes >= REWRITE_FROM_BYTES
    seconds = 0.0
    for _ in range(calls if rewrites else 1):
        # Small tensors are summed again and again, so only zeros cannot overflow.
        tensor.fill_(dist.get_rank() + 1 if rewrites else 0)
        dist.barrier()
        start = time.perf_counter()
        for _ in range(1 if rewrites else calls):
            all_reduce(tensor)
        seconds += time.perf_counter() - start
    slowest = torch.tensor(seconds / calls, dtype=torch.float64)
    dist.all_reduce(slowest, dist.ReduceOp.MAX)
    return slowest.item()


def check_result(tensor: torch.Tensor, all_reduce: AllReduce) -> None:
    size = dist.get_world_size()
    all_reduce(tensor.fill_(dist.get_rank() + 1))
    if not tensor.eq(size * (size + 1) // 2).all():
        raise SystemExit(f"{all_reduce} gave a wrong sum of {tensor.nbytes} bytes")


def alternate(
    tensor: torch.Tensor, sides: tuple[AllReduce, AllReduce], rounds: int
) -> tuple[list[float], list[float]]:
    """Returns each side's time in each round."""
    calls = [max(1, round(TURN_SECONDS / time_calls(tensor, side, 2))) for side in sides]
    times: tuple[list[float], list[float]] = [], []
    for turn in range(rounds):
        for side in (0, 1) if turn % 2 else (1, 0):
            times[side].append(time_calls(tensor, sides[side], calls[side]))
    return times


def median_of(combine: Callable[[float, float], float], *times: list[float]) -> float:
    return statistics.median(map(combine, *times))


def microseconds(times: list[float]) -> float:
    return statistics.median(times) * 1e6


def report(text: str) -> None:
    if dist.get_rank() == 0:
        print(text, flush=True)


def compare_with_peer(
    sides: tuple[AllReduce, AllReduce], name: str, options: argparse.Namespace
) -> None:
    dtype = getattr(torch, name)
    report(f"\n{name}\n{'bytes':>10} {'ECCL us':>11} {'peer us':>11} {'ratio':>8}")
    empty: Callable[..., torch.Tensor] = eccl.empty if options.zero_copy else torch.empty
    ratios = []
    for exponent in range(3, options.max_bytes.bit_length()):
        tensor = empty(2**exponent // dtype.itemsize, dtype=dtype)
        for side in sides:
            check_result(tensor, side)
        ours, theirs = alternate(tensor, sides, options.rounds)
        ratios.append(median_of(operator.truediv, theirs, ours))
        report(
            f"{tensor.nbytes:>10} {microseconds(ours):>11.1f} {microseconds(theirs):>11.1f} "
            f"{ratios[-1]:>8.1f}"
        )
    report(f"geometric mean {statistics.geometric_mean(ratios):.1f}, least {min(ratios):.1f}")


def compare_with_fake(sides: tuple[AllReduce, AllReduce], rounds: int) -> None:
    ours, theirs = alternate(torch.empty(2), sides, rounds)
    report(
        f"8 bytes: ECCL {microseconds(ours):.2f} us, fake backend {microseconds(theirs):.2f} us, "
        f"difference {median_of(operator.sub, ours, theirs) * 1e6:.2f} us"
    )


def on_backend(name: str) -> AllReduce:
    group = cast(dist.ProcessGroup, dist.new_group(backend=name))
    return functools.partial(dist.all_reduce, group=group)


def on_deepspeed(folder: str) -> AllReduce:
    """Returns DeepSpeed's bare operator, which skips the Python around it."""
    name = Path(folder).name
    size = dist.get_world_size()
    os.environ.update(DS_ACCELERATOR="cpu", LOCAL_SIZE=str(size), MASTER_PORT=name)
    from deepspeed.comm.torch import build_shm_op

    build_shm_op().initialize(size, dist.get_rank())
    dist.barrier()
    # It would leave its shared memory behind.
    for path in Path("/dev/shm").glob(f"deepspeed_*_{name}_{dist.get_rank()}"):
        path.unlink()
    return cast(AllReduce, torch.ops.deepspeed.inference_all_reduce_)


def rank_main(rank: int, folder: str, options: argparse.Namespace) -> None:
    torch.set_num_threads(options.threads)
    store = dist.FileStore(os.path.join(folder, "store"), options.ranks)
    dist.init_process_group("eccl", store=store, rank=rank, world_size=options.ranks)
    ours = on_backend("eccl")
    peer = on_deepspeed(folder) if options.peer == "deepspeed" else on_backend("gloo")
    report(
        f"PyTorch {torch.__version__}, beside {options.peer}: {options.ranks} ranks, "
        f"{options.threads} threads each, {options.rounds} rounds"
    )
    compare_with_fake((ours, on_backend("fake")), 10 * options.rounds)
    for name in options.dtype or ["float32", "bfloat16"]:
        compare_with_peer((ours, peer), name, options)
    dist.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--threads", type=int, default=1, help="intra-op threads of each rank")
    parser.add_argument("--peer", choices=["gloo", "deepspeed"], default="gloo")
    parser.add_argument("--dtype", action="append", choices=["float32", "bfloat16", "float16"])
    parser.add_argument("--max-bytes", type=int, default=128 << 20)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--zero-copy", action="store_true", help="make tensors with eccl.empty")
    options = parser.parse_args()
    if min(options.ranks, options.threads, options.rounds) < 1 or options.max_bytes < 8:
        parser.error("--max-bytes must be at least 8, and the other numbers at least 1")
    os.environ.setdefault("ECCL_SOCKET_IFNAME", "lo")
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(rank_main, (folder, options), options.ranks)


if __name__ == "__main__":
    main()
