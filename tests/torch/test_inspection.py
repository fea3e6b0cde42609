"""Looking into a running job: PyTorch's Flight Recorder, and `python -m eccl status`."""

import json
import os
import pickle

import eccl
import pytest
import torch
import torch.distributed as dist
from checks import eventually
from ranks import on_ranks, run_python, run_ranks

bindings = torch._C._distributed_c10d
needs_recorder = pytest.mark.skipif(
    torch.__version__ < "2.16", reason="this PyTorch records only its own backends"
)


def join(name, folder, rank, size, **settings):
    os.environ.update(settings)
    if name == "gloo":
        eccl.replace_gloo()
    store = dist.FileStore(str(folder / "store"), size)
    dist.init_process_group(name, store=store, rank=rank, world_size=size)


def entries():
    return pickle.loads(bindings._dump_fr_trace()).get("entries", [])


def analyse(folder):
    """Returns the database of PyTorch's analyser."""
    from torch.distributed.flight_recorder.components import builder, config_manager, loader

    options = config_manager.JobConfig().parse_args([str(folder), "--prefix", "dump"])
    details, version = loader.read_dir(options)
    return builder.build_db(details, options, version)


@needs_recorder
@pytest.mark.parametrize("name", ["eccl", "gloo"])
def test_the_analyser_finds_the_rank_that_missed_a_call(name, tmp_path):
    def record(rank, size):
        join(name, tmp_path, rank, size, TORCH_FR_BUFFER_SIZE="100")
        dist.all_reduce(torch.ones(3))
        eccl.all_reduce(torch.ones(4))
        dist.broadcast(torch.ones(5, dtype=torch.int64), 0, async_op=True).wait()
        last = dist.all_reduce(torch.ones(6), async_op=True) if rank == 0 else None
        (tmp_path / f"dump{rank}").write_bytes(bindings._dump_fr_trace())
        found = [(e["profiling_name"], e["input_sizes"], e["retired"]) for e in entries()]
        eventually((tmp_path / "dump0").exists)
        (last or dist.all_reduce(torch.ones(6), async_op=True)).wait()
        return found

    first, second = run_ranks(record, 2, backend=None)
    assert second == [
        ("gloo:all_reduce", [[3]], True),
        ("gloo:all_reduce", [[4]], True),
        ("gloo:broadcast", [[5]], True),
    ]
    assert first == [*second, ("gloo:all_reduce", [[6]], False)]
    missing = [collective.missing_ranks for collective in analyse(tmp_path).collectives]
    assert missing == [None, None, None, {1}]


@needs_recorder
@pytest.mark.parametrize("name", ["eccl", "gloo"])
@on_ranks(2, backend=None)
def test_messages_and_later_groups_are_recorded(rank, size, name, tmp_path):
    join(name, tmp_path, rank, size, TORCH_FR_BUFFER_SIZE="100")
    (dist.recv if rank else dist.send)(torch.ones(2), 1 - rank)
    group = dist.new_group(group_desc="later")
    dist.barrier(group)
    dist.destroy_process_group(group)
    message, barrier = entries()
    assert (message["is_p2p"], message["retired"]) == (True, True)
    assert barrier["process_group"][1] == "later"


@needs_recorder
@pytest.mark.parametrize("name", ["eccl", "gloo"])
@on_ranks(1, backend=None)
def test_nothing_is_recorded_unasked(rank, size, name, tmp_path):
    join(name, tmp_path, rank, size)
    dist.all_reduce(torch.ones(1))
    assert not entries()


@needs_recorder
@on_ranks(1, backend="cpu:eccl,cuda:gloo")
def test_a_group_that_is_recorded_for_another_backend_shows_no_stall(rank, size):
    dist.all_reduce(torch.ones(1))
    assert [entry for entry in entries() if not entry["retired"]] == []


@on_ranks(2)
def test_the_status_of_a_stuck_job(rank, size):
    dist.barrier()
    if rank == 0:
        dist.all_reduce(torch.ones(7))
        return

    def states():
        found = json.loads(run_python("-m", "eccl", "status", "--json").stdout)["communicators"]
        (own,) = (c for c in found if c["ranks"][-1].get("pid") == os.getpid())
        return [each["state"] for each in own["ranks"]]

    eventually(lambda: states() == ["waiting", "behind"])
    run = run_python("-X", "importtime", "-m", "eccl", "status")
    assert 'communicator "0": 2 ranks on 1 host' in run.stdout
    assert "all_reduce(count=7, float32, sum)" in run.stdout
    assert f"rank 1 (pid {os.getpid()} on " in run.stdout
    assert "torch" not in run.stderr  # importing it would take most of the time
    dist.all_reduce(torch.ones(7))
