"""Inputs whose results each rank can compute for itself, and checks of the results."""

import contextlib
import signal
import time
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

# Too many elements for a send to finish before its receive is posted.
LARGE = 1 << 20


def values(rank, *shape):
    """Returns values that differ between ranks and neighbours, and whose sums are exact."""
    return (torch.arange(torch.Size(shape).numel()) % 1021 + 1000.0 * rank).reshape(shape)


def total(size, *shape):
    return sum(values(rank, *shape) for rank in range(size))


def same(got, expected):
    torch.testing.assert_close(got, expected, rtol=0, atol=0, equal_nan=True, check_device=False)


def cpu_backend():
    """Returns the backend itself, whose calls skip PyTorch's own checks and conversions."""
    return dist.group.WORLD._get_backend(torch.device("cpu"))


def fails(pattern):
    return pytest.raises(dist.DistBackendError, match=pattern)


@contextlib.contextmanager
def first_on(leader):
    """The other ranks enter the block after `leader` has left it, so its calls stay pending."""
    rank, tag = dist.get_rank(), 999
    if rank != leader:
        dist.recv(torch.empty(1), leader, tag=tag)
    yield
    for peer in range(dist.get_world_size()) if rank == leader else ():
        if peer != leader:
            dist.send(torch.ones(1), peer, tag=tag)


def eventually(condition):
    """Waits until `condition` holds. run_ranks enforces the time limit."""
    while not condition():
        time.sleep(0.002)


def when_blocked(action):
    """Calls `action` from a signal handler, once the main thread is waiting inside ECCL."""

    def look(_, frame):
        file, function = Path(frame.f_code.co_filename).parts[-2:], frame.f_code.co_name
        # A wait in the backend runs the handlers by calling an empty function of extension.py.
        is_in_backend = (file, function) == (("eccl", "extension.py"), "<lambda>")
        if is_in_backend or file == ("eccl", "rendezvous.py"):
            action()
        else:
            signal.setitimer(signal.ITIMER_REAL, 0.01)

    signal.signal(signal.SIGALRM, look)
    signal.setitimer(signal.ITIMER_REAL, 0.01)
