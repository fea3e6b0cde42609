"""Functional collectives under torch.compile against arithmetic on every rank's input."""

import os
import sys

import eccl
import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from ranks import on_ranks
from reference import assert_same_weights, batches, make_model, train
from sharding import make_mesh, split_layers

pytestmark = pytest.mark.costly


@pytest.fixture(autouse=True)
def compiler_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    # conda-forge's PyTorch 2.7 finds its headers only in an activated environment.
    monkeypatch.setenv("CONDA_PREFIX", os.environ.get("CONDA_PREFIX", sys.base_prefix))


def input_of(rank, size):
    return torch.arange(2.0 * size * 3).reshape(2 * size, 3) + 100 * rank


def collectives(x, weight):
    group = dist.group.WORLD
    return {
        "sum": functional.all_reduce(x @ weight, "sum", group),
        "mean": functional.all_reduce(x @ weight, "avg", group),
        "broadcast": functional.broadcast(x @ weight, 1, group),
        "gathered": functional.all_gather_tensor(x, 0, group),
        "scattered": functional.reduce_scatter_tensor(x, "max", 0, group),
        "exchanged": functional.all_to_all_single(x, None, None, group),
        "sums": functional.all_reduce_coalesced([x @ weight, x.T @ x], "sum", group),
        "all gathered": functional.all_gather_into_tensor_coalesced([x, weight], group),
        "all scattered": functional.reduce_scatter_tensor_coalesced(
            [x, x @ weight], "sum", [0, 0], group
        ),
    }


def without_communication(inputs, weight, rank):
    def own(tensor):
        return tensor.chunk(len(inputs))[rank]

    total = inputs.sum(0)
    return {
        "sum": total @ weight,
        "mean": inputs.mean(0) @ weight,
        "broadcast": inputs[1] @ weight,
        "gathered": inputs.flatten(0, 1),
        "scattered": own(inputs.amax(0)),
        "exchanged": torch.cat([own(x) for x in inputs]),
        "sums": [total @ weight, sum(x.T @ x for x in inputs)],
        "all gathered": [inputs.flatten(0, 1), weight.repeat(len(inputs), 1)],
        "all scattered": [own(total), own(total @ weight)],
    }


def sum_in_place(x, group):
    """Calls of one size, whose sums are wrong if a rank orders them otherwise or drops one."""
    first, second, unused = x + 1, x * 2, x - 5
    eccl.all_reduce(unused)
    eccl.all_reduce(first)
    dist.all_reduce(second)
    eccl.all_reduce(x, group)
    return x + 0, second + 0, first + 0


@on_ranks(2, timeout=150, limit=180)
def test_collectives_with_inductor(rank, size):
    # Probing the vector instructions would take most of the test's time.
    options = {"compile_threads": 1, "cpp.vec_isa_ok": False}
    compiled = torch.compile(collectives, options=options, fullgraph=True)
    weight = torch.arange(9.0).reshape(3, 3)
    for offset in range(3):
        inputs = torch.stack([input_of(peer, size) + offset for peer in range(size)])
        results = compiled(inputs[rank].clone(), weight)
        expected = without_communication(inputs, weight, rank)
        torch.testing.assert_close(results, expected, rtol=0, atol=0)

    run = sum_in_place if rank else torch.compile(sum_in_place, options=options, fullgraph=True)
    x, summed = inputs[rank].clone(), inputs.sum(0)
    results = run(x, dist.group.WORLD)
    torch.testing.assert_close([x, *results], [summed, summed, 2 * summed, summed + 2])


@on_ranks(2, timeout=150, limit=180)
def test_tensor_parallel_training(rank, size):
    model = split_layers(make_model(), make_mesh(tensor=size))
    train(torch.compile(model, backend="aot_eager", fullgraph=True), batches())
    assert_same_weights(model, train(make_model(), batches()))


@on_ranks(2, limit=120)
def test_a_compiled_function_may_attach_callbacks(rank, size):
    @torch.compile(backend="eager")
    def reduce_twice(x):
        x = x + 1
        future = dist.all_reduce(x, async_op=True).get_future()
        future.then(lambda _: dist.all_reduce(x)).wait()
        return x * 3

    for _ in range(3):
        assert reduce_twice(torch.ones(2)).tolist() == [24, 24]
