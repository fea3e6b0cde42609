"""The sections of torch_perf.py that time single calls."""

from __future__ import annotations

import argparse
import itertools
import math
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import eccl
import torch
import torch.distributed as dist
from torch import Tensor
from torch_peers import AllReduce, Library, Peers
from torch_timing import Call, Side, Table, Times, repeating, report, seconds_of

# Every input is rewritten before its call, since an unchanged tensor would stay in the peer's
# cache. Shorter calls than this are timed several in a row, each on its own tensors.
ALONE_FROM_BYTES = 16 * 1024
ROW_BYTES, ROW_CALLS = 128 * 1024, 64

# Binds a call to its input, output, group and root.
Bind = Callable[[Tensor, Tensor, Any, int], Call]


class Case(NamedTuple):
    bind: Bind
    # The mean of the output on a rank, if the input of each rank is its number plus 1 and the root
    # is that rank.
    mean: Callable[[int, int], float]
    # Whether the input and the output have a block for each rank. None means in place.
    blocks: tuple[bool, bool] | None = None
    c_call: str = ""


def sum_of_all(_rank: int, size: int) -> float:
    return size * (size + 1) / 2


def mean_of_all(_rank: int, size: int) -> float:
    return (size + 1) / 2


def own(rank: int, _size: int) -> float:
    return rank + 1


def previous(rank: int, size: int) -> float:
    return (rank - 1) % size + 1


def blocks_of(tensor: Tensor, root: int | None = None) -> list[Tensor] | None:
    is_needed = root in (None, dist.get_rank())
    return list(tensor.chunk(dist.get_world_size())) if is_needed else None


def neighbours() -> tuple[int, int]:
    rank, size = dist.get_rank(), dist.get_world_size()
    return (rank + 1) % size, (rank - 1) % size


def one_way(x: Tensor, y: Tensor, group: Any, root: int) -> Call:
    """A blocking message from the root to the next rank."""
    to, source = neighbours()
    if dist.get_rank() == root:
        return partial(dist.send, x, to, group)
    return partial(dist.recv, y, root, group) if source == root else tuple


def exchange(x: Tensor, y: Tensor, group: Any, _root: int) -> Call:
    to, source = neighbours()
    return lambda: wait_for([dist.irecv(y, source, group), dist.isend(x, to, group)])


def exchange_in_batch(x: Tensor, y: Tensor, group: Any, _root: int) -> Call:
    to, source = neighbours()
    calls = [dist.P2POp(dist.irecv, y, source, group), dist.P2POp(dist.isend, x, to, group)]
    return lambda: wait_for(dist.batch_isend_irecv(calls))


def wait_for(works: Sequence[Any]) -> None:
    for work in works:
        work.wait()


def summing(all_reduce: AllReduce) -> Case:
    return Case(lambda x, *_: partial(all_reduce, x), sum_of_all)


# Newer versions of PyTorch have renamed these two, and warn on each use of the old name.
all_gather_single = getattr(dist, "all_gather_single", dist.all_gather_into_tensor)
reduce_scatter_single = getattr(dist, "reduce_scatter_single", dist.reduce_scatter_tensor)

WHOLE, GATHERS, SCATTERS = (False, False), (False, True), (True, False)
CALLS = {
    "all_reduce": Case(
        lambda x, _y, g, _r: partial(dist.all_reduce, x, group=g), sum_of_all, None, "all_reduce"
    ),
    "reduce": Case(
        lambda x, _y, g, r: partial(dist.reduce, x, r, group=g), sum_of_all, None, "reduce"
    ),
    "broadcast": Case(lambda x, _y, g, r: partial(dist.broadcast, x, r, g), own, None, "broadcast"),
    "all_gather_into_tensor": Case(
        lambda x, y, g, _r: partial(all_gather_single, y, x, g), mean_of_all, GATHERS, "all_gather"
    ),
    "all_gather": Case(
        lambda x, y, g, _r: partial(dist.all_gather, blocks_of(y), x, g),
        mean_of_all,
        GATHERS,
        "all_gather",
    ),
    "reduce_scatter_tensor": Case(
        lambda x, y, g, _r: partial(reduce_scatter_single, y, x, group=g),
        sum_of_all,
        SCATTERS,
        "reduce_scatter",
    ),
    "all_to_all_single": Case(
        lambda x, y, g, _r: partial(dist.all_to_all_single, y, x, group=g),
        mean_of_all,
        (True, True),
        "all_to_all",
    ),
    "gather": Case(
        lambda x, y, g, r: partial(dist.gather, x, blocks_of(y, r), r, g),
        mean_of_all,
        GATHERS,
        "gather",
    ),
    "scatter": Case(
        lambda x, y, g, r: partial(dist.scatter, y, blocks_of(x, r), r, g), own, SCATTERS, "scatter"
    ),
    "barrier": Case(lambda _x, _y, g, _r: partial(dist.barrier, g), own, None, "barrier"),
    "send_recv": Case(one_way, previous, WHOLE, "send_recv"),
    "isend_irecv": Case(exchange, previous, WHOLE),
    "batch_isend_irecv": Case(exchange_in_batch, previous, WHOLE),
}


