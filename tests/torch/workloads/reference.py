"""A small model, its data, and training without any communication to compare with.

Every rank works the reference out for itself: the test process must not run autograd, whose threads
would not survive the next fork.
"""

import torch
from torch import nn
from torch.distributed.tensor import DTensor

WIDTH = 10
STEPS = 3
ROWS = 12


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.up = nn.Linear(WIDTH, 16)
        self.down = nn.Linear(16, WIDTH)

    def forward(self, x):
        return x + self.down(self.up(self.norm(x)).tanh())


def make_model(blocks=2, seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(*(Block() for _ in range(blocks)))


def make_optimizer(model):
    """Unlike Adam, SGD shows a gradient of the wrong scale."""
    return torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)


def batches(steps=range(STEPS), *, share=0, of=1):
    """The inputs and targets of each step, or one of `of` equal shares of their rows."""
    for step in steps:
        both = torch.randn(2, ROWS, WIDTH, generator=torch.Generator().manual_seed(step))
        yield both.chunk(of, dim=1)[share].unbind()


def loss_of(model, inputs, targets):
    return nn.functional.mse_loss(model(inputs).float(), targets)


def train(model, data, optimizer=None):
    optimizer = optimizer or make_optimizer(model)
    for inputs, targets in data:
        optimizer.zero_grad()
        loss_of(model, inputs, targets).backward()
        optimizer.step()
    return model


def assert_same_weights(model, reference, **tolerances):
    torch.testing.assert_close(_weights(model), _weights(reference), **tolerances)


def _weights(model):
    return [p.full_tensor() if isinstance(p, DTensor) else p for p in model.parameters()]
