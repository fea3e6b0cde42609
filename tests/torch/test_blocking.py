"""eccl.all_reduce, and the blocking sends and receives that run without a stream."""

import contextlib
import gc
import itertools
import os
import signal
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import eccl
import pytest
import torch
import torch.distributed as dist
from checks import LARGE, eventually, fails, first_on, same, total, values, when_blocked
from collective_cases import dense, transposed
from documentation import run_example
from eccl import callbacks
from ranks import on_ranks
from torch.distributed import _functional_collectives, distributed_c10d
from torch.utils._python_dispatch import TorchDispatchMode

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


@on_ranks(3)
def test_all_reduce_matches_pytorchs_on_other_ranks(rank, size):
    all_reduce = dist.all_reduce if rank == 1 else eccl.all_reduce
    dtypes = [torch.float32, torch.bfloat16, torch.int64, torch.complex64]
    shapes, layouts = [(0, 2), (3, 5), (400, 300)], [dense, transposed]
    for dtype, shape, layout in itertools.product(dtypes, shapes, layouts):
        tensor = layout((values(rank, *shape) % 8).to(dtype))
        assert all_reduce(tensor) is None
        same(tensor, sum(values(peer, *shape) % 8 for peer in range(size)).to(dtype))

    pair, tensor = dist.new_group([0, 2]), values(rank, 3)
    if rank != 1:
        eccl.all_reduce(tensor=tensor, group=pair)
        same(tensor, values(0, 3) + values(2, 3))


@on_ranks(2)
def test_all_reduce_follows_pending_calls_and_callbacks(rank, size):
    tensor, other = values(rank, LARGE), values(rank, 3)
    with first_on(0):
        future = dist.broadcast(tensor, 1, async_op=True).get_future()
        future.then(lambda _: dist.all_reduce(other, dist.ReduceOp.MAX))
    eccl.all_reduce(other)
    same(other, 2 * values(1, 3))
    with first_on(0):
        dist.all_reduce(tensor, async_op=True)
    eccl.all_reduce(tensor)
    same(tensor, 4 * values(1, LARGE))


@on_ranks(2)
def test_all_reduce_releases_the_gil_and_is_refused_in_a_batch(rank, size):
    tensor = values(rank, 3)
    if rank == 0:
        when_blocked(threading.Thread(target=dist.send, args=(torch.ones(1), 1)).start)
    else:
        dist.recv(torch.empty(1), 0)
    eccl.all_reduce(tensor)
    for each in (tensor, torch.nn.Parameter(tensor)):
        with pytest.raises(RuntimeError, match="block"), distributed_c10d._coalescing_manager():
            eccl.all_reduce(each)
    eccl.all_reduce(tensor)
    same(tensor, 2 * total(size, 3))


@on_ranks(2)
def test_messages_have_a_work_when_pytorch_registers_it(rank, size):
    tensor = values(rank, 3)
    with _functional_collectives.allow_inflight_collective_as_graph_input_ctx():
        (dist.recv if rank else dist.send)(tensor, 1 - rank)
        torch.ops._c10d_functional.wait_tensor(tensor)
    same(tensor, values(0, 3))


@on_ranks(2)
def test_a_receive_in_an_unordered_callback_lets_other_futures_complete(rank, size):
    """PyTorch's own `then` stands for a callback that C++ code attaches."""
    tensor, reply, has_begun = torch.ones(1), values(rank, 3), threading.Event()

    def receive(_):
        has_begun.set()
        dist.recv(reply, 1)

    with first_on(0):
        future = dist.all_reduce(tensor, async_op=True).get_future()
        received = callbacks._then(future, receive) if rank == 0 else future
    assert rank == 1 or has_begun.wait(30)
    with first_on(0):
        future = dist.all_reduce(tensor, async_op=True).get_future()
    future.wait()
    (dist.recv if rank else dist.send)(tensor, 1 - rank)
    if rank == 1:
        dist.send(reply, 0)
    received.wait()
    same(reply, values(1, 3))


@on_ranks(2)
def test_a_signal_that_ends_a_wait_loses_no_callback(rank, size):
    """The waiting thread completes the future, and the signal is pending by then."""
    signal.signal(signal.SIGUSR1, signal.default_int_handler)
    pids = [None] * size
    dist.all_gather_object(pids, os.getpid())
    for _ in range(5):
        group = dist.new_group()  # a slow peer lets the signal interrupt the call, and fail this
        for _ in range(8):
            dist.all_reduce(torch.ones(1), group=group, async_op=True).wait()
        if rank == 1:
            dist.recv(torch.empty(1), 0)
            os.kill(pids[0], signal.SIGUSR1)
            with contextlib.suppress(dist.DistBackendError):
                dist.all_reduce(torch.ones(1), group=group)
            continue
        work = dist.all_reduce(torch.ones(1), group=group, async_op=True)
        child = work.get_future().then(lambda _: 7)
        with pytest.raises(KeyboardInterrupt):
            dist.send(torch.ones(1), 1)
            work.wait()
            eventually(lambda: False)
        assert child.wait() == 7


