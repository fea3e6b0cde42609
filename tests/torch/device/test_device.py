"""Tensors on a PrivateUse1 device, with an ECCL adaptor and without."""

import copy
import os
import signal
import threading
import types
from datetime import timedelta

import eccl
import pytest
import torch
import torch.distributed as dist
from checks import LARGE, eventually, fails, first_on, same, total, values
from collective_cases import (
    COLLECTIVES,
    OPERATIONS,
    Case,
    NeverWaited,
    PendingTensors,
    ReleasedMemory,
)
from ranks import run_ranks
from torch import nn
from torch.distributed import P2POp
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.nn.parallel import DistributedDataParallel

pytestmark = [pytest.mark.costly, pytest.mark.filterwarnings("ignore::FutureWarning")]

toy = torch.ops.toy
KINDS = {
    "adaptor": lambda: toy.offer_adaptor(True),
    "adaptor that cannot hold": lambda: toy.offer_adaptor(False),
    "no adaptor": lambda: None,
    "no pinned memory": lambda: toy.refuse_to_pin(),
}
# Without native stream handles the backend cannot use an adaptor.
HAS_NATIVE_HANDLES = hasattr(torch.Stream, "native_handle")
needs_store = pytest.mark.skipif(
    not hasattr(dist.ProcessGroup, "get_group_store"), reason="ECCL takes the device tensors here"
)


def install_toy(library):
    torch.ops.load_library(library)
    torch.utils.rename_privateuse1_backend("toy")
    module = types.ModuleType("toy")
    module.is_available = module.is_initialized = lambda: True
    module.device_count = lambda: 1
    module.current_device = lambda: 0
    module._is_in_bad_fork = lambda: False
    module.manual_seed_all = module.set_device = lambda _: None
    torch._register_device_module("toy", module)


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture
def on_toy_ranks(toy_library, kind, tmp_path):
    def run(function, size, backend="eccl", killed=(), **options):
        def join_and_call(rank, size):
            install_toy(toy_library)
            KINDS[kind]()
            store = dist.FileStore(str(tmp_path / "store"), size)
            timeout = timedelta(seconds=20)
            dist.init_process_group(backend, None, timeout, size, rank, store, **options)
            function(rank, size)

        run_ranks(join_and_call, size, backend=None, killed=killed)

    return run


def on_toy(tensor):
    """Returns a device tensor whose values a queued copy has yet to write."""
    return torch.empty_like(tensor, device="toy").copy_(tensor.clone(), non_blocking=True)


def strided_on_toy(tensor):
    return on_toy(torch.stack([tensor, tensor], -1))[..., 1]


def test_every_collective(on_toy_ranks):
    def check(rank, size):
        for operation in OPERATIONS:
            for shape, layout, is_async in [
                ((), on_toy, False),
                ((0, 3), on_toy, True),
                ((3, 5), strided_on_toy, True),
                ((301, 257), on_toy, True),
            ]:
                operation(Case(rank, size, shape, layout, is_async))
        dist.barrier()

    on_toy_ranks(check, 3)


@pytest.mark.parametrize("kind", ["adaptor", "no adaptor"])
def test_completion_order_and_lifetime(on_toy_ranks):
    def replace_data(tensor):
        tensor.data = torch.empty(1, device="toy")

    def check(rank, size):
        for operation in COLLECTIVES:
            for layout in (on_toy, strided_on_toy):
                operation(NeverWaited(rank, size, (3, 5), layout, True))
                operation(PendingTensors(rank, size, (3, 5), layout))
                operation(ReleasedMemory(rank, size, (3, 5), layout, replace_data))

        sink = on_toy(torch.zeros(4))
        dist.all_gather([sink] * size, on_toy(values(rank, 4)))
        same(sink, values(1, 4))
        part = strided_on_toy(torch.full((4,), 9.0))
        dist.recv(part, 0) if rank else dist.send(torch.ones(2), 1)
        same(part, torch.tensor([1.0, 1, 9, 9]) if rank else torch.full((4,), 9.0))

    on_toy_ranks(check, 2, "cpu:eccl,toy:eccl")


@pytest.mark.parametrize("kind", ["adaptor", "adaptor that cannot hold"])
def test_a_storage_cannot_be_resized_until_its_call_is_waited_for(on_toy_ranks):
    def check(rank, size):
        tensor = on_toy(values(rank, 3))
        with first_on(0):
            work = dist.all_reduce(tensor, async_op=True)
            assert rank == 1 or not tensor.untyped_storage().resizable()
        work.wait()
        assert tensor.untyped_storage().resizable()

    on_toy_ranks(check, 2, "cpu:eccl,toy:eccl")


