! A user's program that passes each kind of argument, with two ranks in one process.
program calls
  use, intrinsic :: iso_c_binding
  use eccl
  implicit none
  integer(c_size_t), parameter :: n = 6
  type(c_ptr) :: comms(2), alone, stream
  type(ecclUniqueId) :: id
  type(ecclConfig_t) :: config
  type(ecclStatus_t), asynchronous :: status
  real, asynchronous :: grids(2, 3, 2)
  integer(c_int) :: rank, cancelled, result
  character(:), allocatable :: transport

  if (config%size /= c_sizeof(config)) error stop 'config'
  config%timeoutMs = 60000
  call check(ecclGetUniqueId(id))
  call check(ecclCommInitRankConfig(alone, 1, id, 0, config))
  call check(ecclCommDestroy(alone))

  call check(ecclCommInitAll(comms, 2))
  call check(ecclCommGetTransport(comms(1), 1, transport))
  if (transport /= 'shm') error stop transport
  grids = 1
  call check(ecclGroupStart())
  do rank = 1, 2
    call check(ecclScan(grids(1, 1, rank), grids(1, 1, rank), n, ecclFloat, ecclSum, comms(rank), &
                        c_null_ptr))
  end do
  call check(ecclGroupEnd())
  if (nint(sum(grids)) /= 18) error stop 'scan'

  call check(ecclStreamCreate(stream))
  call check(ecclSendTagged(grids, n, ecclFloat, 1, 7, comms(1), stream))
  call check(ecclProbe(ECCL_ANY_SOURCE, ECCL_ANY_TAG, status, comms(2)))
  if (status%source /= 0 .or. status%tag /= 7 .or. status%count /= n) error stop 'probe'
  call check(ecclRecvTagged(grids(:, :, 2), n, ecclFloat, 0, 7, comm=comms(2), stream=c_null_ptr))
  call check(ecclRecvTagged(grids, n, ecclFloat, 1, 8, status, comms(1), stream))
  call check(ecclCancelRecvs(1, 8, cancelled, comms(1)))
  call check(ecclStreamSynchronize(stream))
  if (cancelled /= 1 .or. status%source /= ECCL_NO_PEER .or. nint(sum(grids)) /= 12) error stop 'recv'

  result = ecclSend(grids, n, ecclFloat, 5, comms(1), stream)
  if (index(ecclGetLastError(comms(1)), 'peer 5') == 0) error stop 'text'
  print '(a)', ecclGetErrorString(result)
  call check(ecclStreamDestroy(stream))
  call check(ecclCommDestroy(comms(1)))
  call check(ecclCommDestroy(comms(2)))

contains

  subroutine check(outcome)
    integer(c_int), intent(in) :: outcome
    if (outcome /= ecclSuccess) error stop ecclGetLastError(c_null_ptr)
  end subroutine
end program
