"""The section of torch_perf.py that times whole steps of a small Llama.

Without communication, a training step runs the same code on PyTorch's fake backend.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import Any, cast

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.algorithms.ddp_comm_hooks.debugging_hooks import noop_hook
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard
from torch.nn import functional
from torch_peers import AllReduce, Peers
from torch_timing import Call, Table, Times, repeating

VOCABULARY, WIDTH, HEAD_WIDTH, HEADS, HIDDEN, LAYERS = 2048, 256, 32, 8, 704, 4
BATCH, CONTEXT = 2, 64
FLOOR = "no communication"


def rotate(x: Tensor, angles: Tensor) -> Tensor:
    left, right = x.chunk(2, -1)
    cos, sin = angles.cos(), angles.sin()
    return torch.cat([left * cos - right * sin, left * sin + right * cos], -1)


class Layer(nn.Module):
    """One of `parts` shares of a layer's heads and hidden units. `all_reduce` sums the shares."""

    def __init__(self, parts: int, all_reduce: AllReduce) -> None:
        super().__init__()
        heads, hidden = max(1, HEADS // parts), max(1, HIDDEN // parts)
        self.all_reduce = all_reduce
        self.attention_norm, self.mlp_norm = nn.RMSNorm(WIDTH), nn.RMSNorm(WIDTH)
        self.qkv = nn.Linear(WIDTH, 3 * heads * HEAD_WIDTH, bias=False)
        self.out = nn.Linear(heads * HEAD_WIDTH, WIDTH, bias=False)
        self.gate_and_up = nn.Linear(WIDTH, 2 * hidden, bias=False)
        self.down = nn.Linear(hidden, WIDTH, bias=False)
        self.cache = torch.zeros(2, 1, heads, CONTEXT, HEAD_WIDTH)

    def forward(self, x: Tensor, angles: Tensor) -> Tensor:
        """A single token is the last of the context, whose other keys and values are cached."""
        projected = self.qkv(self.attention_norm(x)).unflatten(-1, (3, -1, HEAD_WIDTH))
        query, key, value = projected.permute(2, 0, 3, 1, 4)
        query, key = rotate(query, angles), rotate(key, angles)
        decodes = x.shape[1] == 1
        if decodes:
            self.cache[:, :, :, -1:] = torch.stack([key, value])
            key, value = self.cache
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=not decodes)
        x = x + self.summed(self.out(attended.transpose(1, 2).flatten(2)))
        gate, up = self.gate_and_up(self.mlp_norm(x)).chunk(2, -1)
        return x + self.summed(self.down(functional.silu(gate) * up))

    def summed(self, share: Tensor) -> Tensor:
        self.all_reduce(share)
        return share


class Llama(nn.Module):
    def __init__(self, parts: int = 1, all_reduce: AllReduce = id) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.layers = nn.ModuleList(Layer(parts, all_reduce) for _ in range(LAYERS))
        self.norm, self.head = nn.RMSNorm(WIDTH), nn.Linear(WIDTH, VOCABULARY, bias=False)
        frequencies = 10_000 ** -torch.linspace(0, 1, HEAD_WIDTH // 2)
        self.angles = torch.outer(torch.arange(CONTEXT), frequencies)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.embedding(tokens)
        for layer in self.layers:
            x = layer(x, self.angles[-tokens.shape[1] :])
        return cast(Tensor, self.head(self.norm(x)))


def with_ddp(group: Any) -> nn.Module:
    model = nn.parallel.DistributedDataParallel(Llama(), process_group=group)
    if dist.get_backend(group) == "fake":  # its futures hold no tensor, which DDP needs
        model.register_comm_hook(None, noop_hook)
    return model


def with_fsdp(group: Any) -> nn.Module:
    model, mesh = Llama(), DeviceMesh.from_group(group, "cpu")
    for module in [*model.layers, model]:
        fully_shard(module, mesh=mesh)
    return model


def training_step(model: nn.Module) -> Call:
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    generator = torch.Generator().manual_seed(dist.get_rank())
    tokens = torch.randint(VOCABULARY, (BATCH, CONTEXT + 1), generator=generator)

    def step() -> None:
        optimizer.zero_grad()
        logits = model(tokens[:, :-1])
        functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten()).backward()
        optimizer.step()

    return step


def decoding_step(all_reduce: AllReduce) -> Call:
    model, token = Llama(dist.get_world_size(), all_reduce), torch.zeros(1, 1, dtype=torch.long)
    return torch.inference_mode()(lambda: model(token).argmax())


def time_steps(peers: Peers, options: argparse.Namespace) -> None:
    def compare(name: str, steps: dict[str, Call]) -> None:
        sides = {way: repeating(step) for way, step in steps.items()}
        times = Times(sides, 3 * options.rounds, turn_seconds=0.03)
        for way in steps:
            table.add(f"{name}, {way}", times.of(way), times.ratio(way, FLOOR))

    # The fake backend leaves results unwritten, and denormal numbers in them would slow its steps.
    torch.set_flush_denormal(True)
    table = Table("Steps of a small Llama", "step", "time", f"ratio to {FLOOR}")
    groups = {FLOOR if name == "fake" else name: group for name, group in peers.groups.items()}
    wrappers: dict[str, Callable[[Any], nn.Module]] = {"DDP": with_ddp, "FSDP2": with_fsdp}
    for name, wrap in wrappers.items():
        compare(name, {way: training_step(wrap(group)) for way, group in groups.items()})
    ways = peers.all_reduces(torch.float32) | {FLOOR: id}
    compare("decoding", {way: decoding_step(all_reduce) for way, all_reduce in ways.items()})
    torch.set_flush_denormal(False)
