"""What a Work offers: polling, futures, timeouts and profiler events."""

import contextlib
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from expectations import LARGE, eventually, fails, same, total, values
from ranks import on_ranks
from torch.multiprocessing.reductions import StorageWeakRef


def late_all_reduce(rank, tensor, prepare):
    """Rank 1 joins only once rank 0 has called prepare(work), which so finds the work pending."""
    if rank == 1:
        dist.recv(torch.empty(1), 0)
    prepared = prepare(dist.all_reduce(tensor, async_op=True))
    if rank == 0:
        dist.send(torch.ones(1), 1)
    return prepared


@on_ranks(2)
def test_polling_alone_completes(rank, size):
    def check_pending(work):
        assert rank == 1 or not work.is_completed()
        return work

    strided = values(rank, LARGE, 2)[:, 0]
    eventually(late_all_reduce(rank, strided, check_pending).is_completed)
    same(strided, total(size, LARGE, 2)[:, 0])

    tensor = values(rank, LARGE)
    eventually((dist.irecv if rank else dist.isend)(tensor, 1 - rank).is_completed)
    same(tensor, values(0, LARGE))


@on_ranks(2)
def test_futures_and_results_hold_the_outputs(rank, size):
    future = late_all_reduce(rank, values(rank, 3, 2).t(), lambda work: work.get_future())
    same(future.then(lambda done: done.value()[0] + 1).wait(), total(size, 3, 2).t() + 1)

    work = dist.all_gather([torch.empty(2), torch.empty(2)], values(rank, 2), async_op=True)
    future = work.get_future()
    work.wait()
    assert future.done()
    for outputs in (future.value(), work.result()):
        same(outputs, [values(0, 2), values(1, 2)])

    work = dist.barrier(async_op=True)
    work.wait()
    assert work.get_future().value() == []

    tensor = values(rank, 2)
    same((dist.irecv if rank else dist.isend)(tensor, 1 - rank).get_future().wait(), [values(0, 2)])


@on_ranks(2)
def test_a_future_does_not_wait_for_later_collectives(rank, size):
    first = dist.barrier(async_op=True)
    second = dist.barrier(async_op=True) if rank == 0 else None
    first.get_future().wait()
    if rank == 0:
        assert not second.is_completed()
        dist.send(torch.ones(1), 1)
        second.wait()
    else:
        dist.recv(torch.empty(1), 0)
        dist.barrier()


@on_ranks(2)
def test_callbacks_may_communicate_and_wait(rank, size):
    def reduce_again(future, depth):
        tensor = future.value()[0]
        if depth == 0:
            dist.all_reduce(tensor)
            return tensor
        inner = dist.all_reduce(tensor, async_op=True).get_future()
        return inner.then(lambda done: reduce_again(done, depth - 1)).wait()

    def chain(work):
        future = work.get_future()
        return future.then(lambda done: reduce_again(done, 3)) if rank == 0 else future

    future = late_all_reduce(rank, values(rank, 4), chain)
    if rank == 1:
        future.wait()
    same(future.wait() if rank == 0 else reduce_again(future, 3), 16 * total(size, 4))


@on_ranks(2)
def test_callbacks_run_in_order_unless_one_blocks(rank, size):
    if rank == 1:
        dist.recv(torch.empty(1), 0)
    futures = [dist.barrier(async_op=True).get_future() for _ in range(50)]
    begun = []
    noted = [future.then(lambda _, i=i: begun.append(i)) for i, future in enumerate(futures)]
    if rank == 0:
        noted.append(futures[0].then(lambda _: futures[1].wait()))
        dist.send(torch.ones(1), 1)
    torch.futures.wait_all(noted)
    assert rank == 1 or begun == list(range(50))


def compute():
    end = time.monotonic() + 0.35
    while time.monotonic() < end:
        pass


@pytest.mark.parametrize("case", ["computing", "waiting for a peer", "chained"])
@on_ranks(2)
def test_a_slow_callback_is_not_overtaken(rank, size, case):
    """Only rank 0 uses callbacks, and its first is slow to start its all-reduce."""
    tensors = [values(rank + 10 * i, 3) for i in range(2)]
    gates = dist.new_group()
    finished = [torch.futures.Future() for _ in tensors]

    def after_gate(callback):
        dist.barrier(gates, async_op=True).get_future().then(lambda _: callback())

    def open_two_gates():
        dist.recv(torch.empty(1), 0)
        dist.barrier(gates)
        dist.barrier(gates)

    def reduce(i):
        if i == 0:
            dist.recv(torch.empty(1), 1) if case == "waiting for a peer" else compute()
        finished[i].set_result(dist.all_reduce(tensors[i], async_op=True))

    def start_both():
        after_gate(lambda: reduce(0))
        after_gate(lambda: reduce(1))
        dist.send(torch.ones(1), 1)

    if rank == 0:
        if case == "chained":
            after_gate(lambda: None)
            after_gate(start_both)
            dist.send(torch.ones(1), 1)
        else:
            start_both()
        for work in torch.futures.wait_all(finished):
            work.wait()
    else:
        for _ in range(1 + (case == "chained")):
            open_two_gates()
        if case == "waiting for a peer":
            time.sleep(0.5)
            dist.send(torch.ones(1), 0)
        for tensor in tensors:
            dist.all_reduce(tensor)
    same(tensors, [values(10 * i, 3) + values(10 * i + 1, 3) for i in range(2)])


