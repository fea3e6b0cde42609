"""Collectives, blocking and not, on tensors of every shape and layout."""

import os
import time

import pytest
import torch
import torch.distributed as dist
from checks import same, total, values
from collective_cases import OPERATIONS, Case, dense, misaligned, strided, transposed
from ranks import on_ranks, run_ranks

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize(("size", "transport"), [(1, "shm"), (2, "shm"), (3, "shm"), (3, "tcp")])
def test_every_shape_and_layout(operation, size, transport, monkeypatch):
    def check(rank, size):
        for is_async in (False, True):
            for shape in [(), (0,), (0, 3), (7,), (3, 5)]:
                for layout in (dense, strided, transposed, misaligned):
                    operation(Case(rank, size, shape, layout, is_async))
            operation(Case(rank, size, (301, 257), dense, is_async))

    monkeypatch.setenv("ECCL_TRANSPORT", transport)
    run_ranks(check, size)


@on_ranks(3)
def test_uneven_lists(rank, size):
    outputs = [torch.empty(peer, 2) for peer in range(size)]
    dist.all_gather(outputs, values(rank, rank, 2))
    same(outputs, [values(peer, peer, 2) for peer in range(size)])

    output = torch.empty(rank, 2)
    dist.reduce_scatter(output, [values(rank, peer, 2) for peer in range(size)])
    same(output, total(size, rank, 2))

    outputs = [torch.empty(peer * rank + peer) for peer in range(size)]
    dist.all_to_all(outputs, [values(rank, rank * peer + rank) for peer in range(size)])
    same(outputs, [values(peer, peer * rank + peer) for peer in range(size)])


@on_ranks(3)
def test_all_to_all_single_with_splits(rank, size):
    rows = [[0, 2, 1], [3, 0, 0], [1, 1, 4]]
    received = [rows[peer][rank] for peer in range(size)]
    output = torch.empty(sum(received), 2)
    dist.all_to_all_single(output, values(rank, sum(rows[rank]), 2), received, rows[rank])
    pieces = [values(peer, sum(rows[peer]), 2).split(rows[peer])[rank] for peer in range(size)]
    same(output, torch.cat(pieces))


@on_ranks(2)
def test_one_rank_spells_out_equal_splits(rank, size):
    output = torch.empty(2)
    splits = [1, 1] if rank == 0 else None
    dist.all_to_all_single(output, values(rank, 2), splits, splits)
    same(output, torch.tensor([0.0, 1000.0]) + rank)


@pytest.mark.parametrize("place", ["own block", "first block", "across blocks"])
@on_ranks(3)
def test_the_small_tensor_lies_within_the_large_one(rank, size, place):
    count = 50_000
    start = {"own block": rank * count, "first block": 0, "across blocks": count // 2}[place]
    gathered = torch.cat([values(peer, count) for peer in range(size)])
    summed = total(size, size * count).chunk(size)[rank]
    for as_list in (False, True):
        whole = torch.zeros(size * count)
        part = whole[start : start + count].copy_(values(rank, count))
        if as_list:
            dist.all_gather(list(whole.chunk(size)), part)
        else:
            dist.all_gather_into_tensor(whole, part)
        same(whole, gathered)

        whole.copy_(values(rank, size * count))
        if as_list:
            dist.reduce_scatter(part, list(whole.chunk(size)))
        else:
            dist.reduce_scatter_tensor(part, whole)
        same(part, summed)


@on_ranks(3)
def test_all_to_all_in_place(rank, size):
    expected = torch.stack([values(peer, size, 50_000)[rank] for peer in range(size)])
    tensor = values(rank, size, 50_000)
    dist.all_to_all_single(tensor, tensor)
    same(tensor, expected)
    dist.all_to_all(list(tensor), list(tensor))
    same(tensor, values(rank, size, 50_000))


@on_ranks(2)
def test_strided_results_leave_the_gaps_alone(rank, size):
    whole = values(rank, 4, 2)
    dist.all_reduce(whole[:, 0])
    same(whole[:, 0], total(size, 4, 2)[:, 0])
    same(whole[:, 1], values(rank, 4, 2)[:, 1])


@on_ranks(2)
def test_ranks_may_differ_in_memory_format(rank, size):
    tensor = values(rank, 2, 3, 4, 5)
    if rank == 1:
        tensor = tensor.contiguous(memory_format=torch.channels_last)
    dist.all_reduce(tensor)
    same(tensor, total(size, 2, 3, 4, 5))


@on_ranks(2)
def test_strided_parameters_and_inference_tensors(rank, size):
    with torch.inference_mode():
        inferred = strided(values(rank, 3))
    for tensor in (torch.nn.Parameter(strided(values(rank, 3))), inferred):
        dist.all_reduce(tensor, async_op=True).wait()
        same(tensor.detach(), total(size, 3))


@on_ranks(3)
def test_objects(rank, size):
    everyone = [{"rank": peer, "text": "x" * 1000 * peer} for peer in range(size)]
    got = [None] * size
    dist.all_gather_object(got, everyone[rank])
    assert got == everyone

    got = [None] * size if rank == 1 else None
    dist.gather_object(everyone[rank], got, dst=1)
    assert got == (everyone if rank == 1 else None)

    got = list(everyone) if rank == 2 else [None] * size
    dist.broadcast_object_list(got, src=2)
    assert got == everyone

    got = [None]
    dist.scatter_object_list(got, everyone if rank == 0 else None, src=0)
    assert got == [everyone[rank]]

    if rank == 2:
        dist.send_object_list(everyone, dst=0)
    elif rank == 0:
        got = [None] * size
        assert dist.recv_object_list(got, src=2) == 2
        assert got == everyone


@pytest.mark.parametrize("is_async", [False, True])
@on_ranks(3)
def test_barrier_blocks_every_rank_until_the_last_arrives(rank, size, is_async, tmp_path):
    time.sleep(0.1 * rank)
    (tmp_path / str(rank)).touch()
    Case(rank, size, (), dense, is_async).call(dist.barrier)
    assert len(list(tmp_path.iterdir())) == size


@on_ranks(3)
def test_gather_and_scatter_between_hosts(rank, size):
    """Short and long blocks take different calls of the library."""
    os.environ["ECCL_HOSTID"] = str(rank)
    group = dist.new_group()
    for count in (0, 5, 4096, 4097):
        blocks = [torch.zeros(count, 2)[:, 0], *torch.zeros(2, count)] if rank == 1 else None
        dist.gather(values(rank, count), blocks, 1, group)
        assert rank != 1 or all(map(torch.equal, blocks, (values(i, count) for i in range(size))))
        block = torch.empty(count)
        dist.scatter(block, blocks and blocks[::-1], 1, group)
        same(block, values(size - 1 - rank, count))
