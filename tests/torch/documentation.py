"""Runs the Python examples of docs/pytorch.md as they are written there."""

import re
from pathlib import Path

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

PAGE = Path(__file__).resolve().parents[2] / "docs" / "pytorch.md"


def run_example(heading, **names):
    """Runs a section's example and returns its variables. `names` are the example's inputs."""
    section = PAGE.read_text().split(f"\n## {heading}\n")[1].partition("\n## ")[0]
    (example,) = re.findall(r"^```python\n(.*?)^```", section, re.M | re.S)
    names |= {"torch": torch, "dist": dist, "DistributedDataParallel": DistributedDataParallel}
    exec(example, names)
    return names
