"""A callback's collectives are ordered as if the callback had run where it was attached."""

import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import eccl
import pytest
import torch
import torch.distributed as dist
from checks import eventually, fails, first_on, same, total, values, when_blocked
from documentation import run_example
from ranks import on_ranks
from torch.futures import collect_all, wait_all

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def barrier_future(group=None):
    return dist.barrier(group, async_op=True).get_future()


def receive_from_self(tag):
    return dist.irecv(torch.empty(1), dist.get_rank(), tag=tag)


def send_to_self(tag):
    dist.isend(torch.ones(1), dist.get_rank(), tag=tag).wait()


class Sums:
    """Issues all-reduces of one size, whose sums are wrong if the ranks order them differently."""

    def __init__(self, rank, size):
        self.rank, self.size, self.made = rank, size, []

    def start(self, label, group=None):
        tensor = torch.full((3,), float(label))
        work = dist.all_reduce(tensor, group=group, async_op=True)
        self.made.append((label, tensor, work))
        return work

    def check(self, count):
        eventually(lambda: len(self.made) == count)
        for label, tensor, work in self.made:
            work.wait()
            same(tensor, torch.full((3,), float(label * self.size)))


ATTACHMENTS = {
    "then": lambda future, callback: future.then(callback),
    "add_done_callback": lambda future, callback: future.add_done_callback(callback),
    "chain": lambda future, callback: future.then(id).then(id).add_done_callback(callback),
    "collect_all": lambda future, callback: collect_all([future, future.then(id)]).then(callback),
    "nested": lambda future, callback: future.then(lambda _: receive_later().then(callback)),
}


def receive_later():
    threading.Timer(0.02, send_to_self, (5,)).start()
    return receive_from_self(5).get_future()


@pytest.mark.parametrize("how", ATTACHMENTS)
@on_ranks(2)
def test_a_slow_callback_keeps_its_position_in_any_group(rank, size, how):
    """Rank 1 uses no callbacks. Rank 0's callback is blocked until the later calls are issued."""
    other = dist.new_group()
    for group in (None, other):
        sums, may_go_on = Sums(rank, size), threading.Event()

        def callback(_, sums=sums, may_go_on=may_go_on, group=group):
            assert rank == 1 or may_go_on.wait(10)
            time.sleep(0.02)
            sums.start(1, group).wait()
            sums.start(2, group)

        with first_on(0):
            future = barrier_future()
            ATTACHMENTS[how](future, callback) if rank == 0 else callback(future)
            sums.start(3, group)
            sums.start(4, group)
        may_go_on.set()
        sums.check(4)


@on_ranks(2)
def test_the_documented_example(rank, size):
    tensors = {name: values(rank + i, 3) for i, name in enumerate(["first", "second", "third"])}
    run_example("Callbacks", **tensors)
    same(list(tensors.values()), [values(i, 3) + values(i + 1, 3) for i in range(3)])


FUTURES = {
    "message": lambda rank: (dist.isend if rank else dist.irecv)(torch.ones(1), 1 - rank),
    "sparse": lambda _: dist.all_reduce(torch.ones(2).to_sparse(), async_op=True),
    "batch": lambda rank: dist.batch_isend_irecv(
        [dist.P2POp(call, torch.ones(1), 1 - rank) for call in (dist.isend, dist.irecv)]
    )[0],
    "coalesced": lambda _: dist.all_reduce_coalesced([torch.ones(1)], async_op=True),
}


@on_ranks(2)
def test_the_future_of_any_call_defers_later_collectives(rank, size):
    for call in FUTURES.values():
        sums = Sums(rank, size)
        with first_on(0):
            work = call(rank)
            future = work.get_future() if isinstance(work, dist.Work) else work
            future.then(lambda _, sums=sums: sums.start(1))
            sums.start(2)
        sums.check(2)


