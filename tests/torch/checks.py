"""Inputs whose results each rank can work out for itself, and ways to check what came."""

import contextlib
import time

import pytest
import torch
import torch.distributed as dist

# Too many elements for a send to finish before its receive is posted.
LARGE = 1 << 20


def values(rank, *shape):
    """Differs between ranks and neighbouring elements, and stays exact in sums."""
    return (torch.arange(torch.Size(shape).numel()) % 1021 + 1000.0 * rank).reshape(shape)


def total(size, *shape):
    return sum(values(rank, *shape) for rank in range(size))


def same(got, expected):
    torch.testing.assert_close(got, expected, rtol=0, atol=0, equal_nan=True, check_device=False)


def cpu_backend():
    """Calls on it skip the checks and conversions of PyTorch's own layers."""
    return dist.group.WORLD._get_backend(torch.device("cpu"))


def fails(pattern):
    return pytest.raises(dist.DistBackendError, match=pattern)


@contextlib.contextmanager
def first_on(leader):
    """The others enter the block when `leader` has left it, so its calls there stay pending."""
    rank, tag = dist.get_rank(), 999
    if rank != leader:
        dist.recv(torch.empty(1), leader, tag=tag)
    yield
    for peer in range(dist.get_world_size()) if rank == leader else ():
        if peer != leader:
            dist.send(torch.ones(1), peer, tag=tag)


def eventually(condition):
    """The time limit is that of the ranks."""
    while not condition():
        time.sleep(0.002)
