"""A small transformer and a task that needs no download: predicting how a count goes on."""

import torch
from torch import Tensor, nn
from torch.nn import functional

VOCABULARY = 64
CONTEXT = 64
HEAD_WIDTH = 32


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(width)
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width, bias=False)
        self.value = nn.Linear(width, width)
        self.output = nn.Linear(width, width)
        self.feed_forward_norm = nn.LayerNorm(width)
        self.up = nn.Linear(width, 4 * width)
        self.down = nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attend(self.attention_norm(x))
        update: Tensor = self.down(functional.gelu(self.up(self.feed_forward_norm(x))))
        return x + update

    def attend(self, x: Tensor) -> Tensor:
        # The count of heads is left open: with tensor parallelism a rank has only some of them.
        query, key, value = (
            layer(x).unflatten(-1, (-1, HEAD_WIDTH)).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        heads = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        attended: Tensor = self.output(heads.transpose(1, 2).flatten(2))
        return attended


def make_model(width: int, layers: int) -> nn.Sequential:
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Embedding(VOCABULARY, width),
        *(Block(width) for _ in range(layers)),
        nn.LayerNorm(width),
        nn.Linear(width, VOCABULARY),
    )


def make_batch(step: int, sequences: int) -> Tensor:
    """Each sequence counts from its own start by its own stride. Every rank gets the same batch."""
    generator = torch.Generator().manual_seed(step)
    starts = torch.randint(VOCABULARY, (sequences, 1), generator=generator)
    strides = torch.randint(1, 4, (sequences, 1), generator=generator)
    return (starts + strides * torch.arange(CONTEXT + 1)) % VOCABULARY


def next_token_loss(model: nn.Module, batch: Tensor) -> Tensor:
    logits = model(batch[:, :-1])
    return functional.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten())
