"""Going on after a rank is lost."""

import os
import signal
import time
from datetime import timedelta

import eccl
import pytest
import torch
import torch.distributed as dist
from documentation import run_example
from expectations import LARGE, cpu_backend, eventually, fails, same, values
from ranks import on_ranks, run_ranks
from torch.nn.parallel import DistributedDataParallel

pytestmark = pytest.mark.usefixtures("each_transport")


def check_sum(rank, members, group=None):
    tensor = values(rank, LARGE)
    dist.all_reduce(tensor, group=group)
    same(tensor, sum(values(member, LARGE) for member in members))


def lose(rank, victim, group=None):
    """The others return once they have heard of it."""
    if rank == victim:
        time.sleep(0.1)
        os.kill(os.getpid(), signal.SIGKILL)
    with fails("remote error"):
        dist.all_reduce(torch.ones(LARGE), group=group)


@on_ranks(3, timeout=600, limit=20, killed=[1])
def test_abort_and_start_again(rank, size, tmp_path):
    assert eccl.failed_ranks() == []
    lose(rank, 1)
    assert eccl.failed_ranks() == [1]
    dist.distributed_c10d._abort_process_group()
    store = dist.FileStore(str(tmp_path / "store"), 2)
    dist.init_process_group("eccl", store=store, rank=rank // 2, world_size=2)
    check_sum(rank, [0, 2])


@on_ranks(3, timeout=600, limit=20, killed=[2])
def test_a_group_without_the_dead_rank_goes_on(rank, size):
    group = dist.new_group([0, 1])
    lose(rank, 2)
    check_sum(rank, [0, 1], group)
    assert eccl.failed_ranks(group) == []


@on_ranks(1, backend="gloo")
def test_failed_ranks_of_another_backend(rank, size):
    with fails("has no ECCL backend"):
        eccl.failed_ranks()


# PyTorch 2.7 lacks it.
if hasattr(dist, "shrink_group"):
    SHRINK_ABORT = dist.distributed_c10d.SHRINK_ABORT

    @pytest.mark.parametrize("victim", [0, 2])
    def test_training_goes_on_in_a_shrunk_world(victim):
        def survive(rank, size):
            dist.new_group()
            lose(rank, victim)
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

    @on_ranks(3, timeout=600, limit=20, killed=[1])
    def test_the_documented_example(rank, size):
        gradients = []

        def train(model):
            for step in range(4):
                if (rank, step) == (1, 2):
                    time.sleep(0.1)  # for the others to finish the step before
                    os.kill(os.getpid(), signal.SIGKILL)
                model.zero_grad()
                model(torch.tensor([6.0 * rank**2])).backward()
                gradients.append(model.module.weight.grad.item())

        model = DistributedDataParallel(torch.nn.Linear(1, 1))
        run_example("Errors and recovery", eccl=eccl, model=model, train=train)
        assert gradients == [10] * 2 + [12] * 4

    @on_ranks(4, timeout=600, limit=20, killed=[2, 3])
    def test_shrinking_twice(rank, size):
        for victim in (3, 2):
            lose(rank, victim)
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
            with fails("ECCL_SHRINK_ABORT|aborted"):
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
