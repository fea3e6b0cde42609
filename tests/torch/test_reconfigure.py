"""c10d's reconfigure, which gives a group any new set of peers."""

import contextlib
import os
import signal
from datetime import timedelta

import eccl
import pytest
import torch
import torch.distributed as dist
from checks import LARGE, fails, same, total, values, when_blocked
from ranks import on_ranks

pytestmark = pytest.mark.skipif(
    not hasattr(dist, "_reconfigure"), reason="this PyTorch has no reconfigure"
)

TIMEOUT = timedelta(seconds=20)


def join(name, folder, rank, size):
    """Returns the store, and the handles of all ranks."""
    if name == "gloo":
        eccl.replace_gloo()
    store = dist.FileStore(str(folder / "store"), -1)
    dist.init_process_group(name, None, TIMEOUT, size, rank, store, enable_reconfigure=True)
    store.set(f"handle {rank}", dist._get_reconfigure_handle())
    return store, [store.get(f"handle {peer}").decode() for peer in range(size)]


def reconfigure_and_sum(uuid, handles):
    dist._reconfigure(uuid, handles, timeout=TIMEOUT).wait()
    rank, size = handles.index(dist._get_reconfigure_handle()), len(handles)
    assert (dist.get_rank(), dist.get_world_size()) == (rank, size)
    for all_reduce in (dist.all_reduce, eccl.all_reduce):
        tensor = values(rank, LARGE)
        all_reduce(tensor)
        same(tensor, total(size, LARGE))


@pytest.mark.parametrize("name", ["eccl", "gloo"])
@on_ranks(3, backend=None)
def test_parting_and_merging_in_another_order(rank, size, name, tmp_path):
    _, handles = join(name, tmp_path, rank, size)
    with fails("has yet to be reconfigured"):
        dist.barrier()
    reconfigure_and_sum(1, handles)
    reconfigure_and_sum(2, [handles[1]] if rank == 1 else handles[::2])
    reconfigure_and_sum(3, handles[::-1])


@on_ranks(3, backend=None, killed=[0])
def test_going_on_after_a_death(rank, size, tmp_path):
    _, handles = join("eccl", tmp_path, rank, size)
    reconfigure_and_sum(1, handles)
    if rank == 0:
        os.kill(os.getpid(), signal.SIGKILL)
    with fails("rank 0"):
        dist.all_reduce(torch.ones(1))
    reconfigure_and_sum(2, handles[1:])


@on_ranks(2, backend=None)
def test_pending_calls_fail(rank, size, tmp_path):
    _, handles = join("eccl", tmp_path, rank, size)
    reconfigure_and_sum(1, handles)
    pending = dist.irecv(torch.empty(1), 1) if rank == 0 else None
    reconfigure_and_sum(2, handles)
    if pending:
        with pytest.raises(dist.DistBackendError):
            pending.wait()


@on_ranks(2, backend=None)
def test_another_try_after_a_timeout_and_after_an_abort(rank, size, tmp_path):
    store, handles = join("eccl", tmp_path, rank, size)
    if rank == 0:
        with fails("rank 1 did not join"):
            dist._reconfigure(1, handles, timeout=timedelta(seconds=0.1)).wait()
    reconfigure_and_sum(2, handles)
    store.set(f"done {rank}", "")
    store.wait([f"done {1 - rank}"])
    dist.group.WORLD.abort()
    reconfigure_and_sum(3, handles)


@on_ranks(2, backend=None)
def test_an_abort_while_the_peers_join_is_not_lost(rank, size, tmp_path):
    store, handles = join("eccl", tmp_path, rank, size)

    def abort():
        dist.group.WORLD.abort()
        store.set("aborted", "")

    if rank == 0:
        when_blocked(abort)
        with fails("aborted meanwhile"):
            dist._reconfigure(1, handles, timeout=TIMEOUT)
    else:
        store.wait(["aborted"])
        with contextlib.suppress(dist.DistBackendError):
            dist._reconfigure(1, handles, timeout=TIMEOUT)
    reconfigure_and_sum(2, handles)


@on_ranks(1, backend=None)
def test_bad_arguments_leave_the_group_as_it_is(rank, size, tmp_path):
    _, (own,) = join("eccl", tmp_path, rank, size)
    reconfigure_and_sum(1, [own])
    for uuid, handles, text in [
        (1, [own], "already used"),
        (2, [own, own], "listed twice"),
        (2, [f"{own}0"], "do not include this rank's own"),
        (2, [own, "gloo:1"], "is not ECCL's"),
    ]:
        with fails(text):
            dist._reconfigure(uuid, handles)
        dist.barrier()


@on_ranks(1)
def test_a_group_must_have_asked_for_it(rank, size):
    assert not dist._supports_reconfigure()
    with fails("without enable_reconfigure=True"):
        dist._get_reconfigure_handle()
