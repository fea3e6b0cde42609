! Every collective that the bridge counts, from Fortran. With -DF08 it uses the mpi_f08 module.
program collectives
#ifdef F08
  use mpi_f08
#else
  use mpi
#endif
  implicit none
  integer :: rank, n, i, e, keyval, one(1)
  integer, allocatable :: ranks(:), ones(:), reversed(:), got(:)
  double precision :: total
  logical :: flag
#ifdef F08
  type(MPI_Comm) :: copy
  procedure(MPI_Comm_delete_attr_function) :: say_farewell
#else
  integer :: copy
  external :: say_farewell
#endif

  call MPI_Init(e)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
  call MPI_Comm_size(MPI_COMM_WORLD, n, e)
  ranks = [(i, i = 0, n - 1)]
  reversed = n - 1 - ranks
  ones = 0 * ranks + 1
  got = ones

  e = -1
  call MPI_Barrier(MPI_COMM_WORLD, e)
  if (e /= MPI_SUCCESS) error stop 'barrier'
  one = rank
  call MPI_Bcast(one, 1, MPI_INTEGER, 1, MPI_COMM_WORLD, e)
  if (one(1) /= 1) error stop 'bcast'
  total = 0.5d0
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, e)
  if (total /= 0.5d0 * n) error stop 'allreduce'
  call MPI_Reduce([rank], one, 1, MPI_INTEGER, MPI_MAX, 0, MPI_COMM_WORLD, e)
  if (rank == 0 .and. one(1) /= n - 1) error stop 'reduce'
  call MPI_Reduce_scatter_block(ranks, one, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, e)
  if (one(1) /= n * rank) error stop 'reduce_scatter_block'
  call MPI_Reduce_scatter(reversed, one, ones, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, e)
  if (one(1) /= n * (n - 1 - rank)) error stop 'reduce_scatter'

  call MPI_Scatterv(ranks, ones, reversed, MPI_INTEGER, one, 1, MPI_INTEGER, 1, MPI_COMM_WORLD, e)
  if (one(1) /= n - 1 - rank) error stop 'scatterv'
  call MPI_Scatter(ranks, 1, MPI_INTEGER, one, 1, MPI_INTEGER, 1, MPI_COMM_WORLD, e)
  if (one(1) /= rank) error stop 'scatter'
  call MPI_Gather(one, 1, MPI_INTEGER, got, 1, MPI_INTEGER, 1, MPI_COMM_WORLD, e)
  if (rank == 1 .and. any(got /= ranks)) error stop 'gather'
  call MPI_Gatherv(one, 1, MPI_INTEGER, got, ones, reversed, MPI_INTEGER, 1, MPI_COMM_WORLD, e)
  if (rank == 1 .and. any(got /= reversed)) error stop 'gatherv'
  call MPI_Allgather(one, 1, MPI_INTEGER, got, 1, MPI_INTEGER, MPI_COMM_WORLD, e)
  if (any(got /= ranks)) error stop 'allgather'
  call MPI_Allgatherv(one, 1, MPI_INTEGER, got, ones, reversed, MPI_INTEGER, MPI_COMM_WORLD, e)
  if (any(got /= reversed)) error stop 'allgatherv'
  call MPI_Alltoall(ranks + rank, 1, MPI_INTEGER, got, 1, MPI_INTEGER, MPI_COMM_WORLD, e)
  if (any(got /= ranks + rank)) error stop 'alltoall'
  call MPI_Alltoallv(ranks + rank, ones, ranks, MPI_INTEGER, got, ones, reversed, MPI_INTEGER, &
                     MPI_COMM_WORLD, e)
  if (any(got /= reversed + rank)) error stop 'alltoallv'
  call MPI_Alltoallw(ranks + rank, ones, 4 * ranks, [(MPI_INTEGER, i = 1, n)], got, ones, &
                     4 * reversed, [(MPI_INTEGER, i = 1, n)], MPI_COMM_WORLD, e)
  if (any(got /= reversed + rank)) error stop 'alltoallw'
  call MPI_Scan([1], one, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, e)
  if (one(1) /= rank + 1) error stop 'scan'
  call MPI_Exscan([1], one, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, e)
  if (rank > 0 .and. one(1) /= rank) error stop 'exscan'
  call MPI_Scan([1], one, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_SELF, e)
  if (one(1) /= 1) error stop 'declined scan'
  flag = rank == 1
  call MPI_Allreduce(MPI_IN_PLACE, flag, 1, MPI_LOGICAL, MPI_LOR, MPI_COMM_WORLD, e)
  if (.not. flag) error stop 'lor'

  call MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, say_farewell, keyval, 0_MPI_ADDRESS_KIND, e)
  do i = 1, 2
    call MPI_Comm_dup(MPI_COMM_WORLD, copy, e)
    call MPI_Comm_set_attr(copy, keyval, int(transfer(copy, 0), MPI_ADDRESS_KIND), e)
    if (i == 1) call MPI_Comm_free(copy, e)
    if (i == 2) call MPI_Comm_disconnect(copy, e)
    if (copy /= MPI_COMM_NULL) error stop 'free'
  end do

  call MPI_Finalize(e)
end program

subroutine say_farewell(comm, keyval, attribute, extra, e)
  use mpi
  implicit none
  integer :: comm, keyval, e
  integer(MPI_ADDRESS_KIND) :: attribute, extra
  ! Open MPI 4.1 gives a Fortran callback the wrong `comm`.
  call MPI_Barrier(int(attribute), e)
end subroutine
