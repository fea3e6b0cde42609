"""DTensor on a mesh of 2 by 2 ranks against plain tensors in one process."""

import itertools

import pytest
import torch
from ranks import on_ranks
from reference import assert_same_weights, batches, make_model, train
from sharding import make_mesh, shard, split_layers
from torch.distributed.tensor import Replicate, Shard, distribute_tensor

pytestmark = pytest.mark.costly

LAYOUTS = list(itertools.product([Replicate(), Shard(0), Shard(1)], repeat=2))


def whole_numbers(rows, columns, seed=0):
    """Returns integers, whose sums and products are exact in any order."""
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(-9, 10, (rows, columns), generator=generator).float()


@on_ranks(4)
def test_tensor_parallel_with_data_parallel(rank, size):
    mesh = make_mesh(data=2, tensor=2)
    model = shard(split_layers(make_model(), mesh["tensor"]), mesh["data"])
    train(model, batches(share=mesh.get_local_rank("data"), of=2))
    assert model[0].up.weight.to_local().numel() == model[0].up.weight.numel() / size
    assert_same_weights(model, train(make_model(), batches()))


@on_ranks(4)
def test_every_change_of_layout_with_uneven_shards(rank, size):
    mesh = make_mesh(rows=2, columns=2)
    whole = whole_numbers(7, 5)
    for before, after in itertools.product(LAYOUTS, repeat=2):
        # Only rank 0's values may count.
        spread = distribute_tensor(whole + rank, mesh, before).redistribute(mesh, after)
        assert torch.equal(spread.full_tensor(), whole), (before, after)


@on_ranks(4)
def test_partial_products_reduce_to_every_layout(rank, size):
    mesh = make_mesh(rows=2, columns=2)
    left, right = whole_numbers(7, 8), whole_numbers(8, 5, seed=1)
    columns = distribute_tensor(left, mesh, [Shard(1)] * 2)
    product = columns @ distribute_tensor(right, mesh, [Shard(0)] * 2)
    assert all(placement.is_partial() for placement in product.placements)
    for layout in LAYOUTS:
        assert torch.equal(product.redistribute(mesh, layout).full_tensor(), left @ right), layout
