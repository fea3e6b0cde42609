"""CUDA tensors on a real GPU, which the ranks share. scripts/test-cuda runs these tests."""

import copy
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import eccl
import pytest
import torch
import torch.distributed as dist
from checks import LARGE, fails, first_on, same, total, values
from collective_cases import (
    COLLECTIVES,
    OPERATIONS,
    Case,
    NeverWaited,
    PendingTensors,
    ReleasedMemory,
)
from ranks import on_ranks
from torch import nn
from torch.distributed import P2POp
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

# Unlike is_available, device_count does not initialise CUDA, which the forked ranks must do.
pytestmark = [
    pytest.mark.skipif(torch.cuda.device_count() == 0, reason="PyTorch finds no CUDA GPU"),
    pytest.mark.filterwarnings("ignore::FutureWarning"),
]

DELAY_CYCLES = 20_000_000  # about 10 ms


def on_gpu(tensor):
    return tensor.cuda()


def strided_on_gpu(tensor):
    return torch.stack([tensor, tensor], -1).cuda()[..., 1]


def late_on_gpu(tensor):
    """Returns a tensor whose values a kernel on the current stream has yet to write."""
    source = tensor.cuda()
    target = torch.full_like(source, -5)
    torch.cuda._sleep(DELAY_CYCLES)
    return target.copy_(source)


def make_model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2)).cuda()


@pytest.mark.parametrize("is_async", [False, True])
@on_ranks(2)
def test_every_collective(rank, size, is_async):
    for operation in OPERATIONS:
        for shape, layout in [
            ((), on_gpu),
            ((0, 3), on_gpu),
            ((3, 5), strided_on_gpu),
            ((301, 257), on_gpu),
        ]:
            operation(Case(rank, size, shape, layout, is_async))
    dist.barrier()


@pytest.mark.parametrize("is_async", [False, True])
@on_ranks(2)
def test_a_call_waits_for_the_kernels_on_a_side_stream(rank, size, is_async):
    with torch.cuda.stream(torch.cuda.Stream()):
        for operation in OPERATIONS:
            operation(Case(rank, size, (301, 257), late_on_gpu, is_async))


@on_ranks(2)
def test_completion_order_and_lifetime(rank, size):
    def replace_data(tensor):
        tensor.data = torch.empty(1, device="cuda")

    for operation in COLLECTIVES:
        for layout in (on_gpu, strided_on_gpu):
            operation(NeverWaited(rank, size, (3, 5), layout, True))
            operation(PendingTensors(rank, size, (3, 5), layout))
            operation(ReleasedMemory(rank, size, (3, 5), layout, replace_data))


@on_ranks(3)
def test_tensors_larger_than_the_staging_buffers(rank, size):
    tensor = late_on_gpu(values(rank, 9 * LARGE + 1))
    dist.all_reduce(tensor)
    same(tensor, total(size, 9 * LARGE + 1))


@on_ranks(2)
def test_reductions(rank, size):
    for dtype in (torch.bfloat16, torch.float16, torch.float64, torch.int64):
        for op, expected in [(dist.ReduceOp.AVG, 3), (dist.ReduceOp.MAX, 4)]:
            tensor = torch.full((1000,), 2 * (rank + 1), dtype=dtype, device="cuda")
            dist.all_reduce(tensor, op)
            same(tensor, torch.full((1000,), expected, dtype=dtype))
    sparse = torch.eye(size)[rank].cuda().to_sparse()
    dist.all_reduce(sparse)
    same(sparse.to_dense(), torch.ones(size))


@on_ranks(2)
def test_messages(rank, size):
    peer, received = 1 - rank, torch.zeros(LARGE, device="cuda")
    for sender in range(size):
        if rank == sender:
            dist.send(late_on_gpu(values(rank, LARGE)), peer)
        else:
            assert dist.recv(received) == peer
    same(received, values(peer, LARGE))

    outgoing = late_on_gpu(values(rank + 2, LARGE))
    batch = [P2POp(dist.isend, outgoing, peer), P2POp(dist.irecv, received, peer)]
    for work in dist.batch_isend_irecv(batch):
        work.wait()
    same(received, values(peer + 2, LARGE))


@on_ranks(2)
def test_a_peer_may_use_the_cpu(rank, size):
    tensors = [values(rank, 3 * LARGE), values(rank, 3).pin_memory()]
    tensors[rank] = late_on_gpu(tensors[rank])
    for work in [dist.all_reduce(tensor, async_op=True) for tensor in tensors]:
        work.wait()
    same(tensors, [total(size, 3 * LARGE), total(size, 3)])


