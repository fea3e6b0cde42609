"""Calls every variant of every collective, and checks it against values computed locally."""

import torch
import torch.distributed as dist
from checks import first_on, same, total, values
from torch.utils._pytree import tree_leaves, tree_map_only


def dense(tensor):
    return tensor.clone()


def strided(tensor):
    spread = torch.full((*tensor.shape, 2), -7.0)[..., 1]
    return spread.copy_(tensor)


def transposed(tensor):
    return tensor.transpose(0, -1).contiguous().transpose(0, -1) if tensor.dim() else tensor.clone()


def misaligned(tensor):
    memory = bytearray(4 * tensor.numel() + 5)
    flat = torch.frombuffer(memory, dtype=torch.float32, offset=1, count=tensor.numel() + 1)
    return flat[:-1].view(tensor.shape).copy_(tensor)


class Case:
    """One way to call a collective, on one rank."""

    def __init__(self, rank, size, shape, layout, is_async):
        self.rank, self.size, self.shape = rank, size, shape
        self.layout, self.is_async = layout, is_async
        self.ranks = range(size)

    def value(self, rank):
        return values(rank, *self.shape)

    def tensor_of(self, rank):
        return self.layout(self.value(rank))

    def output(self):
        return self.layout(torch.full(self.shape, -1.0))

    def joined(self, ranks):
        return torch.cat([torch.atleast_1d(self.value(rank)) for rank in ranks])

    def output_for_all(self):
        return self.layout(torch.full_like(self.joined(self.ranks), -1))

    def call(self, function, *arguments, **options):
        work = function(*arguments, **options, async_op=self.is_async)
        if self.is_async:
            assert work.wait()


def broadcast(case):
    for root in case.ranks:
        tensor = case.tensor_of(case.rank)
        case.call(dist.broadcast, tensor, root)
        same(tensor, case.value(root))


def all_reduce(case):
    tensor = case.tensor_of(case.rank)
    case.call(dist.all_reduce, tensor)
    same(tensor, total(case.size, *case.shape))


def all_reduce_coalesced(case):
    tensors = [
        case.tensor_of(case.rank),
        case.layout(values(case.rank, 5)),
        case.tensor_of(case.rank),
    ]
    case.call(dist.all_reduce_coalesced, tensors)
    same(tensors, [total(case.size, *tensor.shape) for tensor in tensors])


def reduce(case):
    for root in case.ranks:
        tensor = case.tensor_of(case.rank)
        case.call(dist.reduce, tensor, root)
        same(tensor, total(case.size, *case.shape) if case.rank == root else case.value(case.rank))


def all_gather(case):
    outputs = [case.output() for _ in case.ranks]
    case.call(dist.all_gather, outputs, case.tensor_of(case.rank))
    same(outputs, [case.value(rank) for rank in case.ranks])


def all_gather_into_tensor(case):
    output = case.output_for_all()
    case.call(dist.all_gather_into_tensor, output, case.tensor_of(case.rank))
    same(output, case.joined(case.ranks))


def all_gather_coalesced(case):
    outputs = [[case.output(), case.layout(torch.empty(5))] for _ in case.ranks]
    case.call(
        dist.all_gather_coalesced,
        outputs,
        [case.tensor_of(case.rank), case.layout(values(case.rank, 5))],
    )
    same(outputs, [[case.value(rank), values(rank, 5)] for rank in case.ranks])


def gather(case):
    for root in case.ranks:
        outputs = [case.output() for _ in case.ranks] if case.rank == root else None
        case.call(dist.gather, case.tensor_of(case.rank), outputs, root)
        if outputs:
            same(outputs, [case.value(rank) for rank in case.ranks])


def gather_single(case):
    for root in case.ranks:
        output = case.output_for_all() if case.rank == root else None
        case.call(dist.gather_single, case.tensor_of(case.rank), output, root)
        if output is not None:
            same(output, case.joined(case.ranks))


