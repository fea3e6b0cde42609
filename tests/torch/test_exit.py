"""The timeouts of sends and receives, and what a rank's exit does to its peers' calls."""

import multiprocessing
import os
import signal
import threading
import time
from datetime import timedelta

import eccl
import pytest
import torch
import torch.distributed as dist
from checks import LARGE, eventually, fails, same, values
from collective_cases import dense, strided
from ranks import on_ranks, run_python

TIMEOUT = 0.4


def short_timeout_group():
    """The barrier aligns the ranks first, so that creating the group does not time out."""
    dist.barrier()
    return dist.new_group(timeout=timedelta(seconds=TIMEOUT))


@pytest.mark.filterwarnings("ignore::UserWarning")
@on_ranks(2)
def test_messages_that_nobody_waits_for_have_no_deadline(rank, size):
    group = short_timeout_group()
    tensors = [layout(values(rank, LARGE)) for _ in range(4) for layout in (dense, strided)]
    if rank == 0:
        works = [
            dist.irecv(tensors[0], 1, group, tag=0),
            dist.irecv(tensors[1], None, group, tag=1),
            dist.isend(tensors[2], 1, group, tag=2),
            *dist.batch_isend_irecv([dist.P2POp(dist.irecv, tensors[3], 1, group, 3)]),
        ]
        dist.irecv(tensors[4], 1, group, tag=4)
        dist.irecv(tensors[5], 1, group, tag=5)
        with torch.profiler.profile():
            works.append(dist.irecv(tensors[6], 1, group, tag=6))
        works.append(dist.irecv(tensors[7], 1, group, tag=7))
        end = time.monotonic() + 2 * TIMEOUT
        while time.monotonic() < end:
            assert not works[0].is_completed() and not works[1].is_completed()
            time.sleep(0.01)
        threading.Timer(2 * TIMEOUT, dist.barrier).start()
        works[-1].wait(timedelta(seconds=20))
        for work in works:
            work.wait(timedelta(seconds=20))
    else:
        dist.barrier()
        for tag, tensor in enumerate(tensors):
            (dist.irecv if tag == 2 else dist.isend)(tensor, 0, group, tag).wait(timedelta(0, 20))
    for tag, tensor in enumerate(tensors):
        expected = values(int(tag != 2), LARGE)
        eventually(lambda tensor=tensor, expected=expected: torch.equal(tensor, expected))
    dist.barrier()


@pytest.mark.parametrize("how", ["wait", "future", "later call on its tensor"])
@on_ranks(2)
def test_the_deadline_counts_from_the_wait(rank, size, how):
    group, tensor = short_timeout_group(), torch.ones(1)
    if rank == 0:
        work = dist.irecv(tensor, 1, group)
        time.sleep(TIMEOUT)
        start = time.monotonic()
        if how == "future":
            eventually(work.get_future().done)
        elif how != "wait":
            eventually(dist.isend(tensor, 0, group).is_completed)
        with fails("timeout in .* waiting for rank 1"):
            work.wait()
        assert time.monotonic() - start >= TIMEOUT
    dist.barrier()


@on_ranks(2)
def test_a_calls_own_timeout_does_not_shorten_a_receives(rank, size):
    options = dist.BarrierOptions()
    options.timeout = timedelta(seconds=TIMEOUT)
    if rank == 0:
        future = dist.irecv(torch.empty(1)).get_future()
        time.sleep(1.5 * TIMEOUT)
    dist.barrier()
    time.sleep(0.1 * rank)
    dist.group.WORLD.barrier(options).wait()
    future.wait() if rank == 0 else dist.send(torch.ones(1), 0)


@pytest.mark.parametrize("source", [None, 1])
@on_ranks(2)
def test_a_calls_own_timeout_does_not_lengthen_a_receives(rank, size, source):
    group, long = short_timeout_group(), timedelta(seconds=600)
    if rank == 0:
        future = dist.irecv(torch.empty(1), source, group).get_future()
        options = dist.BarrierOptions()
        options.timeout = long
        # Only the failure of the receive can end either barrier early.
        with fails("timed out after 0"):
            group.monitored_barrier(long) if source else group.barrier(options).wait()
        with fails("timed out after 0"):
            future.wait()
    dist.barrier()


# ---- Destroying ----


@pytest.mark.parametrize("receives_too", [False, True])
@on_ranks(3, timeout=600, limit=20)
def test_destroying_ends_sends_that_nobody_will_match(rank, size, receives_too):
    pending_receive = dist.irecv(torch.empty(1), tag=1) if receives_too else None
    work = dist.isend(torch.ones(LARGE), (rank + 1) % size)
    dist.destroy_process_group()
    for failed in filter(None, [work, pending_receive]):
        with fails("remote error|aborted"):
            failed.wait()


@on_ranks(2, timeout=600, limit=20)
def test_destroying_waits_for_a_late_receiver_but_not_for_its_own_receives(rank, size, tmp_path):
    tensor = values(rank, LARGE)
    if rank == 0:
        pending_receive, work = dist.irecv(torch.empty(1), 1), dist.isend(tensor, 1)
        dist.destroy_process_group()
        (tmp_path / "destroyed").touch()
        work.wait()
        with fails("aborted"):
            pending_receive.wait()
    else:
        time.sleep(0.2)
        dist.recv(tensor, 0)
        same(tensor, values(0, LARGE))
        eventually((tmp_path / "destroyed").exists)


