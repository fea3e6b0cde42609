"""Sends and receives, plain and coalesced."""

import itertools
import threading
import time

import pytest
import torch
import torch.distributed as dist
from checks import LARGE, eventually, fails, same, total, values
from ranks import on_ranks
from torch.distributed import P2POp
from torch.distributed.distributed_c10d import _coalescing_manager

CPU = torch.device("cpu")

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def run_batch(operations):
    (work,) = dist.batch_isend_irecv(operations)
    work.wait()


@pytest.mark.parametrize("count", [3, LARGE])
@on_ranks(2)
def test_tags_match_in_any_order(rank, size, count):
    tags = [0, 7, 2**31 - 1]
    if rank == 0:
        for work in [dist.isend(values(i, count), 1, tag=tag) for i, tag in enumerate(tags)]:
            work.wait()
        return
    for i, tag in reversed(list(enumerate(tags))):
        tensor = torch.empty(count)
        assert dist.recv(tensor, 0, tag=tag) == 0
        same(tensor, values(i, count))


@on_ranks(2)
def test_messages_of_one_tag_keep_their_order(rank, size):
    counts = [LARGE, 1, LARGE, 2, 3] + [1] * 500
    tensors = [values(i * (1 - rank), count) for i, count in enumerate(counts)]
    for work in [(dist.irecv if rank else dist.isend)(tensor, 1 - rank) for tensor in tensors]:
        work.wait()
    assert [tensor[0].item() for tensor in tensors] == [1000 * i for i in range(len(counts))]


@on_ranks(4)
def test_any_source_gives_the_global_rank(rank, size):
    group = dist.new_group([1, 2, 3])
    if rank in (1, 3):
        dist.send(values(rank, 4), 2, group, tag=5)
    elif rank == 2:
        tensors = [torch.empty(4), torch.empty(4)]
        sources = [dist.recv(tensor, None, group, tag=5) for tensor in tensors]
        assert sorted(sources) == [1, 3]
        same(tensors, [values(source, 4) for source in sources])


@on_ranks(2)
def test_a_shorter_message_leaves_the_rest(rank, size):
    if rank == 0:
        dist.send(torch.ones(2), 1)
        return
    tensor = torch.full((3, 2), 9.0)[:, 0]
    dist.recv(tensor, 0)
    assert tensor.tolist() == [1, 1, 9]


@on_ranks(2)
def test_an_isend_does_not_hold_up_a_later_irecv_or_collective(rank, size):
    sending = dist.isend(values(rank, LARGE), 1 - rank)
    dist.barrier()
    tensor = torch.empty(LARGE)
    dist.irecv(tensor, 1 - rank).wait()
    sending.wait()
    same(tensor, values(1 - rank, LARGE))


@on_ranks(3)
def test_no_order_of_listing_deadlocks(rank, size):
    count = 200_000
    peers = [peer for peer in range(size) if peer != rank]
    orders = list(itertools.permutations(range(4)))
    for turn in range(len(orders)):
        received = [torch.empty(count) for _ in peers]
        operations = [P2POp(dist.isend, values(rank + turn, count), peer) for peer in peers]
        operations += [P2POp(dist.irecv, *pair) for pair in zip(received, peers, strict=True)]
        run_batch([operations[i] for i in orders[turn * (1, 5, 7)[rank] % len(orders)]])
        same(received, [values(peer + turn, count) for peer in peers])


@on_ranks(3)
def test_a_batch_keeps_the_order_for_each_peer_including_itself(rank, size):
    plan = [(i, peer) for i in range(20) for peer in reversed(range(size))]
    received = torch.empty(20, size)
    run_batch(
        [P2POp(dist.irecv, received[i, peer], peer) for i, peer in plan]
        + [P2POp(dist.isend, torch.tensor(i + 1000.0 * rank), peer) for i, peer in plan]
    )
    same(received, torch.stack([values(peer, 20) for peer in range(size)], dim=1))


@on_ranks(4)
def test_a_first_batch_needs_nothing_from_the_other_ranks(rank, size, tmp_path):
    if rank in (0, 2):
        eventually(lambda: len(list(tmp_path.iterdir())) == 2)
        return
    tensor = torch.empty(LARGE)
    run_batch(
        [P2POp(dist.isend, values(rank, LARGE), 4 - rank), P2POp(dist.irecv, tensor, 4 - rank)]
    )
    same(tensor, values(4 - rank, LARGE))
    (tmp_path / str(rank)).touch()