def scatter(case):
    for root in case.ranks:
        inputs = [case.tensor_of(rank + root) for rank in case.ranks] if case.rank == root else None
        output = case.output()
        case.call(dist.scatter, output, inputs, root)
        same(output, case.value(case.rank + root))


def block_ids(case):
    """Numbers each pair of sender and receiver, and returns this rank's sent and received ids."""
    sent = [10 * case.rank + peer for peer in case.ranks]
    return sent, [10 * peer + case.rank for peer in case.ranks]


def reduce_scatter(case):
    sent, received = block_ids(case)
    output = case.output()
    case.call(dist.reduce_scatter, output, [case.tensor_of(block_id) for block_id in sent])
    same(output, sum(map(case.value, received)))


def reduce_scatter_tensor(case):
    sent, received = block_ids(case)
    output = case.output()
    case.call(dist.reduce_scatter_tensor, output, case.layout(case.joined(sent)))
    same(output, sum(map(case.value, received)))


def all_to_all(case):
    sent, received = block_ids(case)
    outputs = [case.output() for _ in case.ranks]
    case.call(dist.all_to_all, outputs, [case.tensor_of(block_id) for block_id in sent])
    same(outputs, [case.value(block_id) for block_id in received])


def all_to_all_single(case):
    sent, received = block_ids(case)
    output = case.output_for_all()
    case.call(dist.all_to_all_single, output, case.layout(case.joined(sent)))
    same(output, case.joined(received))


def send_and_receive(case):
    before, after = (case.rank - 1) % case.size, (case.rank + 1) % case.size
    output = case.output()
    for work in [dist.isend(case.tensor_of(case.rank), after), dist.irecv(output, before)]:
        work.wait()
    same(output, case.value(before))


class NeverWaited(Case):
    """Never waits for the call's Work, and relies on a later barrier instead."""

    def call(self, function, *arguments, **options):
        with first_on(0):
            self.work = function(*arguments, **options, async_op=True)
        dist.barrier()


class PendingTensors(Case):
    """Every tensor gets its values from a receive that is still pending when the call is made."""

    def __init__(self, rank, size, shape, layout):
        super().__init__(rank, size, shape, self.to_be_received, True)
        self.final_layout, self.unsent = layout, []

    def to_be_received(self, tensor):
        target = self.final_layout(torch.full_like(tensor, -9))
        dist.irecv(target, self.rank, tag=1)
        self.unsent.append(tensor)
        return target

    def call(self, function, *arguments, **options):
        work = function(*arguments, **options, async_op=True)
        while self.unsent:
            dist.isend(self.unsent.pop(0), self.rank, tag=1)
        work.wait()


class ReleasedMemory(Case):
    """Each rank in turn makes the call with copies, and frees their memory in mid-call."""

    def __init__(self, rank, size, shape, layout, release):
        super().__init__(rank, size, shape, layout, True)
        self.release = release

    def call(self, function, *arguments, **options):
        assert self.size == 2
        copies = tree_map_only(torch.Tensor, lambda tensor: self.layout(tensor.cpu()), arguments)
        tensors = [leaf for leaf in tree_leaves(copies) if isinstance(leaf, torch.Tensor)]
        for releaser in self.ranks:
            with first_on(releaser):
                own = copies if self.rank == releaser else arguments
                work = function(*own, **options, async_op=True)
                sizes = [tensor.untyped_storage().nbytes() for tensor in tensors]
                for tensor in tensors if self.rank == releaser else ():
                    self.release(tensor)
                reallocated = [torch.full((size,), 77, dtype=torch.uint8) for size in 3 * sizes]
            work.wait()
            assert all(each.eq(77).all() for each in reallocated)


COLLECTIVES = [
    *(broadcast, all_reduce, all_reduce_coalesced, reduce),
    *(all_gather, all_gather_into_tensor, all_gather_coalesced, gather, scatter),
    *(reduce_scatter, reduce_scatter_tensor, all_to_all, all_to_all_single),
    *([gather_single] if hasattr(dist, "gather_single") else []),
]
OPERATIONS = [*COLLECTIVES, send_and_receive]