@on_ranks(2)
def test_a_pending_call_leaves_the_gpu_usable(rank, size):
    """A kernel's first launch, cudaMalloc and cudaFree may each wait for the whole device."""
    tensor = on_gpu(values(rank, LARGE))
    with first_on(0):
        work = dist.all_reduce(tensor, async_op=True)
        same(torch.ones(16 * LARGE, device="cuda").cumsum(0)[9], torch.tensor(10.0))
        torch.cuda.empty_cache()
        torch.cuda.synchronize()
    work.wait()
    same(tensor, total(size, LARGE))


@on_ranks(2)
def test_a_thread_that_has_not_used_cuda_can_make_the_first_call(rank, size):
    """Such a thread has no current context, which CUDA's default stream needs."""
    tensor = late_on_gpu(values(rank, 3))
    with ThreadPoolExecutor(1) as thread:
        thread.submit(dist.all_reduce, tensor).result()
    same(tensor, total(size, 3))


@on_ranks(2)
def test_a_callbacks_collectives_keep_their_position(rank, size):
    first, second = late_on_gpu(values(rank, 3)), strided_on_gpu(values(rank + 2, 3))

    def reduce_again(future):
        torch.cuda._sleep(DELAY_CYCLES)
        doubled = 2 * future.value()[0]
        dist.all_reduce(doubled)
        torch.cuda._sleep(DELAY_CYCLES)
        return doubled + 1

    with first_on(0):
        future = dist.all_reduce(first, async_op=True).get_future().then(reduce_again)
        third = late_on_gpu(values(rank + 4, 3))
        works = [dist.all_reduce(tensor, async_op=True) for tensor in (second, third)]
    for work in works:
        work.wait()
    same(future.wait(), 4 * total(size, 3) + 1)
    same([second, third], [values(i, 3) + values(i + 1, 3) for i in (2, 4)])


@pytest.mark.parametrize("hook", [None, fp16_compress_hook])
@on_ranks(2)
def test_ddp(rank, size, hook):
    reference = make_model()
    model = DistributedDataParallel(copy.deepcopy(reference), bucket_cap_mb=1e-4)
    if hook:
        model.register_comm_hook(None, hook)
    for batch in torch.randn(3, size, 5, 4):
        model(late_on_gpu(batch[rank])).square().mean().backward()
        reference(batch.cuda()).square().mean().backward()
        gradients = ([p.grad for p in each.parameters()] for each in (model, reference))
        torch.testing.assert_close(*gradients, **({"atol": 2e-3, "rtol": 0} if hook else {}))


@on_ranks(2)
def test_fsdp(rank, size):
    reference = make_model()
    model, mesh = copy.deepcopy(reference), init_device_mesh("cuda", (size,))
    for module in (model[0], model[2], model):
        fully_shard(module, mesh=mesh)
    for batch in torch.randn(3, size, 5, 4):
        model(late_on_gpu(batch[rank])).square().mean().backward()
        reference(batch.cuda()).square().mean().backward()
        torch.testing.assert_close(
            [p.grad.full_tensor() for p in model.parameters()],
            [p.grad for p in reference.parameters()],
        )


@on_ranks(1)
def test_capture_in_a_graph_is_refused(rank, size):
    tensor = on_gpu(values(rank, 3))
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        tensor.add_(1)
        with fails("captured in a graph"):
            dist.all_reduce(tensor)


@on_ranks(2, killed=[1])
def test_a_dead_peer_fails_the_call(rank, size):
    tensor = torch.ones(LARGE, device="cuda")
    dist.barrier()
    if rank == 1:
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGKILL)).run()
    with fails(r"rank 1 \(pid"):
        dist.all_reduce(tensor)
    same(torch.ones(3, device="cuda").sum(), torch.tensor(3.0))


# NCCL refuses two ranks on one GPU.
@on_ranks(1, backend="cpu:eccl,cuda:nccl")
def test_eccl_for_the_cpu_beside_nccl(rank, size):
    for group in (dist.group.WORLD, dist.new_group()):
        for device, name in [("cpu", "eccl"), ("cuda", "nccl")]:
            assert group._get_backend(torch.device(device)).name() == name
            tensor = values(rank, 3).to(device)
            dist.all_reduce(tensor, group=group)
            same(tensor, total(size, 3))
    for layout in (torch.clone, on_gpu):
        for operation in COLLECTIVES:
            if operation.__name__ != "all_gather_coalesced":  # NCCL lacks it
                operation(Case(rank, size, (3, 5), layout, True))
    objects = [None]
    dist.all_gather_object(objects, "text")
    assert objects == ["text"]
    dist.barrier()


@on_ranks(2)
def test_a_replaced_gloo_group_leaves_the_gpu_to_gloo(rank, size):
    eccl.replace_gloo()
    group = dist.new_group(backend="gloo")
    for tensor in (values(rank, 3), late_on_gpu(values(rank, 3))):
        dist.all_reduce(tensor, group=group)
        same(tensor, total(size, 3))
        threads = "".join(path.read_text() for path in Path("/proc/self/task").glob("*/comm"))
        assert ("gloo" in threads) == tensor.is_cuda
