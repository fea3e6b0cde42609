"""torch.distributed.pipelining against one process that holds every stage."""

import pytest
import torch
from ranks import on_ranks
from reference import assert_same_weights, batches, make_model, make_optimizer, train
from torch import nn
from torch.distributed import pipelining

pytestmark = pytest.mark.costly

MICROBATCHES = 6


def interleaved_placement(rank, size):
    return [rank, size + rank]


def v_placement(rank, size):
    return [rank, 2 * size - 1 - rank]


def one_stage_per_rank(rank, size):
    return [rank]


@pytest.mark.parametrize(
    ("schedule_type", "placement"),
    [
        (pipelining.ScheduleGPipe, one_stage_per_rank),
        (pipelining.Schedule1F1B, one_stage_per_rank),
        (pipelining.ScheduleInterleaved1F1B, interleaved_placement),
        (pipelining.ScheduleZBVZeroBubble, v_placement),
    ],
)
@on_ranks(3)
def test_training(rank, size, schedule_type, placement):
    own = placement(rank, size)
    count = len(own) * size
    model = make_model(count)
    stages = [pipelining.PipelineStage(model[i], i, count, torch.device("cpu")) for i in own]
    schedule = schedule_type(
        stages if len(stages) > 1 else stages[0], MICROBATCHES, loss_fn=nn.functional.mse_loss
    )
    optimizer = make_optimizer(model)
    for inputs, targets in batches():
        optimizer.zero_grad()
        schedule.step(*([inputs] if 0 in own else []), target=targets if count - 1 in own else None)
        optimizer.step()
    reference = train(make_model(count), batches())
    for index in own:
        assert_same_weights(model[index], reference[index])