def test_a_callbacks_collectives_keep_their_position(on_toy_ranks):
    def check(rank, size):
        first, second = on_toy(values(rank, 3)), strided_on_toy(values(rank + 2, 3))

        def reduce_again(future):
            dist.all_reduce(future.value()[0])
            return future.value()[0]

        with first_on(0):
            future = dist.all_reduce(first, async_op=True).get_future().then(reduce_again)
            if rank == 0:
                toy.pause()  # the deferred call must still wait for the copy into its tensor
                threading.Timer(0.1, toy.resume).start()
            third = on_toy(values(rank + 4, 3))
            works = [dist.all_reduce(tensor, async_op=True) for tensor in (second, third)]
        for work in works:
            work.wait()
        same(future.wait(), 2 * total(size, 3))
        same([second, third], [values(i, 3) + values(i + 1, 3) for i in (2, 4)])

    on_toy_ranks(check, 2, "cpu:eccl,toy:eccl")


def test_buffers_that_overlap(on_toy_ranks):
    def check(rank, size):
        tensor = on_toy(values(rank, size, 4))
        dist.all_to_all_single(tensor, tensor)
        same(tensor, torch.stack([values(peer, size, 4)[rank] for peer in range(size)]))
        dist.all_gather_into_tensor(tensor.view(-1), tensor[rank])
        same(tensor, torch.stack([values(peer, size, 4)[peer] for peer in range(size)]))

    on_toy_ranks(check, 2)


def test_a_peer_may_use_the_cpu(on_toy_ranks):
    def check(rank, size):
        tensors = [values(rank, 3 * LARGE), values(rank, 3)]
        tensors[rank] = on_toy(tensors[rank])
        for work in [dist.all_reduce(tensor, async_op=True) for tensor in tensors]:
            work.wait()
        same(tensors, [total(size, 3 * LARGE), total(size, 3)])

    on_toy_ranks(check, 2, "cpu:eccl,toy:eccl")


def test_messages(on_toy_ranks):
    def check(rank, size):
        peers = [peer for peer in range(size) if peer != rank]
        received = [on_toy(torch.zeros(LARGE)) for _ in peers]
        batch = [P2POp(dist.isend, on_toy(values(rank, LARGE)), peer) for peer in peers]
        batch += [P2POp(dist.irecv, *pair) for pair in zip(received, peers, strict=True)]
        for work in dist.batch_isend_irecv(batch):
            work.wait()
        same(received, [values(peer, LARGE) for peer in peers])

        sending = dist.isend(on_toy(values(rank, LARGE)), (rank + 1) % size)
        assert dist.recv(received[0]) == (rank - 1) % size
        sending.wait()
        same(received[0], values((rank - 1) % size, LARGE))

    on_toy_ranks(check, 3)


@pytest.mark.parametrize("kind", ["adaptor", "no adaptor"])
def test_a_transfer_follows_the_current_stream_and_keeps_its_tensors(on_toy_ranks):
    def check(rank, size):
        output = on_toy(torch.zeros(size, 9))
        output.cpu()
        default = torch.accelerator.current_stream()
        torch.accelerator.set_stream(torch.Stream("toy"))
        toy.pause()
        work = dist.all_gather_into_tensor(output, on_toy(values(rank, 1, 9)), async_op=True)
        dist.all_reduce(on_toy(torch.ones(9)), async_op=True)
        with fails("Timed out waiting"):
            work.wait(timedelta(seconds=0.1))
        toy.resume()
        torch.accelerator.set_stream(default)
        work.wait()
        same(output, torch.stack([values(peer, 9) for peer in range(size)]))

    on_toy_ranks(check, 2)


def test_the_stream_runs_on_until_the_wait_which_holds_it_or_the_host(on_toy_ranks, kind, tmp_path):
    def check(rank, size):
        tensor, may_join = on_toy(values(rank, 3)), tmp_path / "may join"
        if rank == 1:
            eventually(may_join.exists)
        work = dist.all_reduce(tensor, async_op=True)
        same(on_toy(torch.ones(1)), torch.ones(1))
        if rank == 0 and kind == "adaptor" and HAS_NATIVE_HANDLES:
            work.wait()
            assert not work.is_completed()
        threading.Timer(0.1, may_join.touch).start()
        work.wait()
        same(tensor.clone(), total(size, 3))

    on_toy_ranks(check, 2)


@pytest.mark.parametrize("hook", [None, fp16_compress_hook])
@pytest.mark.parametrize("kind", ["adaptor", "no adaptor"])
def test_ddp(on_toy_ranks, hook):
    def check(rank, size):
        torch.manual_seed(0)
        reference = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2))
        model = DistributedDataParallel(copy.deepcopy(reference).to("toy"), bucket_cap_mb=1e-4)
        if hook:
            model.register_comm_hook(None, hook)
        for batch in torch.randn(3, size, 5, 4):
            model(on_toy(batch[rank])).square().mean().backward()
            reference(batch).square().mean().backward()
            gradients = ([p.grad.cpu() for p in each.parameters()] for each in (model, reference))
            torch.testing.assert_close(*gradients, **({"atol": 2e-3, "rtol": 0} if hook else {}))

    on_toy_ranks(check, 2)


