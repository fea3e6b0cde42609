"""A bad argument, or a rank that disagrees, stalls or dies, gives a DistBackendError."""

import os
import signal
import time
from datetime import timedelta

import eccl
import pytest
import torch
import torch.distributed as dist
from checks import LARGE, cpu_backend, eventually, fails, same, total, values
from ranks import on_ranks
from torch import ones
from torch.distributed import ReduceOp

SHORT = timedelta(seconds=0.2)

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
on_each_transport = pytest.mark.usefixtures("each_transport")


BAD_CALLS = {
    "float32 has no op": lambda: dist.all_reduce(ones(2), ReduceOp.BAND),
    "root 2 is not one of the 2 ranks": lambda: dist.broadcast(ones(2), group_src=2),
    "peer 5 is not one of the 2 ranks": lambda: dist.isend(ones(2), group_dst=5),
    "tag -1 is negative": lambda: dist.irecv(ones(2), tag=-1),
    "list has 3 tensors, and the group has 2": lambda: dist.all_gather([ones(2)] * 3, ones(2)),
    r"shape \[5\] must hold 2 x 2": lambda: dist.all_gather_into_tensor(ones(5), ones(2)),
    r"shape \[3\] must hold 2 x 2": lambda: dist.reduce_scatter_tensor(ones(2), ones(3)),
    "differ in dtype": lambda: dist.all_gather_into_tensor(ones(4).int(), ones(2)),
    "3 rows cannot be split equally": lambda: dist.all_to_all_single(ones(3), ones(3)),
    r"\[3, -1\] do not divide 2 rows": lambda: dist.all_to_all_single(ones(2), ones(2), [3, -1]),
    "0.5, is not a value of Int": lambda: dist.all_reduce(
        ones(2).int(), dist._make_nccl_premul_sum(0.5)
    ),
    "expected a list with one element, and got 2": lambda: dist.group.WORLD.allreduce(
        [ones(2), ones(2)]
    ),
    "on the meta device has no data": lambda: cpu_backend().allreduce(ones(2, device="meta")),
    "layout Sparse is not supported": lambda: cpu_backend().broadcast(ones(2).to_sparse(), 0),
    "could not store a result": lambda: dist.all_reduce(ones(1).expand(3)),
}


@on_ranks(2)
def test_a_bad_argument_is_named_and_leaves_the_group_usable(rank, size):
    for pattern, bad_call in BAD_CALLS.items():
        with fails(pattern):
            bad_call()
        tensor = values(rank, 3)
        dist.all_reduce(tensor)
        same(tensor, total(size, 3))


@on_ranks(2)
def test_a_bad_argument_on_one_rank_does_not_pair_its_next_call_with_the_last(rank, size):
    if rank == 0:
        with fails("must hold"):
            dist.all_gather_into_tensor(ones(5), ones(2))
    with fails("rank 1 called all_gather"):
        dist.all_gather_into_tensor(ones(4), ones(2))


@on_ranks(2)
def test_a_premultiplied_sum_of_bools_keeps_the_collective_order(rank, size):
    if rank == 0:
        with fails("Bool do not support PREMUL_SUM"):
            dist.all_reduce(ones(2).bool(), dist._make_nccl_premul_sum(1.0))
    with fails("rank 1 called all_reduce"):
        dist.all_reduce(ones(2).bool())


MISMATCHES = {
    "count=409600.*count=409598": lambda rank, **how: dist.all_reduce(
        ones(409600 - 2 * rank), **how
    ),
    "count=1,.*count=8000000": lambda rank, **how: dist.all_reduce(
        torch.empty(8000000**rank), **how
    ),
    "count=0.*count=1": lambda rank, **how: dist.all_reduce(ones(rank), **how),
    "all_to_all": lambda rank, **how: dist.all_to_all_single(
        ones(3), ones(3), [1, 2], [1, 2], **how
    ),
    "float32.*int32": lambda rank, **how: dist.all_reduce(
        ones(4).int() if rank else ones(4), **how
    ),
    "sum.*max": lambda rank, **how: dist.all_reduce(
        ones(4), ReduceOp.MAX if rank else ReduceOp.SUM, **how
    ),
    "all_reduce.*barrier": lambda rank, **how: (
        dist.barrier(**how) if rank else dist.all_reduce(ones(4), **how)
    ),
}


