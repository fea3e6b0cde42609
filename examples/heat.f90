! Heat spreads along a rod that is divided among the ranks. It shows a halo exchange, a sum, a scan,
! and a reduction of the program's own. Run it with: mpirun -n 4 heat
module hottest_cell
  use eccl
  implicit none
contains
  ! An item is a temperature and its cell's number. Of two equal ones, the left stays.
  subroutine keep_hotter(left, right, out, count, arg) bind(C)
    type(c_ptr), value :: left, right, out, arg
    integer(c_size_t), value :: count
    real(c_double), pointer :: a(:, :), b(:, :), hotter(:, :)
    integer(c_size_t) :: i
    call c_f_pointer(left, a, [2_c_size_t, count])
    call c_f_pointer(right, b, [2_c_size_t, count])
    call c_f_pointer(out, hotter, [2_c_size_t, count])
    do i = 1, count
      hotter(:, i) = merge(b(:, i), a(:, i), b(1, i) > a(1, i))
    end do
  end subroutine
end module

program heat
  use eccl
  use hottest_cell
  implicit none
  integer, parameter :: all_cells = 101, steps = 500
  integer(c_size_t), parameter :: one = 1, two = 2
  type(c_ptr) :: comm
  type(c_ptr), parameter :: blocking = c_null_ptr
  integer(c_int) :: rank, ranks, left, right, cells, cells_before, step, i, op
  real(c_double), allocatable :: u(:)
  real(c_double) :: total, peak(2)

  call check(ecclCommInitFromEnv(comm))
  call check(ecclCommUserRank(comm, rank))
  call check(ecclCommCount(comm, ranks))
  if (ranks > all_cells) error stop 'more ranks than cells'
  left = merge(rank - 1, ECCL_NO_PEER, rank > 0)
  right = merge(rank + 1, ECCL_NO_PEER, rank < ranks - 1)

  cells = (all_cells + rank) / ranks
  cells_before = 0
  call check(ecclExscan(cells, cells_before, one, ecclInt32, ecclSum, comm, blocking))
  allocate (u(0:cells + 1))
  u = [(merge(100, 0, cells_before + i == 40), i = 0, cells + 1)]

  do step = 1, steps
    ! An end of the rod receives nothing, keeps this value, and so loses no heat.
    u(0) = u(1)
    u(cells + 1) = u(cells)
    call check(ecclGroupStart())
    call check(ecclSend(u(1), one, ecclDouble, left, comm, blocking))
    call check(ecclSend(u(cells), one, ecclDouble, right, comm, blocking))
    call check(ecclRecv(u(0), one, ecclDouble, left, comm, blocking))
    call check(ecclRecv(u(cells + 1), one, ecclDouble, right, comm, blocking))
    call check(ecclGroupEnd())
    u(1:cells) = (u(0:cells - 1) + 2 * u(1:cells) + u(2:cells + 1)) / 4
  end do

  total = sum(u(1:cells))
  call check(ecclAllReduce(total, total, one, ecclDouble, ecclSum, comm, blocking))
  peak = [maxval(u(1:cells)), real(cells_before + maxloc(u(1:cells), 1), c_double)]
  call check(ecclRedOpCreate(op, keep_hotter, c_null_ptr, two, ecclDouble, 0, comm))
  call check(ecclAllReduce(peak, peak, two, ecclDouble, op, comm, blocking))
  if (rank == 0) print '(a, f0.3, a, f0.3, a, i0)', 'heat ', total, ', peak ', peak(1), &
      ' in cell ', nint(peak(2))
  call check(ecclCommDestroy(comm))

contains

  subroutine check(result)
    integer(c_int), intent(in) :: result
    if (result /= ecclSuccess) error stop ecclGetLastError(c_null_ptr)
  end subroutine
end program
