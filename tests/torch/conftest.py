"""Prepares the process from which ranks.py forks the ranks. The package must be installed."""

import os

# Before PyTorch reads them. OpenMP's threads would not survive a fork.
os.environ.update(ECCL_SOCKET_IFNAME="lo", GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1")


def pytest_sessionstart():
    """Compiles and loads the extension once, outside every test's time limit."""
    from eccl import extension

    extension.load()