@on_ranks(2)
def test_batched_and_plain_operations_match(rank, size):
    tensor = torch.empty(LARGE)
    if rank == 0:
        run_batch([P2POp(dist.irecv, tensor, 1, tag=4), P2POp(dist.isend, values(0, LARGE), 1)])
    else:
        dist.recv(tensor, 0)
        dist.send(values(1, LARGE), 0, tag=4)
    same(tensor, values(1 - rank, LARGE))


@on_ranks(2)
def test_a_batch_is_deferred_until_its_end(rank, size, tmp_path):
    if rank == 0:
        with _coalescing_manager(device=CPU):
            dist.isend(torch.ones(1), 1)
            time.sleep(0.2)
            (tmp_path / "ending").touch()
    else:
        dist.recv(torch.empty(1), 0)
        assert (tmp_path / "ending").exists()


@pytest.mark.parametrize("device", [None, CPU], ids=str)
@pytest.mark.parametrize("is_async", [False, True])
@on_ranks(3)
def test_coalesced_collectives(rank, size, device, is_async):
    def coalesce(function, *arguments):
        with _coalescing_manager(device=device, async_ops=is_async) as manager:
            for argument in zip(*arguments, strict=True):
                function(*argument)
        manager.wait()

    counts = [0, 1, 100_000, *range(2, 40)]
    tensors = [values(rank, count, 2)[:, 0] for count in counts]
    coalesce(dist.all_reduce, tensors)
    same(tensors, [total(size, count, 2)[:, 0] for count in counts])

    wholes = [torch.empty(size * count) for count in counts]
    coalesce(dist.all_gather_into_tensor, wholes, [values(rank, count) for count in counts])
    same(wholes, [torch.cat([values(peer, count) for peer in range(size)]) for count in counts])

    parts = [torch.empty(count) for count in counts]
    coalesce(dist.reduce_scatter_tensor, parts, wholes)
    same(parts, [size * values(rank, count) for count in counts])


@on_ranks(2)
def test_coalesced_small_all_reduces_are_fused(rank, size):
    """The library's report of a mismatch shows the call that it really made."""
    tensors = [torch.ones(3 + rank) for _ in range(100)]
    with (
        fails(r"all_reduce\(count=300, .*all_reduce\(count=400, "),
        _coalescing_manager(device=CPU),
    ):
        for tensor in tensors:
            dist.all_reduce(tensor)


@on_ranks(2)
def test_a_batch_may_be_empty_or_mixed_or_waited_on_early(rank, size):
    with _coalescing_manager(device=CPU):
        pass
    summed, shared, received = values(rank, 5), values(rank, 5), torch.empty(LARGE)
    with _coalescing_manager(device=CPU):
        dist.broadcast(shared, 1)
        same(shared, values(1, 5))
        dist.irecv(received, 1 - rank)
        dist.all_reduce(summed)
        dist.isend(values(rank, LARGE), 1 - rank)
    same([summed, received], [total(size, 5), values(1 - rank, LARGE)])


@on_ranks(2)
def test_a_batch_with_a_bad_call_sends_nothing(rank, size):
    if rank == 0:
        with fails("tag -1 is negative"):
            run_batch(
                [P2POp(dist.isend, torch.zeros(1), 1), P2POp(dist.isend, values(0, 1), 1, tag=-1)]
            )
        dist.send(torch.ones(1), 1)
    else:
        tensor = torch.empty(1)
        dist.recv(tensor, 0)
        assert tensor.item() == 1


@on_ranks(2)
def test_calls_still_work_after_an_exception_in_a_batch(rank, size):
    with pytest.raises(ZeroDivisionError), _coalescing_manager(device=CPU):
        raise ZeroDivisionError
    tensor = values(rank, 3)
    dist.broadcast(tensor, 0)
    same(tensor, values(0, 3))

    with pytest.raises(ZeroDivisionError), _coalescing_manager(device=CPU):
        dropped = dist.irecv(torch.empty(3), 1 - rank)
        raise ZeroDivisionError
    run_batch([P2POp(dist.isend, values(rank, 3), 1 - rank), P2POp(dist.irecv, tensor, 1 - rank)])
    same(tensor, values(1 - rank, 3))
    with fails("never ended"):
        dropped.wait()


