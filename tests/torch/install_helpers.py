"""Helpers for the tests of installation and first use."""

import os
import subprocess
import sys
from pathlib import Path

import torch
from eccl import cache
from ranks import run_python

# A user's program on as many ranks as its argument says. It never imports eccl.
JOB = """
import os, sys, tempfile, torch, torch.distributed as dist
size, path = int(sys.argv[1]), tempfile.mktemp(dir=".")
def run(rank):
    dist.init_process_group("eccl", store=dist.FileStore(path, size), rank=rank, world_size=size)
    tensor = torch.tensor(rank + 1)
    dist.all_reduce(tensor)
    assert tensor == size * (size + 1) // 2
    if rank == 0:
        print(*{line.split()[-1] for line in open("/proc/self/maps") if ".so" in line}, sep="\\n")
    sys.exit()
ranks = [os.fork() or run(rank) for rank in range(size)]
sys.exit(any([os.waitpid(pid, 0)[1] for pid in ranks]))
"""


def run_job(folder, size=2, **options):
    """Runs JOB, whose output lists the libraries that rank 0 loaded."""
    return run_python("-c", JOB, size, cwd=folder, **options)


def compiled_extension():
    return cache.find(cache.user_folder_first())


def environment(**changes):
    """Returns this process's environment with `changes` applied. None removes a variable."""
    merged = os.environ | changes
    return {name: str(value) for name, value in merged.items() if value is not None}


def make_virtual_environment(folder):
    """Returns the new interpreter, which sees this PyTorch and pip, and its site-packages."""
    subprocess.run(
        [sys.executable, "-m", "venv", "--without-pip", "--system-site-packages", folder],
        check=True,
    )
    (site_packages,) = folder.glob("lib/python3.*[0-9]/site-packages")
    (site_packages / "pytorch.pth").write_text(str(Path(torch.__file__).parents[1]))
    return folder / "bin" / "python", site_packages
