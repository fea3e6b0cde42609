"""Training that stops at a distributed checkpoint and resumes, against one unbroken process."""

import pytest
import torch
import torch.distributed.checkpoint as checkpoint
from ranks import run_ranks
from reference import assert_same_weights, batches, make_model, make_optimizer, train
from sharding import make_mesh, shard, split_layers
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict

pytestmark = pytest.mark.costly

BEFORE, AFTER = range(2), range(2, 4)


def state_of(model, optimizer):
    return dict(zip(["model", "optimizer"], get_state_dict(model, optimizer), strict=True))


def save_at_once(state, folder, _):
    checkpoint.save(state, checkpoint_id=folder)


def save_while_training(state, folder, train_on):
    """The saving thread needs a group of its own, since collectives match by their order."""
    group = torch.distributed.new_group()
    saved = checkpoint.async_save(state, checkpoint_id=folder, process_group=group)
    train_on()
    saved.result()


@pytest.mark.parametrize("save", [save_at_once, save_while_training])
def test_resuming_on_another_mesh(save, tmp_path):
    def first_job(rank, size):
        model = shard(make_model(), make_mesh(data=size))
        optimizer = make_optimizer(model)
        train(model, batches(BEFORE, share=rank, of=size), optimizer)
        later = batches(AFTER, share=rank, of=size)
        save(state_of(model, optimizer), tmp_path, lambda: train(model, later, optimizer))

    def second_job(rank, size):
        model = split_layers(make_model(seed=1), make_mesh(tensor=size))
        optimizer = make_optimizer(model)
        state = state_of(model, optimizer)
        checkpoint.load(state, checkpoint_id=tmp_path)
        set_state_dict(
            model, optimizer, model_state_dict=state["model"], optim_state_dict=state["optimizer"]
        )
        train(model, batches(AFTER), optimizer)
        assert_same_weights(model, train(make_model(), batches([*BEFORE, *AFTER])))

    run_ranks(first_job, 3)
    run_ranks(second_job, 2)