@pytest.mark.parametrize("debug", ["OFF", "DETAIL"])
@on_ranks(2)
def test_a_batch_whose_block_raises_sends_nothing(rank, size, debug):
    dist.set_debug_level(getattr(dist.DebugLevel, debug))
    group = dist.new_group()
    if rank == 0:
        with pytest.raises(ZeroDivisionError), _coalescing_manager(group, CPU):
            dist.isend(torch.zeros(1), 1, group)
            raise ZeroDivisionError
    dist.barrier(group)
    tensor = values(rank + 1, 1)
    (dist.recv if rank else dist.send)(tensor, 1 - rank, group)
    same(tensor, values(1, 1))


@pytest.mark.parametrize("device", [None, CPU], ids=str)
@on_ranks(2)
def test_the_calls_that_pytorch_queues_are_dropped_too(rank, size, device):
    def drop_an_all_reduce():
        with pytest.raises(ZeroDivisionError), _coalescing_manager(device=device):
            dist.all_reduce(torch.ones(3))
            raise ZeroDivisionError

    drop_an_all_reduce()
    tensor = values(rank, 3)
    dist.all_reduce(tensor)
    same(tensor, total(size, 3))

    if rank == 0:
        drop_an_all_reduce()
    with fails("invalid usage"):
        dist.all_reduce(tensor)


@pytest.mark.parametrize("debug", ["OFF", "DETAIL"])
@on_ranks(2)
def test_a_block_that_pytorch_fails_to_issue_issues_a_placeholder(rank, size, debug):
    dist.set_debug_level(getattr(dist.DebugLevel, debug))
    group = dist.new_group()
    if rank == 0:
        # Older versions let two kinds of call through, and the mismatch comes at once.
        with pytest.raises(RuntimeError), _coalescing_manager(group):
            dist.all_reduce(torch.ones(3), group=group)
            dist.reduce_scatter_tensor(torch.ones(1), torch.ones(2), group=group)
    # PyTorch's debugging wrapper may be the first to notice, and has its own words for it.
    with pytest.raises(RuntimeError, match="invalid usage" if debug == "OFF" else None):
        dist.all_reduce(torch.ones(3), group=group)


@on_ranks(2)
def test_a_block_that_is_refused_does_not_affect_the_one_around_it(rank, size):
    tensor = values(rank, 3)
    with _coalescing_manager():
        dist.all_reduce(tensor)
        with pytest.raises(ValueError, match="non-empty"), _coalescing_manager():
            pass
    same(tensor, total(size, 3))


@on_ranks(2)
def test_a_new_thread_inherits_no_open_batch(rank, size):
    def leave_a_batch_open():
        dist.group.WORLD._start_coalescing(CPU)
        dist.isend(torch.zeros(1), 1)

    tensor = values(rank + 1, 1)
    if rank == 0:
        for target in (leave_a_batch_open, lambda: dist.send(tensor, 1)):
            thread = threading.Thread(target=target)
            thread.start()
            thread.join()
            time.sleep(0.05)  # lets the system reuse the thread's id
    else:
        dist.recv(tensor, 0)
    same(tensor, values(1, 1))


BATCH_FAILURES = {
    "rejected by the backend": lambda: dist.isend(torch.ones(1), 0, tag=-1),
    "rejected by the library": lambda: dist.broadcast(torch.ones(1), group_src=2, async_op=True),
    "a premultiplied sum of bools": lambda: dist.reduce(
        torch.ones(1).bool(), 0, dist._make_nccl_premul_sum(1.0), async_op=True
    ),
    "never ended": lambda: 1 / 0,
}


def drop_a_broadcast(tensor, failure):
    with (
        pytest.raises((dist.DistBackendError, ZeroDivisionError)),
        _coalescing_manager(device=CPU),
    ):
        dist.broadcast(tensor, 0, async_op=True)
        BATCH_FAILURES[failure]()


@pytest.mark.parametrize("failure", BATCH_FAILURES)
@on_ranks(2)
def test_a_dropped_batch_keeps_the_collective_order(rank, size, failure):
    tensor = values(rank, 3)
    drop_a_broadcast(tensor, failure)
    dist.barrier()  # every rank dropped it, so the group is usable

    if rank == 0:
        drop_a_broadcast(tensor, failure)
        with fails("invalid usage"):
            dist.broadcast(torch.full((3,), -1.0), 0)
            dist.barrier()  # a root may finish its broadcast before it learns of the mismatch
    else:
        with fails("invalid usage"), _coalescing_manager(device=CPU):
            dist.broadcast(tensor, 0, async_op=True)
    same(tensor, values(rank, 3))