@on_ranks(3)
def test_random_programs_pair_up_as_if_callbacks_ran_inline(rank, size):
    """Rank 0 runs the callbacks inline. The other ranks attach them, with random delays."""
    groups, sums, delays = [None, dist.new_group()], Sums(rank, size), random.Random(rank)

    def plan(choose, depth):
        return [
            (choose.randrange(1 << 20), choose.choice(groups), choose.random() < 0.3, callbacks)
            for _ in range(choose.randint(1, 3))
            for callbacks in [[plan(choose, depth - 1) for _ in range(choose.randint(0, depth))]]
        ]

    def count(steps):
        return sum(1 + sum(map(count, callbacks)) for *_, callbacks in steps)

    def run(steps):
        for label, group, waits, callbacks in steps:
            time.sleep(delays.choice([0, 0, 0, 0.002]))
            future = sums.start(label, group).get_future()
            if waits:
                future.wait()
            for callback in callbacks:
                if rank == 0:
                    run(callback)
                else:
                    child = future.then(lambda _, steps=callback: run(steps))
                    future = delays.choice([future, child])

    programs = [plan(random.Random(seed), 3) for seed in range(12)]
    for program in programs:
        run(program)
    sums.check(sum(map(count, programs)))


@on_ranks(2)
def test_calls_on_one_tensor_act_in_the_order_of_their_positions(rank, size):
    tensor, received = values(rank, 4, 2)[:, 0], torch.empty(4)

    def subtract_and_reduce(_):
        dist.all_reduce(tensor.sub_(1000), async_op=True)

    with first_on(0):
        dist.all_reduce(tensor, async_op=True).get_future().then(subtract_and_reduce)
        dist.all_reduce(tensor, async_op=True)
        sending = dist.isend(tensor, 1 - rank)
    dist.recv(received, 1 - rank)
    sending.wait()
    same([tensor, received], [4 * (total(size, 4, 2)[:, 0] - 1000)] * 2)


@on_ranks(2)
def test_a_rejected_call_stays_behind_a_callback(rank, size):
    sums = Sums(rank, size)
    with first_on(0):
        barrier_future().then(lambda _: sums.start(1))
        with fails("must hold"):
            dist.all_gather_into_tensor(torch.ones(5), torch.ones(2))
        sums.start(2)
    sums.check(2)


@on_ranks(2)
def test_callbacks_may_communicate_and_wait(rank, size):
    def reduce_again(future, depth):
        tensor = future.value()[0]
        if depth == 0:
            dist.all_reduce(tensor)
            return tensor
        inner = dist.all_reduce(tensor, async_op=True).get_future()
        return inner.then(lambda done: reduce_again(done, depth - 1)).wait()

    with first_on(0):
        future = dist.all_reduce(values(rank, 4), async_op=True).get_future()
        if rank == 0:
            future = future.then(lambda done: reduce_again(done, 3))
    future.wait()
    same(future.wait() if rank == 0 else reduce_again(future, 3), 16 * total(size, 4))


@on_ranks(2)
def test_callbacks_run_one_by_one_in_order(rank, size):
    other, steps = dist.new_group(), []

    def callback(i):
        steps.append(i)
        time.sleep(0.15 * (i == 0))
        barrier_future(other).wait() if i % 2 else dist.barrier(other)
        steps.append(i)

    with first_on(0):
        futures = [barrier_future() for _ in range(30)]
        if rank == 0:
            futures = [future.then(lambda _, i=i: callback(i)) for i, future in enumerate(futures)]
        else:
            futures += [barrier_future(other) for _ in range(30)]
    wait_all(futures)
    assert rank == 1 or steps == sorted(2 * list(range(30)))


@on_ranks(2)
def test_callbacks_keep_their_order_when_their_futures_do_not(rank, size):
    other, steps = dist.new_group(), []
    if rank == 0:
        with first_on(0):
            slow, fast = barrier_future(), barrier_future(other)
            futures = [slow.then(lambda _: steps.append(1)), fast.then(lambda _: steps.append(2))]
        wait_all(futures)
        assert steps == [1, 2]
    else:
        with first_on(0):
            dist.barrier(other)
            time.sleep(0.05)
            dist.barrier()