@on_ranks(2)
def test_all_reduce_reports_errors(rank, size):
    with pytest.raises(TypeError, match=r"torch\.Tensor"):
        eccl.all_reduce([1.0])
    with fails("cannot be reduced"):
        eccl.all_reduce(torch.empty(2, dtype=torch.bits8))
    group = dist.new_group()
    with fails("count=3.*count=4"):
        eccl.all_reduce(torch.ones(3 + rank), group)
    dist.destroy_process_group(group)
    with fails("destroyed"):
        eccl.all_reduce(torch.ones(1), group)
    released = weakref.ref(group)
    del group
    gc.collect()
    assert released() is None
    dist.destroy_process_group()
    with pytest.raises(ValueError, match="not been initialized"):
        eccl.all_reduce(torch.ones(1))


@on_ranks(2)
def test_all_reduce_leaves_to_pytorch_what_needs_its_dispatcher(rank, size):
    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, function, _types, arguments=(), options=None):
            seen.append(str(function))
            return function(*arguments, **options or {})

    seen, tensors = [], [values(rank, 3) for _ in range(3)]
    tensors += [torch.nn.Parameter(values(rank, 3), False), values(rank, 3).to_sparse()]
    with Recorder():
        eccl.all_reduce(tensors[0])
    assert "c10d.allreduce_.default" in seen
    with torch.profiler.profile() as profile:
        eccl.all_reduce(tensors[1])
    assert "eccl:all_reduce" in [event.name for event in profile.events()]
    eccl.all_reduce(tensors[2], dist.new_group(backend="gloo"))
    for tensor in tensors[3:]:
        eccl.all_reduce(tensor)
    same([tensor.to_dense() for tensor in tensors], [total(size, 3)] * 5)

    alone = dist.new_group([0])
    if rank == 1:
        with pytest.warns(UserWarning, match="does not belong"):
            eccl.all_reduce(tensors[0], alone)


@on_ranks(2)
def test_a_blocking_message_is_complete_before_pytorch_waits_for_it(rank, size):
    def checked(start):
        def check(*arguments, **options):
            work = start(*arguments, **options)
            completions.append(work is None or work.is_completed())
            return work

        return check

    completions, tensor = [], values(rank, LARGE)
    distributed_c10d.isend, distributed_c10d.irecv = checked(dist.isend), checked(dist.irecv)
    for source in ({}, {"src": 0}, {"group_src": 0}):
        if rank == 0:
            dist.send(tensor, 1)
        else:
            assert dist.recv(tensor=tensor.zero_(), **source) == 0
        same(tensor, values(0, LARGE))
    assert completions == [True] * 3
    alone = dist.new_group([0])
    if rank == 1:
        with pytest.warns(UserWarning, match="does not belong"):
            assert dist.recv(tensor, 0, alone) == -1


@on_ranks(2)
def test_a_refused_blocking_message_does_not_make_the_next_one_block(rank, size):
    tensor, received = values(rank, LARGE), torch.empty(LARGE)
    with pytest.raises(ValueError, match="destination"):
        dist.send(tensor, rank)
    sending = dist.isend(tensor, 1 - rank)
    dist.recv(received, 1 - rank)
    sending.wait()
    same(received, values(1 - rank, LARGE))


@pytest.mark.parametrize("in_handler", [False, True])
@pytest.mark.parametrize("has_other_receive", [False, True])
@on_ranks(2, timeout=600, limit=20)
def test_destroying_cancels_a_blocking_receive(rank, size, has_other_receive, in_handler, tmp_path):
    """The main thread receives, since it alone can tell that it is blocked."""
    group, tensor = dist.new_group(), values(rank, LARGE)
    if rank == 1:
        eventually((tmp_path / "destroying").exists)
        dist.recv(tensor, 0, group)
        same(tensor, values(0, LARGE))
        dist.barrier()
        return

    def destroy():
        (tmp_path / "destroying").touch()
        dist.destroy_process_group(group)

    works = [dist.isend(tensor, 1, group)]
    if has_other_receive:
        works.append(dist.irecv(torch.empty(1), 1, group, tag=1))
    with ThreadPoolExecutor(1) as pool, fails("aborted"):
        when_blocked(destroy if in_handler else lambda: pool.submit(destroy))
        dist.recv(torch.empty(1), 1, group)
    works[0].wait()
    dist.barrier()


@on_ranks(2)
def test_the_documented_example(rank, size):
    hidden = values(rank, 3)
    run_example("Short all-reduces", hidden=hidden)
    same(hidden, total(size, 3))


@on_ranks(2)
def test_a_blocked_callback_of_pytorch_does_not_block_the_wait(rank, size):
    for _ in range(10):
        has_waited = threading.Event()
        with first_on(0):
            work = dist.all_reduce(torch.ones(1 << 20), async_op=True)
            if rank == 0:
                chained = callbacks._then(
                    work.get_future(), lambda _, event=has_waited: event.wait(10)
                )
        work.wait()
        has_waited.set()
        assert rank != 0 or chained.wait()