@on_ranks(2)
def test_a_dropped_work_finishes_and_then_frees_its_tensor(rank, size):
    strided = values(rank, 5, 2)[:, 0]
    late_all_reduce(rank, strided, lambda work: None)
    eventually(lambda: torch.equal(strided, total(size, 5, 2)[:, 0]))

    tensor = values(rank, LARGE)
    storage = StorageWeakRef(tensor.untyped_storage())
    if rank == 0:
        dist.isend(tensor, 1)
        del tensor
        assert not storage.expired()
        dist.barrier()
        eventually(storage.expired)
    else:
        dist.barrier()
        dist.recv(tensor, 0)
        same(tensor, values(0, LARGE))


@on_ranks(2)
def test_collectives_run_in_order_without_waits(rank, size):
    tensor = values(rank, LARGE)
    works = [dist.all_reduce(tensor, async_op=True) for _ in range(3)]
    dist.all_reduce(tensor)
    assert all(work.is_completed() for work in works)
    same(tensor, 8 * total(size, LARGE))


@on_ranks(2)
def test_a_timed_wait_cancels_nothing(rank, size):
    def time_out(work):
        if rank == 0:
            with fails("timeout in eccl:all_reduce: Timed out waiting 50ms"):
                work.wait(timedelta(milliseconds=50))
        return work

    tensor = values(rank, 3)
    assert late_all_reduce(rank, tensor, time_out).wait(timedelta(seconds=10))
    same(tensor, total(size, 3))


def pending_receive(tag):
    work = dist.irecv(torch.empty(1), 0, tag=tag)
    return work, work.get_future()


def send_to_self(tag):
    dist.isend(torch.ones(1), 0, tag=tag).wait()


@on_ranks(1, limit=20)
def test_a_wait_can_end_while_its_future_is_behind_a_callback(rank, size):
    (_, first), (work, second) = pending_receive(1), pending_receive(2)
    # A callback that waits in the library keeps its turn.
    first.then(lambda _: dist.recv(torch.empty(1), 0, tag=3))
    send_to_self(1)
    eventually(first.done)
    send_to_self(2)
    with contextlib.suppress(dist.DistBackendError):
        work.wait(timedelta(milliseconds=50))
        assert second.done()

    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        work.wait()
        time.sleep(20)  # on a busy machine, the callback can look blocked and be overtaken
    send_to_self(3)
    assert work.wait() and second.done()


@on_ranks(1, limit=20)
def test_a_callback_may_wait_for_a_later_work_that_has_a_future(rank, size):
    (_, first), (work, _) = pending_receive(1), pending_receive(2)
    waited = first.then(lambda _: work.wait())
    send_to_self(1)
    send_to_self(2)
    assert waited.wait()


@on_ranks(2)
def test_waits_release_the_gil(rank, size):
    """Rank 1 joins only when a second thread of rank 0 tells it to."""
    for is_async in (False, True):
        if rank == 0:
            threading.Timer(0.1, dist.send, (torch.ones(1), 1)).start()
        else:
            dist.recv(torch.empty(1), 0)
        tensor = values(rank, 3)
        if work := dist.all_reduce(tensor, async_op=is_async):
            work.wait()
        same(tensor, total(size, 3))


@on_ranks(2)
def test_threads_share_a_process(rank, size):
    def sum_often(group):
        for turn in range(300):
            tensor = values(rank + turn, 9)
            if work := dist.all_reduce(tensor, group=group, async_op=turn % 2 == 1):
                (work.get_future() if turn % 4 == 1 else work).wait()
            same(tensor, values(turn, 9) + values(turn + 1, 9))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(sum_often, [dist.new_group() for _ in range(3)]))


@pytest.mark.filterwarnings("ignore::UserWarning")
@on_ranks(2)
def test_the_profiler_shows_operations(rank, size):
    with torch.profiler.profile(record_shapes=True) as profile:
        dist.all_reduce(torch.ones(2, 3))
        work = dist.broadcast(torch.ones(5), 0, async_op=True)
        time.sleep(1)
        work.wait()
        (dist.recv if rank else dist.send)(torch.ones(7), 1 - rank)
    events = [event for event in profile.events() if event.name.startswith("eccl:")]
    assert [(event.name, event.input_shapes) for event in events] == [
        ("eccl:all_reduce", [[2, 3]]),
        ("eccl:broadcast", [[5]]),
        ("eccl:recv" if rank else "eccl:send", [[7]]),
    ]
    assert events[1].time_range.elapsed_us() < 1e6, "the event lasted until the wait"
