"""The options and the training loop that the PyTorch examples share."""

import argparse
import statistics
import time
from collections.abc import Iterable

import torch
import torch.distributed as dist
from language_model import next_token_loss
from torch import Tensor, nn


def make_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--backend", default="eccl", help="such as eccl or gloo")
    parser.add_argument("--steps", type=positive, default=50, help="optimizer steps")
    parser.add_argument("--batch", type=positive, default=8, help="sequences a step, in all")
    parser.add_argument("--width", type=positive, default=256, help="the model's width")
    parser.add_argument("--layers", type=positive, default=4, help="the model's depth")
    return parser


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def train(model: nn.Module, batches: Iterable[Tensor]) -> None:
    """Rank 0 prints each step's loss, averaged over the ranks, and then the median step time."""
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    seconds = []
    for step, batch in enumerate(batches, start=1):
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = next_token_loss(model, batch)
        loss.backward()
        optimizer.step()
        total = loss.detach()
        dist.all_reduce(total)
        seconds.append(time.perf_counter() - start)
        report(f"step {step}: loss {total / dist.get_world_size():.6f}")
    report(f"{dist.get_backend()}: median step {1000 * statistics.median(seconds):.2f} ms")


def report(line: str) -> None:
    if dist.get_rank() == 0:
        print(line, flush=True)