@on_ranks(1)
def test_a_callback_that_has_overtaken_another_may_wait_for_it(rank, size):
    has_begun, has_run = threading.Event(), threading.Event()
    first, second = (receive_from_self(tag).get_future() for tag in (1, 2))
    first.then(id).then(lambda _: has_run.set())
    waited = second.then(lambda _: (has_begun.set(), has_run.wait(10))[1])
    send_to_self(2)
    assert has_begun.wait(10)
    send_to_self(1)
    assert waited.wait()


# ---- What a callback may wait for ----

WAITS = {
    "work": lambda work: work.wait(),
    "timed": lambda work: work.wait(timedelta(seconds=30)),
    "future": lambda work: work.get_future().wait(),
    "wait_all": lambda work: wait_all([work.get_future()]),
    "then": lambda work: work.get_future().then(lambda _: None).wait(),
}
POLLS = {
    "is_completed": lambda work: eventually(work.is_completed),
    "done": lambda work: eventually(work.get_future().done),
}


@on_ranks(2)
def test_a_callback_may_wait_for_earlier_collectives_and_for_any_message(rank, size):
    other = dist.new_group()
    for wait in [*WAITS.values(), *POLLS.values()]:
        works = []
        with first_on(0):
            first = barrier_future()
            works.append(dist.barrier(other, async_op=True))
            if rank == 0:
                waited = first.then(lambda _, wait=wait, works=works: list(map(wait, works)))
                works.append(dist.irecv(torch.empty(1), 1))
            else:
                waited = dist.isend(torch.ones(1), 0)
        waited.wait()


@on_ranks(1)
def test_a_callback_may_wait_for_a_message_that_a_later_one_sends(rank, size):
    for wait in WAITS.values():
        first, second = (receive_from_self(tag).get_future() for tag in (1, 2))
        waited = first.then(lambda _, wait=wait: wait(receive_from_self(3)))
        second.then(lambda _: send_to_self(3))
        send_to_self(1)
        send_to_self(2)
        waited.wait()


@on_ranks(1, timeout=600, limit=20)
def test_waiting_for_a_later_collective_is_an_error_at_once(rank, size):
    other = dist.new_group()
    for wait in WAITS.values():
        for group in (None, other):
            later = []
            waited = receive_from_self(1).get_future().then(lambda _, w=wait, x=later: w(*x))
            later.append(dist.barrier(group, async_op=True))
            send_to_self(1)
            with pytest.raises(RuntimeError, match="issued after the callback was attached"):
                waited.wait()
            later[0].wait()


@pytest.mark.parametrize("how", ["polling", "through a send"])
@on_ranks(1)
def test_waiting_for_a_later_collective_otherwise_ends_in_a_timeout(rank, size, how):
    short_timeout, tensor, later = dist.new_group(timeout=timedelta(seconds=1)), torch.ones(1), []

    def wait(_):
        eventually(later[0].is_completed) if how == "polling" else later[1].wait()

    future = dist.irecv(torch.empty(1), 0, tag=1).get_future().then(wait)
    later += [
        dist.all_reduce(tensor, group=short_timeout, async_op=True),
        dist.isend(tensor, 0, short_timeout),
    ]
    send_to_self(1)
    with fails("timeout: .* behind a future's callback"):
        later[0].wait()
    eventually(future.done)


# ---- Failures, closing and threads ----


@on_ranks(2)
def test_a_callback_that_raises_releases_what_it_deferred(rank, size):
    sums = Sums(rank, size)
    with first_on(0):
        failed = barrier_future().then(lambda _: 1 / 0)
        followed = failed.then(lambda done: done.value())
        sums.start(1)
    sums.check(1)
    for future in (failed, followed):
        with pytest.raises(RuntimeError, match="ZeroDivisionError"):
            future.wait()


