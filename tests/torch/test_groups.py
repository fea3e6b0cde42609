"""Creating and destroying process groups."""

import os
import signal
import socket
import threading
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from checks import LARGE, cpu_backend, eventually, fails, same, total, values, when_blocked
from ranks import on_ranks, run_ranks


def check_sum(rank, members, group=None):
    tensor = values(rank, 3)
    dist.all_reduce(tensor, group=group)
    same(tensor, sum(values(member, 3) for member in members))


def join(store, rank, size, backend="eccl", seconds=20):
    dist.init_process_group(backend, None, timedelta(seconds=seconds), size, rank, store)


def tcp_store(rank, files):
    """A TCPStore would otherwise listen on every interface."""
    if rank > 0:
        return dist.TCPStore("127.0.0.1", int(files.get("port")))
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    files.set("port", str(port))
    return dist.TCPStore(
        "127.0.0.1", port, is_master=True, master_listen_fd=listener.detach(), use_libuv=False
    )


def descriptors():
    return len(os.listdir("/proc/self/fd"))


@on_ranks(4)
def test_overlapping_groups(rank, size):
    memberships = [[0, 1], [1, 2, 3], [3], [0, 1, 2, 3], [0, 3]]
    groups = [dist.new_group(members) for members in memberships]
    for members, group in zip(memberships, groups, strict=True):
        if rank in members:
            assert dist.get_backend(group) == "eccl"
            check_sum(rank, members, group)
            tensor = values(rank, 3)
            dist.broadcast(tensor, members[-1], group)
            same(tensor, values(members[-1], 3))


@on_ranks(2)
def test_destroyed_groups_give_their_descriptors_back(rank, size):
    check_sum(rank, range(size))
    before = descriptors()
    kept = []
    for _ in range(40):
        kept.append(dist.new_group())
        check_sum(rank, range(size), kept[-1])
        dist.destroy_process_group(kept[-1])
    eventually(lambda: descriptors() <= before + 2)
    with fails("destroyed or aborted"):
        kept[0].barrier().wait()


@pytest.mark.parametrize("kind", ["file", "tcp"])
@on_ranks(3, backend=None)
def test_one_store_serves_again_with_other_members(rank, size, kind, tmp_path):
    files = dist.FileStore(str(tmp_path / "store"), -1)
    store = tcp_store(rank, files) if kind == "tcp" else files
    for turn in range(12):
        join(store, (rank + turn) % size, size)
        check_sum(rank, range(size))
        members = list(range(size - turn % 2))
        group = dist.new_group(members)
        if dist.get_rank() in members:
            check_sum(dist.get_rank(), members, group)
        dist.barrier()
        dist.destroy_process_group()


@pytest.mark.parametrize("victim", [0, 1])
def test_a_job_that_died_while_starting_does_not_mislead_the_next(victim, tmp_path):
    def die_alone(rank, size):
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGKILL)).start()
        join(dist.FileStore(str(tmp_path / "store"), -1), victim, 2)

    def start_again(rank, size):
        time.sleep(0.1 * (rank == victim))
        join(dist.FileStore(str(tmp_path / "store"), -1), rank, size)
        check_sum(rank, range(size))

    run_ranks(start_again, 2, backend=None)
    run_ranks(die_alone, 1, backend=None, killed=[0])
    run_ranks(start_again, 2, backend=None)


@on_ranks(2, backend=None)
def test_ranks_that_never_join_are_named(rank, size, tmp_path):
    store = dist.FileStore(str(tmp_path / str(rank)), -1)
    with fails(["rank 1, rank 2 did not join", "rank 0 did not join"][rank]):
        join(store, rank, 3, seconds=0.2)


@on_ranks(1, backend=None)
def test_a_bad_setting_is_named(rank, size):
    os.environ["ECCL_TRANSPORT"] = "pigeon"
    with fails("ECCL_TRANSPORT"):
        join(dist.HashStore(), rank, size)