def row_length(nbytes: int) -> int:
    return min(ROW_CALLS, ROW_BYTES // nbytes) if nbytes < ALONE_FROM_BYTES else 1


class Buffers:
    """The inputs and outputs for a row of calls of one case and size."""

    def __init__(
        self,
        case: Case,
        nbytes: int,
        options: argparse.Namespace,
        dtype: torch.dtype = torch.float32,
        layout: Callable[[Tensor], Tensor] = lambda tensor: tensor,
        length: int = 0,
    ) -> None:
        empty: Callable[..., Tensor] = eccl.empty if options.zero_copy else torch.empty
        size, blocks = dist.get_world_size(), case.blocks or WHOLE
        self._case = case
        self._count = max(1, nbytes // dtype.itemsize // (size if any(blocks) else 1))
        self._pairs = []
        for _ in range(length or row_length(nbytes)):
            x, y = (layout(empty(self._count * size**each, dtype=dtype)) for each in blocks)
            self._pairs.append((x, y if case.blocks else x))

    def side(self, group: Any = None, checks: bool = True) -> Side:
        size = dist.get_world_size()
        rows = [
            [self._case.bind(*pair, group, root) for pair in self._pairs] for root in range(size)
        ]
        if checks:
            self._check([row[0] for row in rows])
        return self._in_rows(lambda length, root: seconds_of(rows[root][:length]))

    def c_side(self, library: Library) -> Side:
        time = partial(library.seconds_of, self._case.c_call, self._count)
        return self._in_rows(lambda length, root: time(self._pairs[:length], root))

    def _check(self, by_root: Sequence[Call]) -> None:
        rank, output = dist.get_rank(), self._pairs[0][1]
        expected = self._case.mean(rank, len(by_root))
        # A rank gets a message from the root before it, and every other result as the root.
        receiving_root = neighbours()[1] if self._case.mean is previous else rank
        for root, call in enumerate(by_root):
            output.zero_()
            self._rewrite(1)
            call()
            mean = output.mean(dtype=torch.float64).item()
            if root == receiving_root and not math.isclose(mean, expected):
                raise SystemExit(f"{call} gave a wrong result")

    def _rewrite(self, length: int) -> None:
        value = dist.get_rank() + 1
        for x, _ in self._pairs[:length]:
            x.fill_(value)

    def _in_rows(self, time_row: Callable[[int, int], float]) -> Side:
        roots = itertools.cycle(range(dist.get_world_size()))

        def side(count: int) -> float:
            seconds = 0.0
            for done in range(0, count, len(self._pairs)):
                length = min(len(self._pairs), count - done)
                self._rewrite(length)
                seconds += time_row(length, next(roots))
            return seconds

        return side


def time_all_reduce(peers: Peers, options: argparse.Namespace) -> None:
    ours, peer = "eccl.all_reduce", "DeepSpeed op"
    for name in options.dtype or ["float32", "bfloat16"]:
        dtype = getattr(torch, name)
        ways = peers.all_reduces(dtype)
        compared = [way for way in (peer, "dist on Gloo") if way in ways]
        title = f"All-reduce in {name}. A ratio is the time divided by {ours}'s."
        table = Table(title, "bytes", *ways, *(f"ratio {way}" for way in compared))
        ratios = []
        for nbytes in options.bytes or [2**exponent for exponent in range(3, 26)]:
            sides = {
                way: Buffers(summing(all_reduce), nbytes, options, dtype).side()
                for way, all_reduce in ways.items()
            }
            times = Times(sides, options.rounds)
            ratios.append([times.ratio(way, ours) or math.nan for way in compared])
            table.add(nbytes, *map(times.of, ways), *ratios[-1])
        for way, column in zip(compared, zip(*ratios, strict=True), strict=True):
            mean = statistics.geometric_mean(column)
            report(f"{way}: geometric mean {mean:.2f}, least {min(column):.2f}")


def time_calls(peers: Peers, options: argparse.Namespace) -> None:
    """The fake backend always gets 8 bytes, because some of its calls copy their input."""
    title = "Calls of torch.distributed. The excess is ECCL's time less C's and the fake backend's."
    table = Table(title, "call, bytes", "ECCL", "C", "fake", "excess", "Gloo", "Gloo/ECCL")
    for name in options.call or CALLS:
        case = CALLS[name]
        for nbytes in [8] if name == "barrier" else options.sizes:
            buffers = Buffers(case, nbytes, options)
            sides = {backend: buffers.side(peers.groups[backend]) for backend in ("Gloo", "ECCL")}
            if case.c_call:
                sides["C"] = buffers.c_side(peers.library)
                short = Buffers(case, 8, options, length=row_length(nbytes))
                sides["fake"] = short.side(peers.groups["fake"], checks=False)
            times = Times(sides, options.rounds)
            table.add(
                f"{name} {nbytes}",
                *map(times.of, ("ECCL", "C", "fake")),
                times.excess("ECCL", "C", "fake"),
                times.of("Gloo"),
                times.ratio("Gloo", "ECCL"),
            )


def start(tensor: Tensor, group: Any = None) -> Any:
    return dist.all_reduce(tensor, group=group, async_op=True)


def time_futures(peers: Peers, options: argparse.Namespace) -> None:
    ways: dict[str, AllReduce] = {
        "blocking": dist.all_reduce,
        "wait": lambda x: start(x).wait(),
        "future": lambda x: start(x).get_future().wait(),
        "callback": lambda x: start(x).get_future().then(id).wait(),
        "Gloo's future": lambda x: start(x, peers.groups["Gloo"]).get_future().wait(),
    }
    table = Table("Ways to wait for an all-reduce", "bytes", *ways, "future/blocking")
    for nbytes in options.sizes:
        sides = {way: Buffers(summing(ways[way]), nbytes, options).side() for way in ways}
        times = Times(sides, options.rounds)
        table.add(nbytes, *map(times.of, ways), times.ratio("future", "blocking"))


def transposed(tensor: Tensor) -> Tensor:
    """Returns a transposed matrix of the same elements, as square as their number allows."""
    count = tensor.numel()
    rows = next(rows for rows in range(math.isqrt(count), 0, -1) if count % rows == 0)
    return tensor.view(rows, -1).t()


def time_layouts(peers: Peers, options: argparse.Namespace) -> None:
    def mixed(tensor: Tensor) -> Tensor:
        return transposed(tensor).contiguous() if dist.get_rank() else transposed(tensor)

    blocking, waiting = summing(dist.all_reduce), summing(lambda x: start(x).wait())
    ways: dict[str, tuple[Case, Callable[[Tensor], Tensor]]] = {
        "contiguous": (blocking, Tensor.contiguous),
        "transposed": (blocking, transposed),
        "transposed, async": (waiting, transposed),
        "on one rank": (blocking, mixed),
        "strided": (blocking, lambda tensor: tensor.repeat(2)[::2]),
    }
    table = Table("All-reduce by layout", "bytes", *ways, "transposed/contiguous")
    for nbytes in options.sizes:
        sides = {
            way: Buffers(case, nbytes, options, layout=layout).side(peers.groups["ECCL"])
            for way, (case, layout) in ways.items()
        }
        times = Times(sides, options.rounds)
        table.add(nbytes, *map(times.of, ways), times.ratio("transposed", "contiguous"))


def time_others(peers: Peers, options: argparse.Namespace) -> None:
    rank, size = dist.get_rank(), dist.get_world_size()

    def use_new_group(group: Any) -> None:
        made: Any = dist.new_group(backend=dist.get_backend(group))
        dist.all_reduce(torch.ones(1), group=made)
        dist.destroy_process_group(made)

    def sum_sparse(rows: int) -> Callable[[Any], object]:
        """Each rank has so many rows of an embedding's gradient, and half are its neighbour's."""
        indices = torch.arange(rows).add(rank * rows // 2).unsqueeze(0)
        shape = (100 * rows * size, 64)
        tensor = torch.sparse_coo_tensor(
            indices, torch.ones(rows, 64), shape, check_invariants=True
        )
        return lambda group: dist.all_reduce(tensor.detach(), group=group)

    short, long = {"step": rank, "loss": 0.5}, bytes(1 << 20)
    gathered: list[Any] = [None] * size
    calls: dict[str, Callable[[Any], object]] = {
        "new_group, one call, destroy": use_new_group,
        "all_gather_object, a dict": lambda g: dist.all_gather_object(gathered, short, g),
        "all_gather_object, 1 MiB": lambda g: dist.all_gather_object(gathered, long, g),
        "broadcast_object_list, a dict": lambda g: dist.broadcast_object_list([short], 0, g),
        "gather_object, a dict": lambda g: dist.gather_object(
            short, None if rank else gathered, 0, g
        ),
        "scatter_object_list, a dict": lambda g: dist.scatter_object_list(
            [None], [short] * size, 0, g
        ),
        "sparse all_reduce, 16 rows": sum_sparse(16),
        "sparse all_reduce, 4096 rows": sum_sparse(4096),
    }
    table = Table("Groups, objects and sparse tensors", "call", "ECCL", "Gloo", "Gloo/ECCL")
    for name, call in calls.items():
        sides = {each: repeating(partial(call, peers.groups[each])) for each in ("ECCL", "Gloo")}
        times = Times(sides, options.rounds)
        table.add(name, *map(times.of, sides), times.ratio("Gloo", "ECCL"))