def defer_collectives():
    """Defers this thread's collectives until the returned event is set."""
    may_return = threading.Event()
    receive_from_self(1).get_future().then(lambda _: may_return.wait(20))
    send_to_self(1)
    return may_return


@on_ranks(2, timeout=600, limit=20, killed=[1])
def test_a_death_reaches_callbacks_and_what_they_defer(rank, size):
    if rank == 1:
        dist.recv(torch.empty(1), 0)
        os.kill(os.getpid(), signal.SIGKILL)
    futures = [barrier_future().then(lambda _: dist.barrier()), barrier_future()]
    dist.send(torch.ones(1), 1)
    for future in futures:
        with pytest.raises(RuntimeError, match=r"rank 1 \(pid"):
            future.wait()


@pytest.mark.parametrize("how", ["ctrl-c", "abort"])
@on_ranks(2, timeout=600, limit=20)
def test_a_wait_for_a_deferred_collective_can_be_ended(rank, size, how):
    if rank == 1:
        with fails("rank 0 revoked"):
            dist.barrier()
        return
    may_return = defer_collectives()
    work = dist.barrier(async_op=True)
    with fails("Timed out waiting 20ms"):
        work.wait(timedelta(milliseconds=20))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    interrupts = how == "ctrl-c"
    with pytest.raises(KeyboardInterrupt) if interrupts else fails("destroyed or aborted"):
        if interrupts:
            when_blocked(lambda: signal.raise_signal(signal.SIGINT))
        else:
            threading.Timer(0.05, dist.group.WORLD.abort).start()
        work.wait()
    may_return.set()


@on_ranks(2)
def test_destroying_waits_for_callbacks_but_not_for_their_receives(rank, size):
    sums = Sums(rank, size)
    with first_on(0):
        barrier_future().then(lambda _: time.sleep(0.05)).then(lambda _: sums.start(1))
        sums.start(2)
        cancelled = dist.irecv(torch.empty(1), rank).get_future().then(lambda done: done.value())
    dist.destroy_process_group()
    sums.check(2)
    with pytest.raises(RuntimeError, match=r"aborted|has left"):
        cancelled.wait()


@on_ranks(2)
def test_threads_with_their_own_groups_do_not_defer_each_other(rank, size):
    def chain(group):
        sums = Sums(rank, size)
        for label in range(0, 200, 2):
            future = sums.start(label, group).get_future()
            future.then(lambda _, label=label: sums.start(label + 1, group).wait())
        sums.check(200)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(chain, [dist.new_group() for _ in range(3)]))


@on_ranks(2)
def test_a_slow_callback_keeps_its_position_before_another_threads_collective(rank, size):
    other = dist.new_group()
    for _ in range(3):
        sums, may_go_on = Sums(rank, size), threading.Event()

        def call_back(_, sums=sums, may_go_on=may_go_on):
            if rank == 0:
                may_go_on.wait(20)
            sums.start(1, other)

        with first_on(0):
            future = barrier_future().then(call_back)
        with ThreadPoolExecutor(1) as pool:
            if rank == 1:
                future.wait()
            pool.submit(sums.start, 2, other).result()
        may_go_on.set()
        sums.check(2)


