"""Times ECCL through PyTorch, beside Gloo, PyTorch's fake backend, DeepSpeed and the C library.

All ranks run on this host. DeepSpeed is left out if this Python lacks it. Times are in
microseconds unless a table says otherwise, and torch_timing.py describes how they are taken.
"""

from __future__ import annotations

import argparse
import os
import tempfile

import torch
import torch.distributed as dist
import torch.multiprocessing
import torch_calls
import torch_llama
from torch_peers import Peers
from torch_timing import report

SECTIONS = {
    "all-reduce": torch_calls.time_all_reduce,
    "calls": torch_calls.time_calls,
    "futures": torch_calls.time_futures,
    "layouts": torch_calls.time_layouts,
    "others": torch_calls.time_others,
    "steps": torch_llama.time_steps,
}
# None of these is a power of two but the first, so that no size has been tuned to.
SIZES = [8, 1536, 12_000, 72_000, 400_000, 1_600_000, 13_000_000]


def rank_main(rank: int, folder: str, options: argparse.Namespace) -> None:
    torch.set_num_threads(options.threads)
    store = dist.FileStore(os.path.join(folder, "store"), options.ranks)
    dist.init_process_group("eccl", store=store, rank=rank, world_size=options.ranks)
    report(
        f"PyTorch {torch.__version__}: {options.ranks} ranks, {options.threads} threads each, "
        f"{options.rounds} rounds"
    )
    peers = Peers(folder)
    for name in options.sections or SECTIONS:
        SECTIONS[name](peers, options)
    peers.close()
    dist.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; by default all")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--threads", type=int, default=1, help="intra-op threads of each rank")
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--bytes", type=int, nargs="+", help="sizes of a call's larger buffer")
    parser.add_argument("--call", nargs="+", choices=torch_calls.CALLS, help="for `calls`")
    parser.add_argument(
        "--dtype", nargs="+", choices=["float32", "bfloat16", "float16"], help="for `all-reduce`"
    )
    parser.add_argument("--zero-copy", action="store_true", help="make tensors with eccl.empty")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"there is no section {unknown.pop()}")
    if options.ranks < 2 or min(options.threads, options.rounds, *(options.bytes or ())) < 1:
        parser.error("--ranks must be at least 2, and the other numbers at least 1")
    options.sizes = options.bytes or SIZES
    os.environ.setdefault("ECCL_SOCKET_IFNAME", "lo")
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(rank_main, (folder, options), options.ranks)


if __name__ == "__main__":
    main()
