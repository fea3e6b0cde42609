"""When results are in the caller's tensors, and in which order calls on one tensor act."""

import itertools
import random
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from checks import LARGE, eventually, fails, first_on, same, total, values
from collective_cases import COLLECTIVES, NeverWaited, PendingTensors, dense, strided, transposed
from ranks import on_ranks
from torch.distributed import P2POp
from torch.distributed.distributed_c10d import _coalescing_manager

CPU = torch.device("cpu")

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
in_each_layout = pytest.mark.parametrize("layout", [dense, strided])


def channels_last(tensor):
    return tensor.contiguous(memory_format=torch.channels_last)


def sparse(tensor):
    return tensor.to_sparse()


@on_ranks(3)
def test_a_barrier_completes_every_collective(rank, size):
    for operation, layout in itertools.product(COLLECTIVES, [dense, strided, transposed]):
        operation(NeverWaited(rank, size, (3, 5), layout, True))


@pytest.mark.parametrize("later", ["barrier", "monitored barrier", "collective", "destroy"])
@on_ranks(2)
def test_nothing_is_written_after_a_later_call(rank, size, later):
    group, shape = dist.new_group(), (4, 64, 32, 32)
    tensors = [layout(values(rank, *shape)) for layout in (sparse, channels_last, strided)]
    with first_on(0):
        works = [dist.all_reduce(tensor, group=group, async_op=True) for tensor in tensors]
    {
        "barrier": lambda: dist.barrier(group),
        "monitored barrier": lambda: group.monitored_barrier(timedelta(seconds=20)),
        "collective": lambda: dist.all_reduce(torch.ones(1), group=group),
        "destroy": lambda: dist.destroy_process_group(group),
    }[later]()
    for tensor in reversed(tensors):
        same(tensor.to_dense(), total(size, *shape))
        tensor.zero_()
    assert all(work.is_completed() for work in works)
    works[0].wait()
    del works
    assert not any(tensor.to_dense().any() for tensor in tensors)


@on_ranks(2)
def test_a_barrier_completes_futures_and_batches_with_messages(rank, size):
    for _ in range(50):
        summed, received = strided(values(rank, 3)), strided(torch.zeros(3))
        with first_on(0):
            future = dist.all_reduce(torch.ones(1), async_op=True).get_future()
            with _coalescing_manager(device=CPU, async_ops=True):
                dist.isend(values(rank, 3), 1 - rank)
                dist.irecv(received, 1 - rank)
                dist.all_reduce(summed)
        dist.barrier()
        assert future.done()
        same([summed, received], [total(size, 3), values(1 - rank, 3)])


@on_ranks(2)
def test_a_receive_is_stored_although_nobody_touches_its_work(rank, size):
    with torch.inference_mode():
        tensors = [strided(torch.full((5,), -1.0)), values(rank, 3).to_sparse()]
        with first_on(0):
            works = [dist.irecv(tensors[0], 1 - rank), dist.all_reduce(tensors[1], async_op=True)]
        dist.send(values(rank, 3), 1 - rank)
        expected = [*values(1 - rank, 3).tolist(), -1, -1]
        eventually(lambda: tensors[0].tolist() == expected)
        works[1].wait()
        same(tensors[1].to_dense(), total(size, 3))


# ---- Calls on one tensor ----


@in_each_layout
@on_ranks(2)
def test_every_collective_follows_the_receives_into_its_tensors(rank, size, layout):
    for operation in COLLECTIVES:
        operation(PendingTensors(rank, size, (3, 5), layout))


@pytest.mark.parametrize("layout", [dense, strided, sparse])
@on_ranks(2)
def test_collectives_of_any_group_act_on_a_tensor_in_order(rank, size, layout):
    tensor, other = layout(values(rank, 300)), dist.new_group()
    with first_on(0):
        works = [dist.all_reduce(tensor, group=g, async_op=True) for g in (None, None, other, None)]
    works[-1].wait()
    same(tensor.to_dense(), 8 * total(size, 300))


