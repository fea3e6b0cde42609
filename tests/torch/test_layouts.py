"""Long tensors that are dense but not contiguous, on ranks that agree or differ in layout."""

import itertools
import re
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from checks import LARGE, fails, first_on, same, total, values
from ranks import on_ranks
from torch.distributed.distributed_c10d import _coalescing_manager

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

SHAPE = (42, 42, 42)


def in_order(*order):
    """Returns the layout whose dimensions lie in memory in that order, outermost first."""
    inverse = [order.index(dimension) for dimension in range(len(order))]
    return lambda tensor: tensor.permute(order).contiguous().permute(inverse)


def flat(tensor):
    return tensor.flatten()


def as_matrix(tensor):
    return in_order(1, 0)(tensor.flatten(1))


def with_gaps(tensor):
    return torch.stack([tensor, tensor], -1)[..., 0]


LAST = in_order(1, 2, 0)
LAYOUTS_OF_RANKS = [
    (LAST, LAST, LAST),
    (LAST, LAST, in_order(2, 1, 0)),
    (flat, LAST, LAST),
    (LAST, as_matrix, LAST),
    (LAST, with_gaps, in_order(0, 1, 2)),
]


def peak_megabytes():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) >> 10


@pytest.mark.parametrize("asynchronous_ranks", [(), (1,), (0, 1, 2)], ids=str)
@on_ranks(3)
def test_any_mix_of_layouts_gives_the_right_result(rank, size, asynchronous_ranks):
    own, summed = values(rank, *SHAPE), total(size, *SHAPE)
    calls = [
        (dist.all_reduce, (), summed),
        (dist.all_reduce, (dist.ReduceOp.MAX,), values(2, *SHAPE)),
        (dist.reduce, (1,), summed if rank == 1 else own),
        (dist.broadcast, (2,), values(2, *SHAPE)),
    ]
    for layouts, (call, arguments, expected) in itertools.product(LAYOUTS_OF_RANKS, calls):
        tensor = layouts[rank](own.clone())
        if work := call(tensor, *arguments, async_op=rank in asynchronous_ranks):
            assert work.get_future().wait()[0].stride() == tensor.stride()
        same(tensor.flatten(), expected.flatten())


@on_ranks(2)
def test_ranks_that_agree_make_no_copy(rank, size):
    tensor = torch.ones(4 * LARGE, 3).t()
    dist.all_reduce(torch.ones(LARGE, 2).t())
    before = peak_megabytes()
    dist.all_reduce(tensor)
    with first_on(0):
        work = dist.all_reduce(tensor, async_op=True)
    work.wait()
    dist.reduce(tensor, 1)
    dist.broadcast(tensor, 1)
    assert peak_megabytes() - before < (tensor.nbytes >> 20) / 2
    assert tensor.min() == tensor.max() == 8


@on_ranks(2)
def test_pending_calls_keep_their_order_and_their_memory(rank, size):
    for layout in (LAST, [LAST, flat][rank]):
        tensor, dropped = layout(values(rank, *SHAPE)), layout(values(rank, *SHAPE))
        received = torch.empty(SHAPE)
        with first_on(0):
            works = [dist.isend(tensor, 1 - rank), dist.broadcast(tensor, 1, async_op=True)]
            works += [dist.all_reduce(each, async_op=True) for each in (tensor, dropped)]
            if rank == 0:
                dropped.untyped_storage().resize_(0)
        dist.recv(received, 1 - rank)
        for work in works:
            work.wait()
        same([tensor.view(SHAPE), received], [2 * values(1, *SHAPE), values(1 - rank, *SHAPE)])
        assert rank == 0 or torch.equal(dropped.view(SHAPE), total(size, *SHAPE))


@on_ranks(2)
def test_a_call_matches_one_that_another_rank_has_coalesced(rank, size):
    tensor, received = LAST(values(rank, *SHAPE)), torch.empty(1)
    if rank == 0:
        with _coalescing_manager(device=torch.device("cpu")):
            dist.broadcast(tensor, 0, async_op=True)
            dist.isend(torch.ones(1), 1)
        dist.all_reduce_coalesced([tensor])
    else:
        dist.recv(received, 0)
        dist.broadcast(tensor, 0)
        dist.all_reduce(tensor)
    dist.all_reduce_coalesced([tensor, LAST(values(rank, *SHAPE))])
    same(tensor, 4 * values(0, *SHAPE))


@on_ranks(2)
def test_errors_name_the_call_itself(rank, size):
    tensor = LAST(values(rank, *SHAPE))
    with fails("float32 has no op"):
        dist.all_reduce(tensor.contiguous() if rank else tensor, dist.ReduceOp.BOR)
    dist.barrier()
    with fails(r"reduce\(count=74088, float32, max, root=1\).*barrier"):
        dist.barrier() if rank else dist.reduce(tensor, 1, dist.ReduceOp.MAX)


@on_ranks(1)
def test_a_copy_transposes_every_width_of_element(rank, size):
    dtypes = [torch.uint8, torch.float16, torch.int32, torch.float64, torch.complex128]
    for dtype, order in itertools.product(dtypes, itertools.permutations(range(3))):
        expected = (values(0, 3, 67, 131) % 251).to(dtype)
        tensor = in_order(*order)(torch.zeros_like(expected))
        sending = dist.isend(in_order(*order[::-1])(expected), 0)
        dist.irecv(tensor, 0).wait()
        sending.wait()
        same(tensor, expected)


@on_ranks(2)
def test_a_factor_is_read_when_the_call_is_made(rank, size):
    tensor, factor = (LAST, flat)[rank](values(rank, *SHAPE)), torch.tensor([2.0])
    with first_on(0):
        work = dist.all_reduce(tensor, dist._make_nccl_premul_sum(factor), async_op=True)
        factor.fill_(100)
    work.wait()
    same(tensor.reshape(SHAPE), 2 * total(size, *SHAPE))
