"""Prepares the process from which ranks.py forks the ranks. The package must be installed."""

import os

import pytest

# These must be set before PyTorch is imported. OpenMP's threads would not survive a fork.
os.environ.update(ECCL_SOCKET_IFNAME="lo", GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1")


@pytest.fixture(params=["shm", "tcp", pytest.param("ofi", marks=pytest.mark.costly)])
def each_transport(request, monkeypatch):
    monkeypatch.setenv("ECCL_TRANSPORT", request.param)
    monkeypatch.setenv("ECCL_OFI_PROVIDER", "tcp;ofi_rxm")
    monkeypatch.setenv("FI_TCP_IFACE", "lo")


def pytest_sessionstart():
    """Does once, outside every time limit, what each rank would otherwise do on first use."""
    import torch
    from eccl import extension

    extension.load()
    torch.testing.assert_close(torch.ones(1), torch.ones(1))  # its first call imports modules
