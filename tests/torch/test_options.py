"""eccl.Options, as the pg_options of a group."""

import os

import eccl
import pytest
import torch
import torch.distributed as dist
from checks import fails, same
from ranks import on_ranks

COUNT = 100_000


def normal(rank):
    return torch.randn(COUNT, generator=torch.Generator().manual_seed(rank))


def sum_in(group, rank):
    tensor = normal(rank)
    dist.all_reduce(tensor, group=group)
    return tensor


@pytest.mark.parametrize(
    ("arguments", "error", "text"),
    [
        ({"quantize_bits": 4}, ValueError, "0 or 8, not 4"),
        ({"quantize_bits": "8"}, ValueError, "0 or 8, not '8'"),
        ({"deterministic": "no"}, TypeError, "True or False"),
        ({"deterministic": True, "quantize_bits": 8}, ValueError, "cannot be combined"),
    ],
)
def test_bad_options_are_refused(arguments, error, text):
    with pytest.raises(error, match=text):
        eccl.Options(**arguments)


@on_ranks(2)
def test_only_the_group_that_asks_is_rounded(rank, size):
    os.environ["ECCL_HOSTID"] = str(rank)
    exact = normal(0) + normal(1)
    rounded = sum_in(dist.new_group(pg_options=eccl.Options(quantize_bits=8)), rank)
    bound = 2 * (normal(0).abs().max() + normal(1).abs().max()) / 127
    assert 0 < (rounded - exact).abs().max() < bound
    first = rounded.clone()
    dist.broadcast(first, 0)
    same(rounded, first)
    same(sum_in(dist.new_group(pg_options=eccl.Options()), rank), exact)


@on_ranks(3)
def test_a_deterministic_group_sums_in_rank_order(rank, size):
    os.environ["ECCL_ALGO"] = "ring"
    in_order = normal(0) + normal(1) + normal(2)
    assert not torch.equal(sum_in(dist.new_group(), rank), in_order)
    same(sum_in(dist.new_group(pg_options=eccl.Options(deterministic=True)), rank), in_order)


@on_ranks(2)
def test_ranks_must_agree(rank, size):
    with fails("differ in .*quantizeBits"):
        dist.new_group(pg_options=eccl.Options(quantize_bits=8 * rank))


@on_ranks(1)
def test_another_backends_options_cause_a_warning(rank, size):
    with pytest.warns(UserWarning, match="it takes eccl.Options"):
        group = dist.new_group(pg_options=dist.ProcessGroupGloo._Options())
    same(sum_in(group, rank), normal(rank))