@in_each_layout
@pytest.mark.parametrize("count", [3, LARGE])
@on_ranks(2)
def test_messages_and_collectives_act_on_a_tensor_in_order(rank, size, layout, count):
    tensor, peer = layout(values(rank, count)), 1 - rank
    forwarded, plain = torch.empty(count), torch.empty(1)
    with first_on(0):
        dist.isend(tensor, peer)
        dist.irecv(tensor, peer)
        dist.broadcast(tensor, 0, async_op=True)
        dist.all_reduce(tensor, async_op=True)
        works = [dist.isend(tensor, peer), dist.isend(torch.ones(1), peer)]
        works += [dist.irecv(forwarded, peer), dist.irecv(plain, peer)]
    for work in works:
        work.wait()
    same([tensor, forwarded, plain], [2 * values(1, count), 2 * values(1, count), torch.ones(1)])


@on_ranks(2)
def test_a_collective_does_not_wait_for_a_send_to_start(rank, size):
    """Rank 1 receives only after the all-reduce, and gets the values from before it."""
    tensor, received = values(rank, LARGE), torch.empty(LARGE)
    if rank == 0:
        dist.isend(tensor, 1)
    dist.all_reduce(tensor)
    if rank == 1:
        dist.recv(received, 0)
        same(received, values(0, LARGE))
    same(tensor, total(size, LARGE))


@on_ranks(2)
def test_other_collectives_do_not_wait_for_that_send(rank, size):
    tensor, other = values(rank, LARGE), strided(values(rank, 3))
    sending = dist.isend(tensor, 1) if rank == 0 else None
    work = dist.all_reduce(tensor, async_op=True)
    for _ in range(2):
        dist.all_reduce(other)
    sending.wait() if sending else dist.recv(torch.empty(LARGE), 0)
    dist.barrier()
    assert work.is_completed()
    same([tensor, other], [total(size, LARGE), 2 * total(size, 3)])


@on_ranks(2)
def test_a_swap_behind_a_deferred_call(rank, size):
    tensor, blocking_group = values(rank, LARGE), dist.new_group()
    dist.irecv(torch.empty(1), rank, blocking_group).get_future().then(id)
    dist.broadcast(tensor[:1], 0, async_op=True)
    works = [dist.isend(tensor, 1 - rank), dist.irecv(tensor, 1 - rank)]
    dist.isend(torch.ones(1), rank, blocking_group)
    for work in works:
        work.wait()
    same(tensor[1:], values(1 - rank, LARGE)[1:])


@on_ranks(1)
def test_a_send_is_deferred_exactly_when_its_elements_are_being_received(rank, size):
    def view(base, choose):
        cuts = [sorted(choose.sample(range(length + 1), 2)) for length in base.shape]
        part = base[tuple(slice(*cut, choose.randint(1, 3)) for cut in cuts)]
        return part.permute(choose.sample(range(3), 3))

    indices, outcomes = torch.arange(4 * 5 * 6).view(4, 5, 6), set()
    for seed in range(300):
        memory = torch.zeros(4, 5, 6, dtype=torch.int16)
        into, out_of = (view(memory, random.Random(seed + i / 2)) for i in range(2))
        written, read = (view(indices, random.Random(seed + i / 2)) for i in range(2))
        shared, copy = (
            torch.isin(read.contiguous(), written.contiguous()),
            torch.empty(read.shape).short(),
        )
        works = [dist.irecv(into, 0, tag=1), dist.isend(out_of, 0), dist.irecv(copy, 0)]
        if not shared.any():
            works[2].wait()
        dist.isend(torch.ones_like(into), 0, tag=1)
        for work in works:
            work.wait()
        same(copy, shared.short())
        outcomes.add(bool(shared.any()))
    assert outcomes == {False, True}


@on_ranks(3)
def test_a_call_fails_if_its_input_was_never_received(rank, size):
    aborted, tensor = dist.new_group([0, 1]), torch.zeros(3)
    if rank == 0:
        dist.irecv(tensor, 1, aborted)
        forwarding = dist.isend(tensor, 2)
        aborted.abort()
        with fails("revoked"):
            forwarding.wait()
    elif rank == 2:
        with fails("rank 0 revoked"):
            dist.recv(tensor, 0)
    dist.barrier()


@in_each_layout
@on_ranks(2)
def test_the_calls_of_a_batch_read_what_was_there_before_it(rank, size, layout):
    for calls in itertools.permutations([dist.isend, dist.irecv]):
        tensor = layout(values(rank, LARGE))
        (work,) = dist.batch_isend_irecv([P2POp(call, tensor, 1 - rank) for call in calls])
        work.wait()
        same(tensor, values(1 - rank, LARGE))
    for count in (3, LARGE):
        tensor = layout(values(rank, count))
        dist.all_reduce_coalesced([tensor, tensor[1:], tensor])
        same(tensor, total(size, count))