@on_ranks(3, backend=None, limit=20)
def test_every_rank_learns_why_rank_0_has_no_id(rank, size, tmp_path):
    store = dist.FileStore(str(tmp_path / "store"), -1)
    if rank == 0:
        os.environ["ECCL_SOCKET_IFNAME"] = "pigeon"
    with fails("rank 0 could not create .*ECCL_SOCKET_IFNAME" if rank else "ECCL_SOCKET_IFNAME"):
        join(store, rank, size, seconds=600)
    os.environ["ECCL_SOCKET_IFNAME"] = "lo"
    join(store, rank, size)
    check_sum(rank, range(size))


@on_ranks(1, backend=None)
def test_ranks_that_never_join_do_not_hide_why_rank_0_has_no_id(rank, size):
    os.environ["ECCL_SOCKET_IFNAME"] = "pigeon"
    with fails("ECCL_SOCKET_IFNAME"):
        join(dist.HashStore(), rank, 2, seconds=0.1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("backend", ["cpu:eccl", "cpu:eccl,cuda:gloo", "gloo", "cpu:gloo"])
def test_backend_strings(backend, capfd):
    def check(rank, size):
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
        model(torch.tensor([2.0 * rank])).backward()
        assert model.module.weight.grad.item() == 1
        dist.barrier()
        return cpu_backend().name()

    assert run_ranks(check, 2, backend=backend) == ["eccl" if "eccl" in backend else "gloo"] * 2
    if not "2.8" <= torch.__version__ < "2.14":  # those versions warn for "cpu:gloo" too
        assert "No backend of type" not in capfd.readouterr().err


@on_ranks(2, backend="gloo")
def test_an_eccl_group_within_a_gloo_world(rank, size):
    check_sum(rank, range(size), dist.new_group(backend="eccl"))


@on_ranks(2, backend=None)
def test_pytorchs_debug_wrapper(rank, size, tmp_path):
    dist.set_debug_level(dist.DebugLevel.DETAIL)
    join(dist.FileStore(str(tmp_path / "store"), -1), rank, size)
    check_sum(rank, range(size))
    with pytest.raises(RuntimeError, match="Detected mismatch"):
        dist.all_reduce(torch.ones(1 + rank))


@on_ranks(2)
def test_destroying_finishes_what_peers_need(rank, size):
    summed, sent = values(rank, LARGE), values(rank, LARGE)
    if rank == 0:
        works = [dist.all_reduce(summed, async_op=True), dist.isend(sent, 1)]
        dist.destroy_process_group()
        assert all(work.is_completed() for work in works)
    else:
        time.sleep(0.1)
        dist.all_reduce(summed)
        time.sleep(0.1)
        dist.recv(sent, 0)
    same([summed, sent], [total(size, LARGE), values(0, LARGE)])


@on_ranks(2, timeout=600, limit=20)
def test_destroying_cancels_receives(rank, size):
    works = [dist.irecv(torch.empty(1), 1 - rank), dist.irecv(torch.empty(1))]
    dist.barrier()
    dist.destroy_process_group()
    for work in works:
        with fails("aborted|has left"):
            work.wait()


@on_ranks(3, timeout=600, limit=20)
def test_abort_unblocks_every_rank(rank, size):
    if rank == 2:
        with fails("rank 0 revoked"):
            dist.recv(torch.empty(1), 1)
        return
    if rank == 0:
        aborter = threading.Thread(target=dist.distributed_c10d._abort_process_group)
        when_blocked(aborter.start)
    with fails("rank 0 revoked"):
        dist.barrier()
    if rank == 0:
        aborter.join()
        assert not dist.is_initialized()


@pytest.mark.parametrize("stalled", ["collective", "send"])
@on_ranks(2, timeout=600, limit=20)
def test_abort_interrupts_a_destroy(rank, size, stalled, tmp_path):
    if rank == 1:
        eventually((tmp_path / "destroyed").exists)
        return
    tensor = torch.ones(LARGE)
    work = dist.isend(tensor, 1) if stalled == "send" else dist.all_reduce(tensor, async_op=True)
    threading.Timer(0.2, dist.group.WORLD.abort).start()
    dist.destroy_process_group()
    with fails("rank 0 revoked"):
        work.wait()
    (tmp_path / "destroyed").touch()