@on_each_transport
@pytest.mark.parametrize("pattern", MISMATCHES)
@on_ranks(2)
def test_ranks_that_disagree_see_both_calls(rank, size, pattern):
    call = MISMATCHES[pattern]
    with fails(pattern):
        call(rank, group=dist.new_group())
    with fails(pattern):
        call(rank, group=dist.new_group(), async_op=True).wait()
    with fails(pattern):
        call(rank, async_op=True).get_future().wait()
    with fails(pattern):
        dist.barrier()


@on_each_transport
@pytest.mark.parametrize("roots", [(0, 1), (1, 0)])
@on_ranks(2)
def test_ranks_that_disagree_on_the_root_keep_their_data(rank, size, roots):
    tensor = values(rank, 3)
    with fails("root=[01].*root=[01]"):
        dist.broadcast(tensor, roots[rank])
        dist.barrier()  # a root may finish its broadcast before it learns of the mismatch
    same(tensor, values(rank, 3))


@on_each_transport
@on_ranks(2)
def test_a_message_that_is_too_long_writes_nothing_beyond_the_tensor(rank, size):
    memory = torch.zeros(LARGE)
    with fails("invalid usage"):
        dist.recv(memory[:10], 0) if rank else dist.send(ones(LARGE), 1)
    assert not memory[10:].any()


@on_each_transport
@pytest.mark.parametrize("how", ["blocking", "wait", "future", "receive"])
@on_ranks(3, timeout=600, limit=20, killed=[1])
def test_a_dead_rank_is_named(rank, size, how):
    dist.barrier()
    if rank == 1:
        time.sleep(0.1)
        os.kill(os.getpid(), signal.SIGKILL)
    with fails(r"remote error .*rank 1 \(pid"):
        if how == "receive":
            dist.recv(ones(1), 1)
        elif work := dist.all_reduce(ones(LARGE), async_op=how != "blocking"):
            (work.get_future() if how == "future" else work).wait()
    if how != "receive":
        return
    with fails(r"rank 1 \(pid"):
        dist.recv(ones(1), tag=1)
    tensor = values(rank, 3)
    (dist.recv if rank else dist.send)(tensor, 2 - rank)
    same(tensor, values(0, 3))


@on_each_transport
@on_ranks(3, timeout=600, limit=20)
def test_a_rank_that_leaves_fails_only_the_calls_that_need_it(rank, size):
    tensor = values(rank, LARGE)
    dist.all_reduce(tensor)
    same(tensor, total(size, LARGE))
    if rank == 2:
        return
    with fails("rank 2 .*has left"):
        dist.recv(tensor, 2)
    (dist.recv if rank else dist.send)(tensor, 1 - rank)
    with fails("rank 2 .*has left"):
        dist.barrier()


@on_each_transport
@pytest.mark.parametrize("empty", [torch.empty, eccl.empty], ids=["ordinary", "shared"])
@on_ranks(3)
def test_a_stopped_rank_that_wakes_writes_nothing(rank, size, empty):
    group, pids = dist.new_group(timeout=timedelta(seconds=1.5)), [None] * size
    tensor = empty(LARGE).fill_(1)
    dist.all_reduce(tensor, group=group)
    dist.all_gather_object(pids, os.getpid())
    if rank == 2:
        os.kill(os.getpid(), signal.SIGSTOP)
    with fails(rf"timeout in .* waiting for rank 2 \(pid {pids[2]} "):
        dist.all_reduce(tensor, group=group)
    tensor.fill_(-1)
    if rank < 2:
        (dist.recv if rank else dist.send)(ones(1), 1 - rank)
    if rank == 1:
        os.kill(pids[2], signal.SIGCONT)
    dist.barrier()
    assert tensor.eq(-1).all()


def barrier_with_own_timeout(group):
    options = dist.BarrierOptions()
    options.timeout = SHORT
    return group.barrier(options)


