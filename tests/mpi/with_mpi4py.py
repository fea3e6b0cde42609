"""Rank 0 prints every rank's results, of collectives on Python objects and on buffers."""

from array import array

from mpi4py import MPI


def on_objects(comm):
    rank, size = comm.rank, comm.size
    yield comm.bcast({"from": rank, "text": "x" * 300}, root=size - 1)
    yield comm.allreduce(rank)
    yield comm.allgather("y" * rank)
    yield comm.gather([rank] * rank)
    yield comm.scatter([str(peer) * peer for peer in range(size)])
    yield comm.alltoall([(rank, "z" * peer) for peer in range(size)])
    yield comm.scan(rank)


def on_buffers(comm):
    rank, size = comm.rank, comm.size
    for code in "bhilqHILfd":
        mine = array(code, [(rank + index) % 4 for index in range(3 * size)])
        got = array(code, mine)
        for op in (MPI.SUM, MPI.PROD, MPI.MAX, MPI.MIN):
            comm.Allreduce(mine, got, op)
            yield list(got)
        comm.Allreduce(MPI.IN_PLACE, got)
        yield list(got)
        comm.Alltoall(mine, got)
        yield list(got)
        comm.Reduce_scatter_block(mine, memoryview(got)[:3])
        yield list(got)

    column = MPI.INT.Create_vector(3, 1, 2).Commit()
    values = array("i", range(rank, rank + 6))
    comm.Bcast([values, 1, column] if rank % 2 else [values, 3, MPI.INT], root=1)
    yield list(values)


world = MPI.COMM_WORLD
half = world.Split(world.rank % 2, -world.rank)
results = [list(kind(comm)) for comm in (world, half) for kind in (on_objects, on_buffers)]
half.Free()
if world.rank == 0:
    print(results, *(world.recv(source=peer) for peer in range(1, world.size)), sep="\n")
else:
    world.send(results, 0)
