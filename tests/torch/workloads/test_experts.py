"""A mixture of experts, one to a rank: all-to-all with uneven and zero splits, in both passes."""

import pytest
import torch
import torch.distributed as dist
from ranks import on_ranks
from reference import WIDTH, make_model
from torch.distributed._functional_collectives import all_to_all_single_autograd

# How many tokens each rank (a row) has for each expert (a column).
ROUTINGS = {
    "uneven": [[1, 5, 2], [7, 3, 4], [2, 1, 9]],
    "some zeros": [[0, 5, 2], [7, 0, 0], [0, 1, 9]],
    "a rank without tokens and an idle expert": [[3, 0, 2], [0, 0, 0], [1, 0, 4]],
    "no tokens at all": [[0, 0, 0], [0, 0, 0], [0, 0, 0]],
    "megabytes beside zeros": [[0, 60_000, 1], [2, 0, 0], [30_000, 0, 3]],
}


def tokens_of(rank, routing):
    generator = torch.Generator().manual_seed(rank)
    shape = (sum(routing[rank]), WIDTH)
    return torch.randn(shape, generator=generator, dtype=torch.float64, requires_grad=True)


def exchange(rows, receive, send):
    return all_to_all_single_autograd(rows, receive, send, dist.group.WORLD)


@pytest.mark.parametrize("routing", ROUTINGS.values(), ids=ROUTINGS)
@on_ranks(3)
def test_outputs_and_gradients(rank, size, routing):
    send = routing[rank]
    counts = torch.empty(size, dtype=torch.int64)
    dist.all_to_all_single(counts, torch.tensor(send))
    receive = counts.tolist()
    expert, tokens = make_model(size).double()[rank], tokens_of(rank, routing)
    outputs = exchange(expert(exchange(tokens, receive, send)), send, receive)
    outputs.square().sum().backward()

    experts = make_model(size).double()
    all_tokens = [tokens_of(peer, routing) for peer in range(size)]
    all_outputs = [
        torch.cat([experts[index](part) for index, part in enumerate(rows.split(splits))])
        for rows, splits in zip(all_tokens, routing, strict=True)
    ]
    torch.cat(all_outputs).square().sum().backward()

    torch.testing.assert_close(outputs, all_outputs[rank])
    torch.testing.assert_close(tokens.grad, all_tokens[rank].grad)
    torch.testing.assert_close(
        [parameter.grad for parameter in expert.parameters()],
        [parameter.grad for parameter in experts[rank].parameters()],
    )