@on_ranks(2)
def test_a_callback_does_not_defer_a_group_that_was_handed_to_another_thread(rank, size):
    other, may_return = dist.new_group(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(dist.barrier, other).result()
        with first_on(0):
            future = barrier_future().then(lambda _: rank == 1 or may_return.wait(20))
        pool.submit(dist.barrier, other).result()
    may_return.set()
    assert future.wait()


@on_ranks(1)
def test_a_callback_defers_its_own_group_in_every_thread_and_fails_if_overtaken(rank, size):
    other = dist.new_group()
    overtaken = receive_from_self(1).get_future().then(lambda _: dist.barrier(other))
    with ThreadPoolExecutor(1) as pool:
        held = pool.submit(dist.barrier, async_op=True).result()
        pool.submit(dist.barrier, other).result()
    assert not held.is_completed()
    send_to_self(1)
    with pytest.raises(RuntimeError, match="another thread has used the group"):
        overtaken.wait()
    held.wait()


@on_ranks(1)
def test_a_nested_callback_defers_the_groups_of_the_outer_one(rank, size):
    other = dist.new_group()

    def attach_inner(_):
        dist.irecv(torch.empty(1), 0, other).get_future().then(lambda _: dist.barrier())

    outer = receive_from_self(1).get_future().then(attach_inner)
    with ThreadPoolExecutor(1) as pool:
        held = pool.submit(dist.barrier, async_op=True).result()
    send_to_self(1)
    outer.wait()
    with fails("Timed out waiting"):
        held.wait(timedelta(milliseconds=50))
    dist.isend(torch.ones(1), 0, other).wait()
    held.wait()


@pytest.mark.parametrize("how", ["then", "chain", "collect_all"])
@on_ranks(2)
def test_a_promise_that_a_callback_completes_keeps_its_callbacks_position(rank, size, how):
    """On rank 1 the promise is complete by the time that it gets its callback."""
    sums, promise = Sums(rank, size), torch.futures.Future()
    with first_on(0):
        barrier_future().then(lambda _: (promise.set_result(0), sums.start(1)))
        sums.start(2)
        if rank == 1:
            promise.wait()
        ATTACHMENTS[how](promise, lambda _: sums.start(3).wait())
        sums.start(4)
    sums.check(4)


@on_ranks(1)
def test_a_promise_that_the_program_completes_defers_nothing(rank, size):
    may_return, promise, threads = defer_collectives(), torch.futures.Future(), []
    promise.then(lambda _: threads.append(threading.get_ident()))
    may_return.set()
    dist.barrier()
    promise.set_result(None)
    assert threads == [threading.get_ident()]


@pytest.mark.parametrize("how", ["shrink", "abort"])
@on_ranks(2)
def test_a_late_callback_cannot_use_the_group_that_replaces_its_own(rank, size, how, tmp_path):
    sums, may_go_on = Sums(rank, size), threading.Event()
    if rank == 0:
        late = receive_from_self(1).get_future()
        late = late.then(lambda _: (may_go_on.wait(20), sums.start(100).wait()))
        send_to_self(1)
        (tmp_path / "attached").touch()
    eventually((tmp_path / "attached").exists)
    if how == "shrink":
        eccl.shrink_group([])
    else:
        dist.distributed_c10d._abort_process_group()
        store = dist.FileStore(str(tmp_path / "store"), size)
        dist.init_process_group("eccl", store=store, rank=rank, world_size=size)
    sums.start(1)
    may_go_on.set()
    sums.check(1)
    if rank == 0:
        with pytest.raises(RuntimeError, match="refuses a callback's call"):
            late.wait()


@on_ranks(2)
def test_other_futures_are_left_alone(rank, size):
    # The group must outlive the test. In PyTorch 2.7 its destructor holds the GIL while it joins
    # Gloo's thread, which may still need the GIL to free the callback.
    global gloo
    gloo, threads = dist.new_group(backend="gloo"), []
    own = torch.futures.Future()
    own.then(lambda _: threads.append(threading.get_ident()))
    if rank == 0:
        from_gloo = barrier_future(gloo).then(lambda _: 7)
    dist.barrier()
    assert (from_gloo.wait() == 7) if rank == 0 else dist.barrier(gloo) is None
    own.set_result(None)

    finished = barrier_future()
    finished.wait()
    finished.add_done_callback(lambda _: threads.append(threading.get_ident()))
    assert threads == [threading.get_ident()] * 2

    class OwnWork(dist.Work):
        pass

    with pytest.raises(RuntimeError, match="not implemented"):
        OwnWork().get_future()
