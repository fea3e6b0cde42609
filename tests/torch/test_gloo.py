"""The switch that gives ECCL the groups that would have been Gloo's."""

import os
import time
from datetime import timedelta

import eccl
import pytest
import torch
import torch.distributed as dist
from checks import fails, same, total, values
from eccl import rendezvous
from install_helpers import environment
from ranks import on_ranks, run_python, run_ranks
from torch.distributed import ProcessGroupGloo
from torch.distributed.device_mesh import init_device_mesh

TIMEOUT = timedelta(seconds=20)


def carrier_of(group):
    return group._get_backend(torch.device("cpu")).name()


def check_sum(group, rank, size):
    tensor = values(rank, 100)
    dist.all_reduce(tensor, group=group)
    same(tensor, total(size, 100))


def check_backend(backend, rank, size):
    tensor = values(rank, 100)
    backend.allreduce([tensor]).wait()
    same(tensor, total(size, 100))
    assert backend.name() == "eccl"


@pytest.fixture
def store(tmp_path):
    return lambda: dist.FileStore(str(tmp_path / "store"), -1)


def join(backend, store, rank, size, **options):
    dist.init_process_group(backend, None, TIMEOUT, size, rank, store(), **options)


@pytest.mark.parametrize("name", [None, "gloo", "GLOO", "cpu:gloo", "cpu:gloo,cuda:gloo"])
@on_ranks(2, backend=None)
def test_every_name_of_gloo(rank, size, name, store):
    eccl.replace_gloo()
    join(name, store, rank, size)
    for group in [
        dist.group.WORLD,
        dist.new_group(),
        dist.new_group(backend="gloo"),
        init_device_mesh("cpu", (1, size)).get_group(1),
    ]:
        assert carrier_of(group) == "eccl"
        check_sum(group, rank, size)


@on_ranks(2, backend=None)
def test_the_group_still_calls_itself_gloo(rank, size, store):
    eccl.replace_gloo()
    join("gloo", store, rank, size)
    assert dist.get_backend() == "gloo"
    assert isinstance(dist.group.WORLD._get_backend(torch.device("cpu")), ProcessGroupGloo)
    dist.monitored_barrier()
    with torch.profiler.profile() as profile:
        check_sum(None, rank, size)
    assert [event.name for event in profile.events()].count("gloo:all_reduce") == 1
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1, bias=False))
    model(torch.full((1, 2), float(rank))).sum().backward()
    same(model.module.weight.grad, torch.full((1, 2), 0.5))
    assert model._get_ddp_logging_data()["gloo_num_threads"] == 0  # see gloo_layout.h


@on_ranks(2, backend="gloo")
def test_only_later_groups_are_replaced(rank, size):
    assert carrier_of(dist.new_group(backend="eccl")) == "eccl"
    assert carrier_of(dist.new_group()) == "gloo"
    eccl.replace_gloo()
    eccl.replace_gloo()
    assert carrier_of(dist.new_group()) == "eccl"
    assert carrier_of(dist.group.WORLD) == "gloo"
    check_sum(None, rank, size)


@on_ranks(2, backend=None)
def test_the_detailed_debug_level(rank, size, store):
    eccl.replace_gloo()
    dist.set_debug_level(dist.DebugLevel.DETAIL)
    join("gloo", store, rank, size)
    check_sum(None, rank, size)
    with pytest.raises(RuntimeError, match="mismatch"):
        dist.all_reduce(torch.ones(rank + 1))


@on_ranks(2, backend=None)
def test_a_batch_has_a_work_for_each_call(rank, size, store):
    eccl.replace_gloo()
    join("gloo", store, rank, size)
    got = torch.empty(3)
    calls = [
        dist.P2POp(dist.irecv, got, 1 - rank),
        dist.P2POp(dist.isend, values(rank, 3), 1 - rank),
    ]
    receive, send = dist.batch_isend_irecv(calls)
    receive.wait()
    same(got, values(1 - rank, 3))
    send.wait()


PROGRAM = """
import torch, torch.distributed as dist
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
print(dist.group.WORLD._get_backend(torch.device("cpu")).name(), type(dist.ProcessGroupGloo))
"""


@pytest.mark.costly
@pytest.mark.parametrize(
    ("value", "expected"), [(" True\r", "eccl"), ("0", "gloo <class 'pybind11")]
)
def test_the_variable(value, expected):
    run = run_python("-c", PROGRAM, env=environment(ECCL_REPLACE_GLOO=value))
    assert run.stdout.startswith(expected)
    assert "ECCL" not in run.stderr


@pytest.mark.costly
def test_a_bad_value_does_not_leave_the_job_on_gloo():
    run = run_python("-c", PROGRAM, env=environment(ECCL_REPLACE_GLOO="please"), check=False)
    assert "ECCL_REPLACE_GLOO cannot be 'please'" in run.stderr
    assert not run.stdout


# ---- Only some ranks have the switch ----