@on_ranks(2, timeout=600, limit=20)
def test_destroying_does_not_wait_to_forward_data_that_was_never_received(rank, size):
    tensor = torch.ones(1)
    works = [dist.irecv(tensor, 1 - rank, tag=1), dist.isend(tensor, 1 - rank)]
    dist.destroy_process_group()
    for work in works:
        with fails("aborted|has left"):
            work.wait()


@on_ranks(2)
def test_polling_a_stop_signal_does_not_lose_what_has_arrived(rank, size):
    tensor = values(rank, 3)
    pending_receive = dist.irecv(torch.empty(1), 1, tag=9) if rank == 0 else dist.send(tensor, 0)
    if rank == 0:
        eventually(pending_receive.is_completed)
        dist.recv(tensor, 1)
        same(tensor, values(1, 3))


# ---- Ranks that end without destroying ----

CHILDREN = """
import multiprocessing, os, sys, threading, time
from datetime import timedelta
import torch, torch.distributed as dist, eccl

def run(rank, path, first_has_ended):
    dist.init_process_group("eccl", None, timedelta(seconds=20), 3, rank, dist.FileStore(path, 3))
    tensor = torch.full((5,), float(rank))
    if rank == 0:
        dist.irecv(torch.empty(1), tag=1)
        threading.Timer(0.1, dist.broadcast, (tensor.fill_(7), 0)).start()
        return
    listener = dist.irecv(torch.empty(1)) if rank == 1 else None
    first_has_ended.wait()
    dist.broadcast(tensor, 0)
    assert tensor.eq(7).all()
    if rank == 1:
        listener.wait()
    else:
        time.sleep(0.4)
        dist.send(torch.ones(1), 1)
    assert eccl.failed_ranks() == []

if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[2])
    context.set_forkserver_preload(["torch"])
    ended = context.Event()
    ranks = [context.Process(target=run, args=(rank, sys.argv[1], ended)) for rank in range(3)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
        ended.set()
    sys.exit(any(process.exitcode for process in ranks))
"""


@pytest.mark.parametrize(
    "method",
    ["fork", *(pytest.param(name, marks=pytest.mark.costly) for name in ("forkserver", "spawn"))],
)
def test_a_child_of_multiprocessing_that_returns_has_not_failed(method, tmp_path):
    (tmp_path / "children.py").write_text(CHILDREN)
    run = run_python(tmp_path / "children.py", tmp_path / "store", method)
    assert "Traceback" not in run.stderr


RAISING_SCRIPT = """
import os, sys, torch, torch.distributed as dist, eccl
rank = int(os.fork() == 0)
dist.init_process_group("eccl", store=dist.FileStore(sys.argv[1], 2), rank=rank, world_size=2)
dist.barrier()
if rank == 1:
    print("flushed", end="")
    raise ValueError
try:
    dist.recv(torch.empty(1))
except dist.DistBackendError as error:
    print(os.waitstatus_to_exitcode(os.wait()[1]), eccl.failed_ranks(), "died" in str(error))
"""


def test_a_script_that_raises_has_failed(tmp_path):
    assert run_python("-c", RAISING_SCRIPT, tmp_path / "store").stdout == "flushed1 [1] True\n"


@pytest.mark.parametrize("end", [lambda: os._exit(0), lambda: 1 / 0], ids=["_exit", "exception"])
@on_ranks(1, backend=None)
def test_a_forked_child_that_does_not_return_has_failed(rank, size, end, tmp_path):
    def join(rank):
        store = dist.FileStore(str(tmp_path / "store"), 2)
        dist.init_process_group("eccl", store=store, rank=rank, world_size=2)
        dist.barrier()

    child = multiprocessing.get_context("fork").Process(target=lambda: (join(1), end()))
    child.start()
    join(0)
    with fails(r"rank 1 \(pid .* died"):
        dist.recv(torch.empty(1), 1)
    assert eccl.failed_ranks() == [1]
    child.join()


@on_ranks(2)
def test_a_ranks_own_child_does_not_close_its_groups(rank, size):
    child = multiprocessing.get_context("fork").Process()
    child.start()
    child.join()
    assert child.exitcode == 0
    dist.barrier()


@on_ranks(3, timeout=600, limit=20, killed=[2])
def test_a_death_fails_a_receive_from_any_source_only_while_it_is_waited_for(rank, size):
    tensor = values(rank, 3)
    pending_receive = dist.irecv(tensor) if rank == 0 else None
    dist.barrier()
    if rank == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    eventually(lambda: eccl.failed_ranks() == [2])
    if rank == 0:
        assert not pending_receive.is_completed()
        dist.send(torch.ones(1), 1)
        eventually(pending_receive.is_completed)
        pending_receive.wait()
        same(tensor, values(1, 3))
        with fails(r"rank 2 \(pid"):
            dist.recv(tensor)
    else:
        dist.recv(torch.empty(1), 0)
        dist.send(tensor, 0)


@on_ranks(3, timeout=600, limit=20)
def test_a_receive_from_any_source_fails_when_no_rank_is_left(rank, size):
    if rank == 0:
        assert dist.recv(torch.empty(1)) == 2
        with fails("left"):
            dist.recv(torch.empty(1))
    elif rank == 2:
        with fails("rank 1 .*has left"):
            dist.recv(torch.empty(1), 1)
        dist.send(torch.ones(1), 0)