@pytest.mark.parametrize("kind", ["adaptor"])
def test_a_call_may_have_its_own_timeout(on_toy_ranks):
    def check(rank, size):
        options = dist.AllreduceOptions()
        options.timeout = timedelta(seconds=10)
        tensor = on_toy(values(rank, 3))
        dist.group.WORLD.allreduce([tensor], options).wait()
        same(tensor.cpu(), total(size, 3))

    on_toy_ranks(check, 2)


@pytest.mark.parametrize("kind", ["adaptor", "no adaptor"])
def test_a_dead_peer_frees_the_stream_and_fails_the_next_call(on_toy_ranks):
    def check(rank, size):
        dist.barrier()
        if rank == 1:
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGKILL)).run()
        tensor = on_toy(torch.ones(LARGE))
        with fails(r"rank 1 \(pid"):
            for _ in range(2):
                dist.all_reduce(tensor)
                tensor.cpu()

    on_toy_ranks(check, 2, killed=[1])


@pytest.mark.parametrize("kind", ["adaptor", "no adaptor"])
def test_one_call_takes_one_device(on_toy_ranks):
    def check(rank, size):
        here, there = torch.ones(1), on_toy(torch.ones(1))
        backend = dist.group.WORLD._get_backend(there.device)
        with fails("differ in device: cpu and toy:0"):
            backend._allgather_base(here, there)
        with fails("tensors of one device"):
            dist.batch_isend_irecv([P2POp(dist.isend, there, 0), P2POp(dist.irecv, here, 0)])
        dist.all_reduce(there)
        same(there, here)

    on_toy_ranks(check, 1)


@pytest.mark.parametrize("kind", ["adaptor"])
def test_a_shrunk_group_takes_the_same_devices(on_toy_ranks):
    def check(rank, size):
        for group in (eccl.shrink_group([], dist.new_group()), None):
            group = group or eccl.shrink_group([])
            for tensor in (values(rank, 3), on_toy(values(rank, 3))):
                dist.all_reduce(tensor, group=group)
                same(tensor, total(size, 3))

    on_toy_ranks(check, 2, device_id=torch.device("privateuseone", 0))


@pytest.mark.parametrize("kind", ["adaptor"])
@needs_store
def test_a_replaced_gloo_group_leaves_devices_to_gloo(on_toy_ranks):
    def check(rank, size):
        eccl.replace_gloo()
        group = dist.new_group(backend="cpu:gloo,toy:gloo")
        for each in (group, eccl.shrink_group([], dist.new_group(backend="cpu:gloo,toy:gloo"))):
            # Gloo knows no such device, so its refusal shows that it got the call.
            with pytest.raises(RuntimeError, match="ProcessGroupGloo::allreduce: unsupported"):
                dist.all_reduce(on_toy(values(rank, 3)), group=each)
            tensor = values(rank, 3)
            dist.all_reduce(tensor, group=each)
            same(tensor, total(size, 3))
            # An asynchronous barrier, which now covers Gloo's calls too, must not block.
            if rank == 1:
                dist.recv(tensor, 0, group=each)
            barrier = dist.barrier(each, async_op=True)
            if rank == 0:
                assert not barrier.is_completed()
                dist.send(on_toy(values(0, 3)), 1, group=each)
            barrier.get_future().wait()
            barrier.wait()
            same(tensor, values(0, 3) if rank else total(size, 3))

    on_toy_ranks(check, 2)


@pytest.mark.parametrize("kind", ["adaptor"])
@needs_store
def test_a_replaced_gloo_group_refuses_a_call_that_only_some_make_on_a_device(on_toy_ranks):
    def check(rank, size):
        eccl.replace_gloo()
        group = dist.new_group(backend="cpu:gloo,toy:gloo")
        with pytest.raises(RuntimeError, match="unsupported device"):
            dist.broadcast(on_toy(torch.ones(1)), 0, group)
        with pytest.raises(RuntimeError, match=["unsupported device", "rank 0 called"][rank]):
            dist.all_reduce([on_toy, torch.clone][rank](torch.ones(1)), group=group)

    on_toy_ranks(check, 2)


# PyTorch 2.7 splits only NCCL's groups.
if hasattr(dist.ProcessGroup, "split_group"):

    @pytest.mark.parametrize("kind", ["adaptor"])
    def test_groups_of_a_world_that_is_bound_to_a_device(on_toy_ranks):
        def check(rank, size):
            mesh = init_device_mesh("toy", (2, 2))
            for group, members in [
                (mesh.get_group(0), [rank % 2, rank % 2 + 2]),
                (mesh.get_group(1), [rank & 2, rank | 1]),
                (dist.split_group(split_ranks=[[3, 0, 1]]), [0, 1, 3]),
                (dist.new_group([0, 2, 3]), [0, 2, 3]),
            ]:
                for tensor in (values(rank, 3), on_toy(values(rank, 3))) if rank in members else ():
                    dist.all_reduce(tensor, group=group)
                    same(tensor, sum(values(member, 3) for member in members))

        on_toy_ranks(check, 4, device_id=torch.device("privateuseone", 0))
