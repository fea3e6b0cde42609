"""FSDP2 against one process that trains on the whole batch. Three ranks make the shards uneven."""

import pytest
import torch
from ranks import on_ranks
from reference import assert_same_weights, batches, loss_of, make_model, train
from sharding import make_mesh, shard
from torch.distributed.fsdp import MixedPrecisionPolicy

pytestmark = pytest.mark.costly


@pytest.mark.parametrize("reshard_after_forward", [True, False])
@on_ranks(3)
def test_training(rank, size, reshard_after_forward):
    model = shard(make_model(), make_mesh(data=size), reshard_after_forward=reshard_after_forward)
    train(model, batches(share=rank, of=size))
    assert_same_weights(model, train(make_model(), batches()))


@pytest.mark.xfail(
    torch.__version__ < "2.8", reason="with any backend, it asserts a GPU event", strict=True
)
@on_ranks(4)
def test_sharded_and_replicated(rank, size):
    model = shard(make_model(), make_mesh(replicas=2, shards=2))
    train(model, batches(share=rank, of=size))
    assert_same_weights(model, train(make_model(), batches()))


@on_ranks(2)
def test_bfloat16(rank, size):
    def gradients_of(share):
        alone = make_model().bfloat16()
        inputs, targets = next(batches(share=share, of=size))
        loss_of(alone, inputs.bfloat16(), targets).backward()
        return [parameter.grad for parameter in alone.parameters()]

    policy = MixedPrecisionPolicy(param_dtype=torch.bfloat16)
    model = shard(make_model(), make_mesh(data=size), mp_policy=policy)
    loss_of(model, *next(batches(share=rank, of=size))).backward()
    expected = [sum(terms) / size for terms in zip(*map(gradients_of, range(size)), strict=True)]
    gradients = [parameter.grad.full_tensor().bfloat16() for parameter in model.parameters()]
    torch.testing.assert_close(gradients, expected, rtol=0, atol=0)


@on_ranks(3)
def test_custom_divide_factor(rank, size):
    """FSDP2 applies the factor with PREMUL_SUM."""
    factor = 8.0
    model, reference = shard(make_model(), make_mesh(data=size)), make_model()
    for block in model:
        newer = getattr(block, "set_gradient_divide_factor", None)
        (newer or block.set_reduce_scatter_divide_factor)(factor)
    loss_of(model, *next(batches(share=rank, of=size))).backward()
    (loss_of(reference, *next(batches())) * size / factor).backward()
    torch.testing.assert_close(
        [parameter.grad.full_tensor() for parameter in model.parameters()],
        [parameter.grad for parameter in reference.parameters()],
    )
