"""Recovery after a rank has failed."""

import contextlib
import os
import signal
import time
from datetime import timedelta
from pathlib import Path

import eccl
import pytest
import torch
import torch.distributed as dist
from checks import LARGE, cpu_backend, eventually, fails, same, values
from documentation import run_example
from ranks import on_ranks, run_ranks
from torch.nn.parallel import DistributedDataParallel

pytestmark = pytest.mark.usefixtures("each_transport")


def check_sum(rank, members, group=None):
    tensor = values(rank, LARGE)
    dist.all_reduce(tensor, group=group)
    same(tensor, sum(values(member, LARGE) for member in members))


def stop(pid):
    """The signal takes effect later than kill() returns, and until then the process answers."""
    os.kill(pid, signal.SIGSTOP)
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # it has just ended
            eventually(lambda status=thread / "status": "State:\tT" in status.read_text())


def kill_and_detect(rank, victim, group=None):
    """Kills `victim`. The other ranks return once they have detected its death."""
    if rank == victim:
        time.sleep(0.1)
        os.kill(os.getpid(), signal.SIGKILL)
    with fails("remote error"):
        dist.all_reduce(torch.ones(LARGE), group=group)


@on_ranks(3, timeout=600, limit=20, killed=[1])
def test_abort_and_start_again(rank, size, tmp_path):
    assert eccl.failed_ranks() == []
    dist.barrier()
    kill_and_detect(rank, 1)
    assert eccl.failed_ranks() == [1]
    dist.distributed_c10d._abort_process_group()
    store = dist.FileStore(str(tmp_path / "store"), 2)
    dist.init_process_group("eccl", store=store, rank=rank // 2, world_size=2)
    check_sum(rank, [0, 2])


@on_ranks(3, timeout=600, limit=20, killed=[2])
def test_a_group_without_the_dead_rank_goes_on(rank, size):
    group = dist.new_group([0, 1])
    kill_and_detect(rank, 2)
    check_sum(rank, [0, 1], group)
    assert eccl.failed_ranks(group) == []


@on_ranks(1, backend="gloo")
def test_failed_ranks_of_another_backend(rank, size):
    with fails("has no ECCL backend"):
        eccl.failed_ranks()


@on_ranks(3, timeout=600, limit=20, killed=[1])
def test_the_documented_example(rank, size, tmp_path):
    gradients = []

    def train(model):
        for step in range(4):
            if (rank, step) == (1, 2):
                eventually(lambda: len(list(tmp_path.glob("finished-*-1"))) == size)
                os.kill(os.getpid(), signal.SIGKILL)
            model.zero_grad()
            model(torch.tensor([6.0 * rank**2])).backward()
            gradients.append(model.module.weight.grad.item())
            (tmp_path / f"finished-{rank}-{step}").touch()

    model = DistributedDataParallel(torch.nn.Linear(1, 1))
    run_example("Errors and recovery", eccl=eccl, model=model, train=train)
    assert gradients == [10] * 2 + [12] * 4


@on_ranks(4, timeout=600, limit=20, killed=[0, 2])
def test_the_world_shrinks_twice_and_takes_its_other_groups_with_it(rank, size):
    members = [0, 1, 2, 3]
    for victim in (0, 2):
        dist.barrier(dist.new_group(), async_op=True) if rank == 1 else dist.new_group()
        kill_and_detect(rank, victim)
        assert eccl.failed_ranks() == [members.index(victim)]
        assert eccl.shrink_group(eccl.failed_ranks()) is dist.group.WORLD
        members.remove(victim)
        assert (dist.get_rank(), dist.get_world_size()) == (members.index(rank), len(members))
        check_sum(rank, members)
    check_sum(rank, members, dist.new_group())
    tensor = values(rank, 3)
    dist.broadcast(tensor, 1)
    same(tensor, values(3, 3))


@on_ranks(4, timeout=600, limit=20, killed=[2])
def test_a_subgroup_shrinks_by_its_own_ranks(rank, size):
    group, untouched = dist.new_group([1, 2, 3]), dist.new_group([0, 1, 3])
    if rank > 0:
        kill_and_detect(rank, 2, group)
        group = eccl.shrink_group(eccl.failed_ranks(group), group)
        assert dist.get_process_group_ranks(group) == [1, 3]
        check_sum(rank, [1, 3], group)
    check_sum(rank, [0, 1, 3], untouched)


@on_ranks(3)
def test_groups_can_be_made_after_subgroups_have_shrunk(rank, size):
    groups = [dist.new_group([0, 1]) for _ in range(2)]
    for group in groups if rank < 2 else ():
        check_sum(rank, [0, 1], eccl.shrink_group([], eccl.shrink_group([], group)))
    check_sum(rank, range(size), dist.new_group())


@on_ranks(3, timeout=600, limit=20)
def test_excluding_nobody_repairs_a_failed_group(rank, size):
    with fails("invalid usage"):
        dist.all_reduce(torch.ones(1 + rank))
    eccl.shrink_group([])
    check_sum(rank, range(size))


@on_ranks(3, timeout=600, limit=30)
def test_a_minority_goes_on_only_by_force(rank, size):
    if rank < 2:
        with fails("rank 2"):
            dist.send_object_list([os.getpid()], 2)
            dist.recv(torch.empty(1), 2)
        return
    pids = []
    for peer in range(2):
        dist.recv_object_list(received := [None], peer)
        pids += received
    for pid in pids:
        stop(pid)
    try:
        with fails("majority"):
            eccl.shrink_group([0, 1])
        eccl.shrink_group([0, 1], force=True)
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)
    check_sum(rank, [2])


