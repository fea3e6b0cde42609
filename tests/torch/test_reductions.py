"""Every dtype with every ReduceOp, and sparse tensors."""

import functools
import operator

import pytest
import torch
import torch.distributed as dist
from checks import cpu_backend, fails, same, total, values
from ranks import on_ranks
from torch.distributed import ReduceOp

INTEGERS = [
    *(torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.uint8, torch.uint16, torch.uint32, torch.uint64),
]
FLOATS = [
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
    *(torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz),
]
COMPLEX = [torch.complex32, torch.complex64, torch.complex128]
ARITHMETIC = [
    (ReduceOp.SUM, torch.add),
    (ReduceOp.PRODUCT, torch.mul),
    (ReduceOp.MIN, torch.minimum),
    (ReduceOp.MAX, torch.maximum),
]
BITWISE = [(ReduceOp.BAND, operator.and_), (ReduceOp.BOR, operator.or_)]
BITWISE += [(ReduceOp.BXOR, operator.xor)]

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:ComplexHalf")


def operand(rank, dtype):
    """Small enough for a product of three to fit every dtype."""
    numbers = torch.randint(0, 6, (3, 40), generator=torch.Generator().manual_seed(rank))
    if dtype.is_complex:
        return torch.complex(numbers.double(), -numbers.flip(0).double())
    if dtype == torch.bool:
        return numbers > 2
    numbers -= 2 * dtype.is_signed
    return numbers.double() if dtype.is_floating_point else numbers


def same_as(got, expected):
    """Compares in a wide type, since PyTorch has few kernels for the narrow ones."""
    same(got.to(expected.dtype), expected.to(got.dtype).to(expected.dtype))


def check_each_reduction(rank, dtype, op, expected):
    own = operand(rank, dtype)
    tensor = own.to(dtype, copy=True)
    dist.all_reduce(tensor, op)
    same_as(tensor, expected)

    tensor = own.to(dtype, copy=True)
    dist.reduce(tensor, 1, op)
    same_as(tensor, expected if rank == 1 else own)

    output = torch.empty(40, dtype=dtype)
    dist.reduce_scatter_tensor(output, own.to(dtype).flatten(), op)
    same_as(output, expected[rank])

    output = torch.empty(40, dtype=dtype)
    dist.reduce_scatter(output, list(own.to(dtype)), op, async_op=True).wait()
    same_as(output, expected[rank])


@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS, *COMPLEX, torch.bool], ids=str)
@on_ranks(3)
def test_every_op(rank, size, dtype):
    operands = [operand(peer, dtype) for peer in range(size)]
    ops = ARITHMETIC[:1] if dtype.is_complex else ARITHMETIC
    for op, fold in ops if dtype in FLOATS + COMPLEX else ops + BITWISE:
        check_each_reduction(rank, dtype, op, functools.reduce(fold, operands))
    if dtype == torch.bool:
        return
    if dtype.is_complex:
        mean = torch.view_as_complex(torch.view_as_real(sum(operands)) / size)
    else:
        mean = torch.div(sum(operands), size, rounding_mode="trunc" if dtype in INTEGERS else None)
    check_each_reduction(rank, dtype, ReduceOp.AVG, mean)
    weighted = sum(peer * tensor for peer, tensor in enumerate(operands))
    check_each_reduction(rank, dtype, dist._make_nccl_premul_sum(float(rank)), weighted)


@on_ranks(2)
def test_every_dtype_moves(rank, size):
    dtypes = {value for value in vars(torch).values() if isinstance(value, torch.dtype)}
    for dtype in sorted(dtypes, key=str):
        if str(dtype).startswith("torch.q"):
            continue
        mask = 1 if dtype == torch.bool else 255
        memory = [(values(peer, 48).long() & mask).byte() for peer in range(size)]
        tensor = memory[rank].clone()
        dist.group.WORLD.broadcast(tensor.view(dtype), 1).wait()
        same(tensor, memory[1])


@on_ranks(2)
def test_a_premultiplier_may_be_a_tensor(rank, size):
    tensor = values(rank, 9)
    dist.all_reduce(tensor, dist._make_nccl_premul_sum(torch.tensor([0.25])))
    same(tensor, total(size, 9) / 4)


@on_ranks(3)
def test_bfloat16_is_rounded_once(rank, size):
    tensor = torch.tensor([256.0, 1, 1][rank], dtype=torch.bfloat16)
    dist.all_reduce(tensor)
    assert tensor.item() == 258


@on_ranks(2)
def test_nan_wins(rank, size):
    for op in (ReduceOp.MIN, ReduceOp.MAX):
        tensor = torch.ones(2).index_fill(0, torch.tensor(rank), torch.nan)
        dist.all_reduce(tensor, op)
        assert tensor.isnan().all()


@on_ranks(2)
def test_a_lazy_conjugate_is_resolved(rank, size):
    tensor = torch.tensor([1 + 2j, 3 - 1j])
    tensor = tensor.conj() if rank == 0 else tensor
    cpu_backend().allreduce(tensor).wait()
    same(tensor, torch.tensor([2 + 0j, 6 + 0j]))


def sparse_operand(rank, *dense_shape):
    """Rank 0 has no entries, and the others have duplicates."""
    generator = torch.Generator().manual_seed(rank)
    indices = torch.randint(0, 3, (2, 7 * rank), generator=generator)
    entries = values(rank, 7 * rank, *dense_shape)
    return torch.sparse_coo_tensor(indices, entries, (3, 4, *dense_shape), check_invariants=True)


@pytest.mark.parametrize("dense_shape", [(), (5,)], ids=str)
@on_ranks(3)
def test_sparse_all_reduce(rank, size, dense_shape):
    expected = sum(sparse_operand(peer, *dense_shape).to_dense() for peer in range(size))
    tensor = sparse_operand(rank, *dense_shape)
    dist.all_reduce(tensor)
    assert tensor.is_sparse
    assert tensor.is_coalesced()
    same(tensor.to_dense(), expected)

    tensor = sparse_operand(rank, *dense_shape)
    (result,) = dist.all_reduce(tensor, ReduceOp.AVG, async_op=True).get_future().wait()
    same(result.to_dense(), expected / size)


@on_ranks(2)
def test_sparse_tensors_that_are_empty_everywhere(rank, size):
    tensor = sparse_operand(0)
    dist.all_reduce(tensor)
    same(tensor.to_dense(), torch.zeros(3, 4))


@on_ranks(2)
def test_sparse_bad_arguments(rank, size):
    with fails("only SUM and AVG"):
        dist.all_reduce(sparse_operand(rank), ReduceOp.MAX)
    with fails("differs in shape"):
        dist.all_reduce(torch.ones(2 + rank).to_sparse())
