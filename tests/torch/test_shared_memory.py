"""Zero-copy tensors."""

import os
import threading
from pathlib import Path

import eccl
import pytest
import torch
import torch.distributed as dist
from checks import LARGE, same, total, values
from documentation import run_example
from ranks import on_ranks
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader


def shared_files():
    """The address range and inode of each shared mapping of a nameless file."""
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, rights, _, _, inode, *name = line.split()
        if rights.endswith("s") and name[0].startswith("/memfd:"):
            yield range(*(int(end, 16) for end in span.split("-"))), int(inode)


def file_of(tensor):
    return next((inode for span, inode in shared_files() if tensor.data_ptr() in span), None)


@on_ranks(1, backend=None)
def test_only_this_threads_tensors_within_the_block_are_shared(rank, size):
    made = {"before": torch.ones(3)}
    with eccl.shared_memory():
        made |= {"small": torch.ones(3), "result": made["before"] + 1, "large": torch.ones(LARGE)}
        with pytest.raises(KeyError), eccl.shared_memory():
            raise KeyError
        made["after an inner block"] = torch.ones(3)
        other = threading.Thread(target=lambda: made.update(other=torch.ones(3)))
        other.start()
        other.join()
        assert torch.empty(0).numel() == 0
    made["after"] = torch.ones(3)
    assert {name for name in made if not file_of(made[name])} == {"before", "other", "after"}
    assert all(tensor.data_ptr() % 64 == 0 for tensor in made.values())


@on_ranks(1, backend=None)
def test_empty_takes_the_arguments_of_torch_empty(rank, size):
    with torch.device("meta"):
        tensor = eccl.empty(2, 3, dtype=torch.bfloat16, requires_grad=True)
    assert (tensor.shape, tensor.dtype, tensor.requires_grad) == ((2, 3), torch.bfloat16, True)
    assert file_of(tensor)
    assert eccl.empty((4, 5)).shape == (4, 5)
    with pytest.raises(ValueError, match="only CPU tensors"):
        eccl.empty(1, device="meta")
    with pytest.raises(torch.OutOfMemoryError, match="more memory than this machine has"):
        eccl.empty(1 << 50)
    assert not file_of(torch.ones(1))


@on_ranks(1, backend=None)
def test_freed_tensors_give_their_memory_back(rank, size):
    assert len({eccl.empty(LARGE).data_ptr() for _ in range(100)}) == 1


@on_ranks(1, backend=None)
def test_onednn_may_free_either_kind_of_memory_anywhere(rank, size):
    image, layer = torch.randn(4, 8, 32, 32), nn.Conv2d(8, 8, 3)
    ordinary = image.to_mkldnn()
    with eccl.shared_memory():
        shared, convolved = image.to_mkldnn(), layer(image)
        del ordinary
    same(shared.to_dense(), image)
    del shared
    torch.testing.assert_close(convolved, layer(image))


@pytest.mark.parametrize("sharing", [[0, 1, 2], [1]])
@on_ranks(3)
def test_collectives(rank, size, sharing):
    empty = eccl.empty if rank in sharing else torch.empty
    tensor = empty(LARGE + 1)[1:].copy_(values(rank, LARGE))
    gathered = empty(size * LARGE)
    dist.all_gather(list(gathered.chunk(size)), tensor)
    dist.all_reduce(tensor, async_op=True).wait()
    same(gathered, torch.cat([values(peer, LARGE) for peer in range(size)]))
    same(tensor, total(size, LARGE))


@on_ranks(3)
def test_peers_map_the_tensor(rank, size):
    tensor = eccl.empty(LARGE).fill_(1)
    dist.all_reduce(tensor)
    files = [None] * size
    dist.all_gather_object(files, file_of(tensor))
    assert set(files) <= {inode for _, inode in shared_files()}


@pytest.mark.parametrize("how", ["eager", "compiled"])
@on_ranks(2)
def test_ddp_buckets_stay_shared_when_they_are_rebuilt(rank, size, how):
    def wrap():
        torch.manual_seed(0)
        layers = nn.Sequential(*(nn.Linear(600, 600) for _ in range(3)))
        model, files = DistributedDataParallel(layers, bucket_cap_mb=1), []

        def record_bucket(group, bucket):
            files.append(file_of(bucket.buffer()))
            return allreduce_hook(group, bucket)

        model.register_comm_hook(None, record_bucket)
        return model, files

    with eccl.shared_memory():
        shared, shared_buckets = wrap()
    ordinary, ordinary_buckets = wrap()
    for model in [shared, ordinary] * 3:
        forward = torch.compile(model, backend="eager") if how == "compiled" else model
        output = forward(values(rank, 2, 600) / 1000)
        output.sum().backward()
        assert not file_of(output)
    assert shared._has_rebuilt_buckets
    assert len(shared_buckets) > 3
    assert all(shared_buckets)
    assert not any(ordinary_buckets)
    same(*([p.grad for p in model.parameters()] for model in (shared, ordinary)))


@on_ranks(2)
def test_forked_workers_read_the_data_and_cannot_change_it(rank, size):
    with eccl.shared_memory():
        data = values(0, 8, 1000)
        loader = DataLoader(data, batch_size=2, num_workers=2, multiprocessing_context="fork")
        same(torch.cat(list(loader)), data)
    child = os.fork()
    if child == 0:
        os._exit(int(data.zero_().any()))
    assert os.waitpid(child, 0)[1] == 0
    dist.all_reduce(data)
    same(data, size * values(0, 8, 1000))


@on_ranks(2)
def test_the_documented_example(rank, size):
    made = run_example("Zero-copy tensors", model=nn.Linear(1, 1))
    buffer, model = made["buffer"], made["model"]
    assert file_of(buffer)
    dist.all_reduce(buffer.fill_(rank + 1))
    assert buffer.eq(3).all()
    model(torch.tensor([2.0 * rank])).backward()
    assert model.module.weight.grad.item() == 1