@on_ranks(2)
def test_a_bad_list_is_refused_and_harms_nothing(rank, size):
    for ranks, pattern in [([2], "not one of"), ([1 - rank] * 2, "twice"), ([rank], "itself")]:
        with pytest.raises(ValueError, match=pattern):
            eccl.shrink_group(ranks)
    check_sum(rank, range(size))


# PyTorch 2.7 lacks dist.shrink_group.
if hasattr(dist, "shrink_group"):
    SHRINK_ABORT = dist.distributed_c10d.SHRINK_ABORT

    @pytest.mark.parametrize("victim", [0, 2])
    def test_training_goes_on_in_a_shrunk_world(victim):
        def survive(rank, size):
            dist.new_group()
            kill_and_detect(rank, victim)
            dist.shrink_group(eccl.failed_ranks(), shrink_flags=SHRINK_ABORT)
            survivors = [member for member in range(size) if member != victim]
            assert (dist.get_world_size(), cpu_backend().name()) == (3, "eccl")
            assert dist.group.WORLD.rank() == survivors.index(rank)
            check_sum(rank, survivors)
            model = DistributedDataParallel(torch.nn.Linear(1, 1))
            model(torch.tensor([3.0 * rank])).backward()
            assert model.module.weight.grad.item() == sum(survivors)
            dist.barrier()

        run_ranks(survive, 4, timeout=600, limit=20, killed=[victim])

    @on_ranks(4, timeout=600, limit=20, killed=[2, 3])
    def test_shrinking_twice(rank, size):
        for victim in (3, 2):
            kill_and_detect(rank, victim)
            dist.shrink_group([victim], shrink_flags=SHRINK_ABORT)
        check_sum(rank, [0, 1])
        check_sum(rank, [0, 1], dist.new_group())

    @on_ranks(3, timeout=600, limit=20)
    def test_shrinking_does_not_wait_for_a_stalled_rank(rank, size, tmp_path):
        if rank == 2:
            eventually((tmp_path / "shrunk").exists)
            return
        works = [dist.barrier(async_op=True), dist.isend(torch.ones(LARGE), 2)]
        dist.shrink_group([2], shrink_flags=SHRINK_ABORT)
        for work in works:
            with fails("ECCL_SHRINK_ABORT|aborted|revoked"):
                work.wait(timedelta(seconds=10))
        check_sum(rank, [0, 1])
        (tmp_path / "shrunk").touch()

    @on_ranks(3)
    def test_a_planned_shrink_finishes_what_was_issued(rank, size):
        group, tensor = dist.new_group(), torch.ones(LARGE)
        time.sleep(0.2 * (rank == 2))
        work = dist.all_reduce(tensor, group=group, async_op=True)
        if rank < 2:
            check_sum(rank, [0, 1], dist.shrink_group([2], group))
        work.wait()
        assert tensor.eq(size).all()
        check_sum(rank, range(size))
