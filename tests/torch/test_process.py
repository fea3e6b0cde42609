"""The backend and the process around it: signals, forks and exits."""

import contextlib
import itertools
import os
import signal
import socket
import sys

import eccl
import pytest
import torch
import torch.distributed as dist
from checks import eventually, fails, same, total, values, when_blocked
from ranks import on_ranks, run_python

WAITS = {
    "blocking": lambda: dist.all_reduce(torch.ones(1)),
    "eccl.all_reduce": lambda: eccl.all_reduce(torch.ones(1)),
    "future": lambda: dist.barrier(async_op=True).get_future().wait(),
    "work": lambda: dist.barrier(async_op=True).wait(),
    "receive": lambda: dist.recv(torch.ones(1), 1),
    "new group": dist.new_group,
    "destroy": lambda: (dist.barrier(async_op=True), dist.group.WORLD.shutdown()),
}


def signal_when_blocked(number):
    when_blocked(lambda: signal.raise_signal(number))


@pytest.mark.parametrize("wait", WAITS)
@on_ranks(2, timeout=600, limit=20)
def test_ctrl_c_interrupts(rank, size, wait, tmp_path):
    if rank == 1:
        eventually((tmp_path / "interrupted").exists)
        return
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal_when_blocked(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt) as caught:
        WAITS[wait]()
    assert caught.value.__context__ is None
    (tmp_path / "interrupted").touch()


@on_ranks(3, timeout=600, limit=20)
def test_the_peers_of_an_interrupted_rank_do_not_hang(rank, size):
    if rank == 0:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(3))
        signal_when_blocked(signal.SIGTERM)
    with pytest.raises(SystemExit) if rank == 0 else fails("rank 0 was cancelled"):
        dist.recv(torch.ones(1), 1) if rank == 2 else dist.barrier()


@on_ranks(4, timeout=600, limit=20)
def test_ctrl_c_in_a_batch_fails_each_of_its_pairs_and_no_more(rank, size):
    if rank == 0:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        (work,) = dist.batch_isend_irecv(
            [dist.P2POp(dist.irecv, torch.ones(1), peer) for peer in (1, 2)]
        )
        with pytest.raises(KeyboardInterrupt):
            signal_when_blocked(signal.SIGINT)
            work.wait()
        dist.send(torch.ones(1), 3)
    else:
        with contextlib.nullcontext() if rank == 3 else fails("rank 0 was cancelled"):
            dist.recv(torch.ones(1), 0)
    dist.barrier()


@on_ranks(2)
def test_a_handler_that_returns_cancels_nothing_and_may_communicate(rank, size):
    if rank == 0:
        signal.signal(signal.SIGUSR2, lambda *_: dist.send(torch.ones(1), 1))
        signal_when_blocked(signal.SIGUSR2)
    else:
        dist.recv(torch.ones(1), 0)
    tensor = values(rank, 3)
    dist.all_reduce(tensor)
    same(tensor, total(size, 3))


@on_ranks(2)
def test_a_forked_child_gets_an_error_and_does_no_harm(rank, size):
    dist.barrier(async_op=True).get_future().wait()
    child = os.fork()
    if child == 0:
        try:
            with fails("forked from"):
                dist.barrier()
            dist.destroy_process_group()
            dist.init_process_group("eccl", store=dist.HashStore(), rank=0, world_size=1)
            future = dist.irecv(torch.empty(1)).get_future()
            dist.group.WORLD.send([torch.ones(1)], 0, 0).wait()
            os._exit(0 if future.wait()[0].item() == 1 else 2)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    dist.barrier(async_op=True).get_future().wait()


