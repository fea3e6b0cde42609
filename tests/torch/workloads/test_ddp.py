"""DistributedDataParallel against one process that trains on the whole batch."""

import pytest
import torch
import torch.distributed as dist
from ranks import on_ranks
from reference import (
    ROWS,
    STEPS,
    WIDTH,
    assert_same_weights,
    batches,
    loss_of,
    make_model,
    make_optimizer,
    train,
)
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.algorithms.join import Join
from torch.nn.parallel import DistributedDataParallel

# A few hundred bytes, so that several all-reduces are in flight during one backward pass.
SMALL_BUCKET_MB = 0.0005


def train_on_shares(model, shares_of_steps, size):
    """One process does what `size` ranks would: it averages the gradients of a step's shares."""
    optimizer = make_optimizer(model)
    for shares in shares_of_steps:
        optimizer.zero_grad()
        sum(loss_of(model, *share) / size for share in shares).backward()
        optimizer.step()
    return model


@pytest.mark.parametrize("options", [{}, {"gradient_as_bucket_view": True, "static_graph": True}])
@on_ranks(3)
def test_training_starts_from_the_weights_of_rank_0(rank, size, options):
    model = DistributedDataParallel(make_model(seed=rank), bucket_cap_mb=SMALL_BUCKET_MB, **options)
    train(model, batches(share=rank, of=size))
    assert_same_weights(model, train(make_model(), batches()))


class Branches(nn.Module):
    """Takes the branch that the first input names."""

    def __init__(self, count):
        super().__init__()
        self.branches = make_model(count)

    def forward(self, x):
        return self.branches[int(x[0, 0])](x)


@on_ranks(3)
def test_unused_parameters(rank, size):
    def routed(share):
        for step, (inputs, targets) in enumerate(batches(share=share, of=size)):
            inputs[0, 0] = (share * step) % size
            yield inputs, targets

    model = DistributedDataParallel(
        Branches(size + 1), find_unused_parameters=True, bucket_cap_mb=SMALL_BUCKET_MB
    )
    train(model, routed(rank))
    shares = zip(*map(routed, range(size)), strict=True)
    assert_same_weights(model, train_on_shares(Branches(size + 1), shares, size))
    assert all(parameter.grad is None for parameter in model.module.branches[size].parameters())


@on_ranks(3)
def test_join_with_uneven_inputs(rank, size):
    lengths = [2, 5, 0]
    data = [list(batches(range(lengths[share]), share=share, of=size)) for share in range(size)]
    model = DistributedDataParallel(make_model(), bucket_cap_mb=SMALL_BUCKET_MB)
    with Join([model]):
        train(model, data[rank])
    shares = [[own[step] for own in data if step < len(own)] for step in range(max(lengths))]
    assert_same_weights(model, train_on_shares(make_model(), shares, size))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@on_ranks(2)
def test_half_precision_compression_hook(rank, size, dtype):
    def rounded_gradients(share):
        alone = make_model()
        loss_of(alone, *next(batches(share=share, of=size))).backward()
        return [parameter.grad.to(dtype) / size for parameter in alone.parameters()]

    model = DistributedDataParallel(make_model(), bucket_cap_mb=SMALL_BUCKET_MB)
    # Both compression hooks call this function. DDP allows bf16_compress_hook only with NCCL.
    model.register_comm_hook(
        None, lambda group, bucket: default_hooks._compress_hook(dtype, group, bucket)
    )
    loss_of(model, *next(batches(share=rank, of=size))).backward()
    expected = [
        sum(terms).float() for terms in zip(*map(rounded_gradients, range(size)), strict=True)
    ]
    gradients = [parameter.grad for parameter in model.parameters()]
    torch.testing.assert_close(gradients, expected, rtol=0, atol=0)


@on_ranks(2)
def test_power_sgd_compression_hook(rank, size):
    """The hook's callbacks start all-reduces and wait for them. Low-rank gradients stay exact."""

    def make_wide_layer():
        torch.manual_seed(0)
        return nn.Linear(8 * WIDTH, 8 * WIDTH)

    def widened(data):
        return ((inputs.repeat(1, 8), targets.repeat(1, 8)) for inputs, targets in data)

    steps = range(2 + STEPS)
    state = powerSGD_hook.PowerSGDState(
        None, matrix_approximation_rank=WIDTH, start_powerSGD_iter=2
    )
    model = DistributedDataParallel(make_wide_layer())
    model.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
    train(model, widened(batches(steps, share=rank, of=size)))
    compression_rate, _, _ = state.compression_stats()
    assert compression_rate > 2
    reference = train(make_wide_layer(), widened(batches(steps)))
    assert_same_weights(model, reference, rtol=0, atol=1e-4)


HOOKS = {
    "none": lambda model: None,
    "C++": lambda model: model._register_builtin_comm_hook(dist.BuiltinCommHookType.FP16_COMPRESS),
    "Python": lambda model: model.register_comm_hook(None, default_hooks.allreduce_hook),
    "PowerSGD": lambda model: model.register_comm_hook(
        powerSGD_hook.PowerSGDState(None, start_powerSGD_iter=2), powerSGD_hook.powerSGD_hook
    ),
}


@pytest.mark.parametrize("hook", HOOKS)
@on_ranks(2)
def test_buckets_overlap_with_the_backward_pass_and_pair_up(rank, size, hook):
    """Rank 1 starts its backward pass only when rank 0 has issued all its buckets."""
    layers = nn.Sequential(*(nn.Linear(32, 32) for _ in range(8)))
    model = DistributedDataParallel(layers, bucket_cap_mb=0.004)
    HOOKS[hook](model)
    for step in range(12):
        inputs = torch.full((2, 32), rank + 1.0 + step, requires_grad=True)
        model.zero_grad()
        loss = model(inputs).square().mean()
        if step % 2 == 0:
            loss.backward()
        elif rank == 0:
            inputs.register_hook(lambda _: dist.send(torch.ones(1), 1))
            loss.backward()
        else:
            dist.recv(torch.empty(1), 0)
            loss.backward()
        gradients = torch.cat([parameter.grad.flatten() for parameter in layers.parameters()])
        both = torch.empty(size, len(gradients))
        dist.all_gather(list(both), gradients)
        assert both[0].any() and torch.equal(both[0], both[1])


@on_ranks(3)
def test_sparse_gradients(rank, size):
    def make_embedding():
        torch.manual_seed(0)
        return nn.Embedding(ROWS, WIDTH, sparse=True)

    def lookups(data):
        return ((inputs.argmax(dim=1), targets) for inputs, targets in data)

    model = DistributedDataParallel(make_embedding())
    train(model, lookups(batches(share=rank, of=size)))
    assert model.module.weight.grad.is_sparse
    assert_same_weights(model, train(make_embedding(), lookups(batches())))
