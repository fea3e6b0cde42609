"""DDP fed by DataLoader workers, which are forked from a rank that has a live group."""

import pytest
import torch
import torch.distributed as dist
from ranks import on_ranks
from reference import ROWS, assert_same_weights, batches, make_model, train
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

EPOCHS = 3


@pytest.mark.parametrize("persistent", [False, True])
@on_ranks(2)
def test_workers_come_and_go_with_operations_in_flight(rank, size, persistent):
    dataset = TensorDataset(*map(torch.cat, zip(*batches(), strict=True)))
    loader = DataLoader(
        dataset,
        batch_size=ROWS // size,
        sampler=DistributedSampler(dataset, shuffle=False),
        num_workers=2,
        multiprocessing_context="fork",
        persistent_workers=persistent,
    )

    def epochs():
        for _ in range(EPOCHS):
            # Fork makes these pages copy-on-write while the library is using them.
            ones = torch.ones(1 << 20)
            work = dist.all_reduce(ones, async_op=True)
            yield from loader
            work.wait()
            assert ones.eq(size).all()

    model = train(DistributedDataParallel(make_model()), epochs())
    assert_same_weights(model, train(make_model(), list(batches()) * EPOCHS))