@on_ranks(3)
def test_the_last_receive_of_a_batch_into_one_tensor_remains(rank, size):
    tensor = strided(values(rank, 3))
    calls = [P2POp(dist.irecv, tensor, peer) for peer in (2, 1)]
    (work,) = dist.batch_isend_irecv([P2POp(dist.isend, tensor, 0)] if rank else calls)
    work.wait()
    same(tensor, values(rank or 1, 3))


@on_ranks(2)
def test_functional_collectives_in_place_act_in_order(rank, size):
    tensor, group = values(rank, LARGE), dist.new_group()
    with first_on(0):
        for each in (dist.group.WORLD, group):
            torch.ops._c10d_functional.all_reduce_(tensor, "sum", each.group_name)
    same(functional.wait_tensor(tensor), 2 * total(size, LARGE))


@on_ranks(3)
def test_random_calls_on_crossing_rows_and_columns_act_in_order(rank, size):
    """Each rank also applies the calls one by one to a model of every rank's matrix."""

    def line(matrix, index):
        return matrix[index % 3] if index % 6 < 3 else matrix[:, index % 3]

    def all_reduce(source, _target, group):
        for model in models:
            line(model, source).copy_(sum(before))
        return [dist.all_reduce(line(own, source), group=group, async_op=True)]

    def all_gather(source, target, group):
        for model, peer in itertools.product(models, range(size)):
            line(model, target + peer).copy_(before[peer])
        outputs = [line(own, target + peer) for peer in range(size)]
        return [dist.all_gather(outputs, line(own, source), group, async_op=True)]

    def shift(source, target, group):
        for peer, model in enumerate(models):
            line(model, target).copy_(before[peer - 1])
        return [
            dist.isend(line(own, source), (rank + 1) % size, group),
            dist.irecv(line(own, target), (rank - 1) % size, group),
        ]

    groups, choose = [None, dist.new_group()], random.Random(0)
    for _ in range(40):
        models = [values(peer, 4, 4).long() for peer in range(size)]
        own, works = models[rank].clone(), []
        for call in choose.choices([all_reduce, all_gather, shift], k=20):
            source, target = choose.choices(range(6), k=2)
            before = [line(model, source).clone() for model in models]
            works += call(source, target, choose.choice(groups))
        for work in reversed(works):
            work.wait()
        same(own, models[rank])


# ---- Output lists and sparse tensors ----


@in_each_layout
@on_ranks(3)
def test_an_output_list_may_repeat_a_tensor_and_gets_the_last_rank(rank, size, layout):
    calls = [
        lambda outputs, own: dist.all_gather(outputs, own),
        lambda outputs, own: dist.all_to_all(outputs, [own] * size),
        lambda outputs, own: dist.all_gather_coalesced([[each] for each in outputs], [own]),
        lambda outputs, own: [dist.gather(own, outputs * (rank == to), to) for to in range(size)],
    ]
    for call, count in itertools.product(calls, [4, 100_000]):
        sink, kept = layout(torch.zeros(count)), layout(torch.zeros(count))
        call([sink] * size, values(rank, count))
        same(sink, values(2, count))
        call([sink, kept, sink], values(rank + 1, count))
        same([kept, sink], [values(2, count), values(3, count)])

    own = layout(values(rank, 4))
    dist.all_gather([own] * size, own)
    same(own, values(2, 4))
    row = layout(torch.zeros(8))
    dist.all_gather([row[2 * peer : 2 * peer + 4] for peer in range(size)], values(rank, 4))
    same(row, torch.cat([values(0, 2), values(1, 2), values(2, 4)]))


@on_ranks(3)
def test_a_sparse_all_reduce_returns_at_once_and_keeps_its_position(rank, size):
    tensors = [values(rank, 4, 2).to_sparse(1), values(rank, 5), values(rank, 6).to_sparse()]
    with first_on(1):
        works = [dist.all_reduce(tensor, async_op=True) for tensor in tensors]
        assert rank != 1 or not any(work.is_completed() for work in works)
    results = [work.get_future().wait()[0].to_dense() for work in works]
    same(results, [total(size, *tensor.shape) for tensor in tensors])