@pytest.mark.parametrize("how", ["collective", "receive", "own", "own, polled"])
@on_ranks(2)
def test_a_stalled_rank_is_named(rank, size, how):
    is_own = how.startswith("own")
    group = dist.new_group(timeout=timedelta(seconds=600 if is_own else 1))
    if rank == 0:
        with fails(r"ECCL timeout in .* waiting for rank 1 \(pid"):
            if how == "collective":
                dist.barrier(group)
            work = barrier_with_own_timeout(group) if is_own else dist.irecv(ones(1), 1, group)
            if how == "own, polled":
                eventually(work.is_completed)
            work.wait()
    dist.barrier()
    if how == "receive":
        dist.barrier(group)  # only the pair has failed


@on_ranks(1)
def test_a_calls_own_timeout_ends_with_it(rank, size):
    barrier_with_own_timeout(dist.group.WORLD).wait()
    work = dist.irecv(ones(1))
    time.sleep(2 * SHORT.total_seconds())
    assert not work.is_completed()


@on_ranks(2)
def test_a_calls_own_timeout_does_not_affect_the_calls_around_it(rank, size):
    """Rank 1 is late for the first and the last call, by more than the middle call's timeout."""
    options = dist.BarrierOptions()
    options.timeout = timedelta(seconds=1)
    if rank == 1:
        time.sleep(1.6)
    works = [dist.barrier(async_op=True), dist.group.WORLD.barrier(options)]
    if rank == 1:
        time.sleep(1.6)
    dist.barrier()
    for work in works:
        work.wait()


@on_ranks(2, timeout=600, limit=20)
def test_a_calls_own_timeout_holds_while_its_group_is_destroyed(rank, size):
    group = dist.new_group(timeout=timedelta(seconds=600))
    if rank == 1:
        time.sleep(0.3)
    dist.barrier(group, async_op=True)
    if rank == 0:
        options = dist.BarrierOptions()
        options.timeout = SHORT
        work = group.barrier(options)
        dist.destroy_process_group(group)
        with fails("rank 1"):
            work.wait()
    dist.barrier()


@on_ranks(1)
def test_a_rejected_call_leaves_no_timeout_behind(rank, size):
    options = dist.BroadcastOptions()
    options.timeout, options.rootRank = SHORT, 1
    with fails("root 1 is not one"):
        dist.group.WORLD.broadcast([ones(1)], options)
    dist.barrier()
    work = dist.irecv(ones(1))
    time.sleep(2 * SHORT.total_seconds())
    assert not work.is_completed()


if hasattr(dist.ProcessGroup, "set_timeout"):

    @on_ranks(2, timeout=600, limit=20)
    def test_the_timeout_can_be_changed(rank, size):
        if rank == 0:
            dist.group.WORLD.set_timeout(SHORT)
        with fails("timed out after .* waiting for rank 1 .*reported by rank 0"):
            dist.recv(ones(1), 1 - rank)


def monitored_barrier(timeout, **options):
    if torch.__version__ < "2.14":  # dist.monitored_barrier refuses every backend but Gloo
        dist.group.WORLD.monitored_barrier(timeout, **options)
    else:
        dist.monitored_barrier(timeout=timeout, **options)


@pytest.mark.parametrize("names_all", [False, True])
@on_ranks(4)
def test_monitored_barrier_names_late_ranks_and_recovers(rank, size, names_all):
    monitored_barrier(timedelta(seconds=10))
    if rank >= 2:
        dist.barrier()
    late = "Ranks 2, 3" if names_all else "Rank 2"
    with fails(f"Rank {rank} successfully reached" if rank else f"{late} failed to pass"):
        monitored_barrier(timedelta(seconds=1), wait_all_ranks=names_all)
    if rank < 2:
        dist.barrier()
    monitored_barrier(timedelta(seconds=10))


@on_ranks(2)
def test_monitored_barrier_without_rank_0(rank, size):
    if rank == 1:
        with fails("from rank 0: no answer came in time"):
            monitored_barrier(SHORT)
    dist.barrier()


@on_ranks(2)
def test_monitored_barrier_without_time_leaves_the_ranks_matched(rank, size):
    with fails(f"Rank {rank} timed out in monitoredBarrier after 0 ms"):
        dist.group.WORLD.monitored_barrier(timedelta(0))
    if rank == 0:
        with fails("Rank 1 failed to pass"):
            monitored_barrier(SHORT)
    dist.barrier()