@pytest.mark.parametrize("switched", [[0], [2], [0, 1], [1, 2]])
def test_a_partial_switch_fails_promptly(switched, store, monkeypatch):
    monkeypatch.setattr("eccl.rendezvous._GLOO_GRACE", 0.2)

    def try_to_join(rank, size):
        if rank in switched:
            eccl.replace_gloo()
        with pytest.raises(RuntimeError) as failure:
            dist.init_process_group("gloo", None, timedelta(hours=1), size, rank, store())
        return str(failure.value)

    errors = run_ranks(try_to_join, 3, backend=None)
    assert "on all ranks or on none" in errors[switched[0]]


@on_ranks(2, backend=None)
def test_the_keys_of_an_earlier_gloo_group_are_no_partial_switch(rank, size, store):
    shared = store()
    earlier = ProcessGroupGloo(shared, rank, size, TIMEOUT)
    earlier.barrier().wait()
    eccl.replace_gloo()
    rendezvous._GLOO_GRACE = 0
    time.sleep(0.2 * rank)
    check_backend(ProcessGroupGloo(shared, rank, size, TIMEOUT), rank, size)


# ---- Constructors ----


def gloo_options(*devices, timeout=TIMEOUT):
    options = ProcessGroupGloo._Options()
    options._devices, options._timeout, options._threads = list(devices), timeout, 3
    return options


@on_ranks(2, backend=None)
def test_constructing_gloo(rank, size, store):
    eccl.replace_gloo()
    device = ProcessGroupGloo.create_device(hostname="127.0.0.1")
    shared = store()
    for backend in [
        ProcessGroupGloo(shared, rank, size),
        ProcessGroupGloo(shared, rank, size, timeout=TIMEOUT),
        ProcessGroupGloo(shared, rank, size, gloo_options(device)),
        dist.distributed_c10d.ProcessGroupGloo(shared, rank, size, options=gloo_options(device)),
    ]:
        assert isinstance(backend, ProcessGroupGloo)
        assert backend.create_device(hostname="127.0.0.1") is device
        check_backend(backend, rank, size)


@on_ranks(2, backend=None)
def test_the_timeout_in_gloos_options(rank, size, store):
    eccl.replace_gloo()
    shared = store()
    backend = ProcessGroupGloo(shared, rank, size, gloo_options())
    assert backend.options._timeout == TIMEOUT
    backend._set_default_timeout(timedelta(seconds=0.1))
    if rank == 0:
        with fails("timeout"):
            backend.barrier().wait()
        shared.set("failed", "")
    shared.wait(["failed"])


@pytest.mark.parametrize("own_setting", [False, True])
@on_ranks(2, backend=None)
def test_gloos_interface(rank, size, store, own_setting):
    os.environ.update(GLOO_SOCKET_IFNAME="absent0", ECCL_HOSTID=str(rank))
    eccl.replace_gloo()
    if own_setting:
        join("gloo", store, rank, size)
        check_sum(None, rank, size)
        return
    del os.environ["ECCL_SOCKET_IFNAME"]
    with fails("absent0"):
        join("gloo", store, rank, size)
    device = ProcessGroupGloo.create_device(interface="lo")
    check_backend(ProcessGroupGloo(store(), rank, size, gloo_options(device)), rank, size)


@on_ranks(3, backend=None)
def test_eccls_options_reach_the_replacement(rank, size, store):
    os.environ["ECCL_ALGO"] = "ring"
    eccl.replace_gloo()
    join("gloo", store, rank, size, pg_options=eccl.Options(deterministic=True))
    parts = torch.randn(size, 100_000, generator=torch.Generator().manual_seed(0))
    tensor = parts[rank].clone()
    dist.all_reduce(tensor)
    same(tensor, parts[0] + parts[1] + parts[2])


@on_ranks(2, backend=None)
def test_eccls_own_constructor(rank, size, store):
    backend = eccl.ProcessGroupECCL(store(), rank, size, TIMEOUT)
    assert isinstance(backend, eccl.ProcessGroupECCL)
    assert not isinstance(backend, ProcessGroupGloo)
    assert (backend.rank(), backend.size()) == (rank, size)
    check_backend(backend, rank, size)
    options = eccl.Options(deterministic=True)
    check_backend(eccl.ProcessGroupECCL(store(), rank, size, options=options), rank, size)


@pytest.mark.parametrize(
    ("arguments", "error", "text"),
    [
        ((2, 2), ValueError, "rank 2 is not one of the group's 2 ranks"),
        ((0, 1, "soon"), TypeError, "expected a timedelta or options"),
    ],
)
def test_bad_arguments_of_the_constructor(arguments, error, text):
    with pytest.raises(error, match=text):
        eccl.ProcessGroupECCL(dist.HashStore(), *arguments)


# ---- A PyTorch that differs ----


@on_ranks(1, backend=None)
def test_a_missing_private_part_is_named(rank, size):
    del dist.distributed_c10d._new_process_group_helper
    with pytest.raises(RuntimeError, match=r"does not support PyTorch .*_new_process_group_helper"):
        eccl.replace_gloo()
    del dist.ProcessGroup._start_coalescing
    with pytest.raises(RuntimeError, match=r"ProcessGroup\._start_coalescing does not exist"):
        eccl.ProcessGroupECCL(dist.HashStore(), 0, 1)