# Each scenario runs in a fork of one fresh interpreter, and exits as an ordinary script does.
EXIT_SCENARIOS = """
import atexit, os, select, sys, threading, time
from datetime import timedelta
import torch, torch.distributed as dist

def idle(rank):
    dist.barrier()

def pending_on_both(rank):
    dist.all_reduce(torch.ones(1 << 20), async_op=True)

def awaited_by_the_peer(rank):
    tensor = torch.ones(1 << 20)
    work = dist.all_reduce(tensor, async_op=True)
    if rank == 1:
        work.wait()
        assert tensor.eq(2).all()

def never_matched(rank):
    global kept
    kept = dist.irecv(torch.ones(1), 1 - rank), dist.isend(torch.ones(1 << 22), 1 - rank, tag=1)
    dist.barrier(dist.new_group(), async_op=True) if rank else dist.new_group()
    dist.irecv(torch.ones(1)).get_future().then(print)

def callbacks_due(rank):
    for _ in range(20):
        future = dist.all_reduce(torch.ones(1 << 16), async_op=True).get_future()
        future.then(lambda done: done.value()[0].sum())

def daemon_blocked(rank):
    threading.Thread(target=dist.recv, args=(torch.ones(1), None), daemon=True).start()
    time.sleep(0.1)

# Tells the peer when Python has begun to end its other threads, and gives them time to run.
class SlowToFinalize:
    def __init__(self, pipe):
        self.pipe = pipe

    def __del__(self, write=os.write, sleep=time.sleep):
        write(self.pipe, b"!")
        sleep(0.5)

def daemon_woken_late(rank):
    if rank == 1:
        return select.select(finalizing[:1], [], [], 10)
    sys.modules["slow"] = SlowToFinalize(finalizing[1])
    daemon_blocked(rank)

def callback_woken_late(rank):
    if rank == 1:
        return select.select(finalizing[:1], [], [], 10)
    sys.modules["slow"] = SlowToFinalize(finalizing[1])
    future = dist.irecv(torch.ones(1), 0).get_future()
    future.then(lambda _: any(time.sleep(0.01) for _ in range(6000)))
    dist.group.WORLD.send([torch.ones(1)], 0, 0).wait()

def daemon_sending(rank):
    tensor = torch.full((1 << 20,), 1.0 - rank)
    receiving = os.path.join(sys.argv[1], "receiving")
    if rank == 0:
        atexit.register(os.write, finalizing[1], b"!")
        threading.Thread(target=dist.send, args=(tensor, 1), daemon=True).start()
        time.sleep(0.3)
        atexit._run_exitfuncs()  # the rest of Python's exit is slow enough to hide a missing wait
        assert os.path.exists(receiving)
        return
    select.select(finalizing[:1], [], [], 10)
    time.sleep(0.1)
    os.mkdir(receiving)
    dist.recv(tensor, 0)
    assert tensor.eq(1).all()

def handler_communicates(rank):
    atexit.register(dist.barrier)

def run(scenario, rank):
    store = dist.FileStore(os.path.join(sys.argv[1], scenario.__name__), 2)
    dist.init_process_group("eccl", None, timedelta(seconds=600), 2, rank, store)
    scenario(rank)
    sys.exit()

for scenario in (idle, pending_on_both, awaited_by_the_peer, never_matched, callbacks_due,
                 daemon_blocked, daemon_woken_late, callback_woken_late, daemon_sending,
                 handler_communicates):
    finalizing = os.pipe()
    ranks = [os.fork() or run(scenario, rank) for rank in range(2)]
    print(scenario.__name__, [os.waitpid(pid, 0)[1] for pid in ranks], flush=True)
"""


def test_scripts_exit_cleanly_without_destroying(tmp_path):
    """No scenario may wait for its timeout of ten minutes."""
    run = run_python("-c", EXIT_SCENARIOS, tmp_path)
    assert run.stdout.count("[0, 0]\n") == 10, run.stdout + run.stderr
    assert "Traceback" not in run.stderr


def break_connections():
    """ECCL's Unix sockets have abstract names."""
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError), socket.socket(fileno=os.dup(descriptor)) as found:
            if "eccl-" in f"{found.getsockname()}{found.getpeername()}":
                found.shutdown(socket.SHUT_RDWR)


@on_ranks(3, timeout=600, limit=20)
def test_excluding_nobody_reconnects_the_ranks(rank, size):
    with fails("connection broke"):
        for step in itertools.count():
            dist.barrier()
            if (rank, step) == (1, 1):
                break_connections()
    assert eccl.failed_ranks() == []
    eccl.shrink_group([])
    total = torch.ones(1)
    dist.all_reduce(total)
    assert total.item() == size
