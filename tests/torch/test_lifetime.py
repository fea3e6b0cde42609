"""A call keeps the memory that it uses, whatever happens to its tensors meanwhile."""

import threading

import eccl
import numpy
import pytest
import torch
import torch.distributed as dist
from checks import LARGE, first_on, same, total, values, when_blocked
from collective_cases import COLLECTIVES, ReleasedMemory, dense, strided
from ranks import on_ranks
from torch.distributed import P2POp

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

RELEASES = {
    "data": lambda tensor: setattr(tensor, "data", torch.empty(1)),
    "set_": lambda tensor: tensor.set_(),
    "resize_": lambda tensor: tensor.resize_(3 * tensor.numel()).fill_(-5),
    "storage resize_": lambda tensor: tensor.untyped_storage().resize_(0),
    "share_memory_": lambda tensor: tensor.share_memory_().fill_(-5),
}
in_each_way = pytest.mark.parametrize("release", RELEASES)


def zero_copy(tensor):
    return eccl.empty(tensor.shape).copy_(tensor)


@in_each_way
@on_ranks(2)
def test_every_collective(rank, size, release):
    for operation in COLLECTIVES:
        for layout in (dense, strided):
            operation(ReleasedMemory(rank, size, (150, 129), layout, RELEASES[release]))


@in_each_way
@on_ranks(2)
def test_messages_whether_started_batched_or_deferred(rank, size, release):
    for layout in (dense, strided, zero_copy):
        count = 1 << 16
        sent = [layout(values(i, count)) for i in range(3)]
        received = [layout(torch.zeros(count)) for _ in range(4)]
        with first_on(0):
            if rank == 0:
                works = [dist.isend(sent[0], 1), dist.irecv(received[0], 1)]
                works += dist.batch_isend_irecv([P2POp(dist.isend, sent[1], 1)])
                works += [dist.irecv(sent[2], 1), dist.isend(sent[2], 1)]
                for tensor in [*sent, received[0]]:
                    RELEASES[release](tensor)
                reallocated = [layout(torch.full((count,), 77.0)) for _ in range(8)]
            else:
                works = [dist.isend(values(i, count), 0) for i in (4, 5)]
                works += [dist.irecv(tensor, 0) for tensor in received[:3]]
        for work in works:
            work.wait()
        if rank == 0:
            assert all(each.eq(77).all() for each in reallocated)
        else:
            same(received[:3], [values(i, count) for i in (0, 1, 5)])


@on_ranks(2)
def test_borrowed_memory_that_is_moved_to_shared_memory(rank, size):
    tensor = torch.from_numpy(numpy.ones(16 * LARGE, numpy.float32))
    with first_on(0):
        work = dist.all_reduce(tensor, async_op=True)
        if rank == 0:
            tensor.share_memory_()
    work.wait()
    assert tensor.eq(1 + rank).all()


@pytest.mark.parametrize("release", ["data", "storage resize_"])
@on_ranks(2)
def test_another_thread_releases_the_tensor_of_a_blocking_call(rank, size, release):
    def release_and_tell(tensor):
        RELEASES[release](tensor)
        dist.send(torch.ones(1), 1)

    for layout in (dense, strided):
        tensor = layout(torch.ones(10 * LARGE))
        if rank == 0:
            when_blocked(threading.Thread(target=release_and_tell, args=(tensor,)).start)
        else:
            dist.recv(torch.empty(1), 0)
        dist.all_reduce(tensor)
        assert rank == 0 or tensor.eq(2).all()


@pytest.mark.parametrize("is_deferred", [False, True])
@on_ranks(2)
def test_sparse_data_that_is_replaced_is_neither_sent_nor_overwritten(rank, size, is_deferred):
    tensor, other = torch.ones(3).to_sparse(), torch.full((3,), 50.0).to_sparse()
    with first_on(0):
        if is_deferred:
            dist.barrier(async_op=True).get_future().then(id)
        works = [dist.all_reduce(tensor, async_op=True) for _ in range(2)]
        if rank == 0:
            tensor.data = other
    works[-1].wait()
    assert tensor.to_dense().eq(4 if rank else 50).all()


@on_ranks(2)
def test_a_deferred_sparse_call_sees_what_an_earlier_callback_did(rank, size):
    tensor = torch.ones(3).to_sparse()
    with first_on(0):
        future = dist.all_reduce(tensor, async_op=True).get_future()
        future.then(lambda _: dist.all_reduce(tensor.add_(torch.ones(3).to_sparse())))
        work = dist.all_reduce(tensor, async_op=True)
    work.wait()
    assert tensor.to_dense().eq(12).all()


@on_ranks(2)
def test_memory_is_given_back_after_the_call(rank, size):
    def resident_megabytes():
        with open("/proc/self/statm") as statm:
            return int(statm.read().split()[1]) >> 8

    works, before = [], resident_megabytes()
    for _ in range(4):
        tensor = torch.ones(12 * LARGE)
        works.append(dist.broadcast(tensor, 0, async_op=True))
        works[-1].wait()
        tensor.untyped_storage().resize_(0)
    assert resident_megabytes() - before < 100


@on_ranks(2)
def test_a_storage_keeps_its_kind(rank, size):
    shared, borrowed = values(rank, 9).share_memory_(), torch.from_numpy(numpy.ones(9))
    ordinary = values(rank, 9)
    tensors = [shared, borrowed, ordinary]
    resizable = [tensor.untyped_storage().resizable() for tensor in tensors]
    with first_on(0):
        works = [dist.all_reduce(tensor, async_op=True) for tensor in tensors]
    for work in works:
        work.wait()
    assert shared.is_shared() and not ordinary.is_shared()
    assert [tensor.untyped_storage().resizable() for tensor in tensors] == resizable
    same(torch._lazy_clone(ordinary).add_(1), total(size, 9) + 1)
    same(ordinary, total(size, 9))
