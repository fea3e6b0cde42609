"""What a Work offers: polling, futures, timeouts and profiler events."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from checks import LARGE, eventually, fails, first_on, same, total, values
from ranks import on_ranks
from torch.multiprocessing.reductions import StorageWeakRef


def late_all_reduce(rank, tensor, prepare):
    """Rank 1 joins only once rank 0 has called prepare(work), so the work is still pending."""
    with first_on(0):
        return prepare(dist.all_reduce(tensor, async_op=True))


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
def test_waiting_for_a_future_completes_the_earlier_ones_first(rank, size):
    for waited in 20 * [0, 1, 2]:
        with first_on(0):
            works = [dist.all_reduce(values(rank, 3), async_op=True) for _ in range(3)]
            futures = [work.get_future() for work in reversed(works)][::-1] if rank == 0 else []
        if rank == 0:
            same(futures[waited].wait(), [total(size, 3)])
            assert all(future.done() for future in futures[:waited])
            eventually(futures[-1].done)
        works[-1].wait()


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


@pytest.mark.filterwarnings("ignore::UserWarning")
@on_ranks(2)
def test_a_call_may_outlast_the_profiler(rank, size):
    tensor = torch.full((3,), float(rank))
    if rank == 1:
        dist.barrier()
        dist.send(tensor, 0)
        return
    with torch.profiler.profile() as profile:
        work = dist.irecv(tensor, 1)
        time.sleep(0.01)
    (event,) = (event for event in profile.events() if event.name == "eccl:recv")
    assert event.time_range.elapsed_us() >= 1e4
    dist.barrier()
    work.wait()
    assert tensor.tolist() == [1, 1, 1]
