! ECCL for Fortran. The names and arguments are those of <eccl.h>, which describes them.
!
! A handle is a type(c_ptr), and c_null_ptr is the stream that makes a call block. Where C takes a
! pointer that may be NULL, the argument is optional. A buffer is any variable.
module eccl
  use, intrinsic :: iso_c_binding
  implicit none
  private :: string_at

  integer(c_int), parameter :: ecclSuccess = 0, ecclDeviceError = 1, ecclSystemError = 2, &
      ecclInternalError = 3, ecclInvalidArgument = 4, ecclInvalidUsage = 5, ecclRemoteError = 6, &
      ecclInProgress = 7, ecclTimeout = 8
  integer(c_int), parameter :: ecclInt8 = 0, ecclUint8 = 1, ecclInt32 = 2, ecclUint32 = 3, &
      ecclInt64 = 4, ecclUint64 = 5, ecclFloat16 = 6, ecclFloat32 = 7, ecclFloat64 = 8, &
      ecclBfloat16 = 9, ecclFloat8e4m3 = 10, ecclFloat8e5m2 = 11, ecclInt16 = 32, ecclUint16 = 33, &
      ecclBool = 34, ecclComplex64 = 35, ecclComplex128 = 36, ecclChar = ecclInt8, &
      ecclInt = ecclInt32, ecclHalf = ecclFloat16, ecclFloat = ecclFloat32, &
      ecclDouble = ecclFloat64
  integer(c_int), parameter :: ecclSum = 0, ecclProd = 1, ecclMax = 2, ecclMin = 3, ecclAvg = 4, &
      ecclBitAnd = 32, ecclBitOr = 33, ecclBitXor = 34
  integer(c_int), parameter :: ecclScalarHostImmediate = 1
  integer(c_int), parameter :: ecclLogError = 0, ecclLogWarn = 1, ecclLogInfo = 2, &
      ecclLogTrace = 3
  integer(c_int), parameter :: ecclJobStatusText = 0, ecclJobStatusJson = 1
  integer(c_int), parameter :: ECCL_ANY_SOURCE = -1, ECCL_NO_PEER = -2, ECCL_ANY_TAG = -1, &
      ECCL_SPLIT_NOCOLOR = -1, ECCL_SHRINK_DEFAULT = 0, ECCL_SHRINK_ABORT = 1, &
      ECCL_SHRINK_FORCE = 2, ECCL_UNIQUE_ID_BYTES = 128, ECCL_CONFIG_UNDEF_INT = ibset(0_c_int, 31)

  type, bind(C) :: ecclUniqueId
    character(kind=c_char) :: internal(ECCL_UNIQUE_ID_BYTES)
  end type

  type, bind(C) :: ecclStatus_t
    integer(c_int) :: source, tag
    integer(c_size_t) :: count, reserved(4)
  end type

  ! A variable starts as ECCL_CONFIG_INITIALIZER.
  type, bind(C) :: ecclConfig_t
    integer(c_size_t) :: size = 4 * c_sizeof(0_c_int) + 7 * c_sizeof(0_c_intptr_t)
    integer(c_int) :: timeoutMs = ECCL_CONFIG_UNDEF_INT, deterministic = ECCL_CONFIG_UNDEF_INT
    type(c_ptr) :: commName = c_null_ptr
    type(c_funptr) :: idle = c_null_funptr
    type(c_ptr) :: idleArg = c_null_ptr
    integer(c_int) :: quantizeBits = ECCL_CONFIG_UNDEF_INT, threads = ECCL_CONFIG_UNDEF_INT
    type(c_funptr) :: parallel = c_null_funptr
    type(c_ptr) :: parallelArg = c_null_ptr, interfaces = c_null_ptr
  end type

  abstract interface
    ! The operands are addresses, because Fortran's arrays must not overlap and `out` may.
    subroutine ecclReduceFunction_t(left, right, out, count, arg) bind(C)
      import
      type(c_ptr), value :: left, right, out, arg
      integer(c_size_t), value :: count
    end subroutine
  end interface

  interface
    integer(c_int) function ecclGetVersion(version) bind(C, name='ecclGetVersion')
      import
      integer(c_int) :: version
    end function

    integer(c_int) function ecclLog(level, text) bind(C, name='ecclLog')
      import
      integer(c_int), value :: level
      character(kind=c_char) :: text(*)
    end function

    integer(c_int) function ecclWriteJobStatus(descriptor, format) &
        bind(C, name='ecclWriteJobStatus')
      import
      integer(c_int), value :: descriptor, format
    end function

    integer(c_int) function ecclGetUniqueId(id) bind(C, name='ecclGetUniqueId')
      import
      type(ecclUniqueId) :: id
    end function

    integer(c_int) function ecclGetUniqueIdConfig(id, config) &
        bind(C, name='ecclGetUniqueIdConfig')
      import
      type(ecclUniqueId) :: id
      type(ecclConfig_t), optional :: config
    end function

    integer(c_int) function ecclCommInitRank(comm, nranks, id, rank) &
        bind(C, name='ecclCommInitRank')
      import
      type(c_ptr) :: comm
      integer(c_int), value :: nranks, rank
      type(ecclUniqueId), value :: id
    end function

    integer(c_int) function ecclCommInitRankConfig(comm, nranks, id, rank, config) &
        bind(C, name='ecclCommInitRankConfig')
      import
      type(c_ptr) :: comm
      integer(c_int), value :: nranks, rank
      type(ecclUniqueId), value :: id
      type(ecclConfig_t), optional :: config
    end function

    integer(c_int) function ecclCommInitFromEnv(comm, config) bind(C, name='ecclCommInitFromEnv')
      import
      type(c_ptr) :: comm
      type(ecclConfig_t), optional :: config
    end function

    integer(c_int) function ecclCommInitAll(comms, nranks) bind(C, name='ecclCommInitAll')
      import
      type(c_ptr) :: comms(*)
      integer(c_int), value :: nranks
    end function

    integer(c_int) function ecclCommSplit(comm, color, key, newcomm, config) &
        bind(C, name='ecclCommSplit')
      import
      type(c_ptr), value :: comm
      integer(c_int), value :: color, key
      type(c_ptr) :: newcomm
      type(ecclConfig_t), optional :: config
    end function

    integer(c_int) function ecclCommPair(comm, peer, pair) bind(C, name='ecclCommPair')
      import
      type(c_ptr), value :: comm
      integer(c_int), value :: peer
      type(c_ptr) :: pair
    end function

    integer(c_int) function ecclCommCount(comm, count) bind(C, name='ecclCommCount')
      import
      type(c_ptr), value :: comm
      integer(c_int) :: count
    end function

    integer(c_int) function ecclCommHostCount(comm, count) bind(C, name='ecclCommHostCount')
      import
      type(c_ptr), value :: comm
      integer(c_int) :: count
    end function

    integer(c_int) function ecclCommUserRank(comm, rank) bind(C, name='ecclCommUserRank')
      import
      type(c_ptr), value :: comm
      integer(c_int) :: rank
    end function

    integer(c_int) function ecclCommSetTimeout(comm, timeoutMs) bind(C, name='ecclCommSetTimeout')
      import
      type(c_ptr), value :: comm
      integer(c_int), value :: timeoutMs
    end function

    integer(c_int) function ecclCommGetAsyncError(comm, error) &
        bind(C, name='ecclCommGetAsyncError')
      import
      type(c_ptr), value :: comm
      integer(c_int) :: error
    end function

    integer(c_int) function ecclCommFinalize(comm) bind(C, name='ecclCommFinalize')
      import
      type(c_ptr), value :: comm
    end function

    integer(c_int) function ecclCommDestroy(comm) bind(C, name='ecclCommDestroy')
      import
      type(c_ptr), value :: comm
    end function

    integer(c_int) function ecclCommAbort(comm) bind(C, name='ecclCommAbort')
      import
      type(c_ptr), value :: comm
    end function

    integer(c_int) function ecclCommRevoke(comm, flags) bind(C, name='ecclCommRevoke')
      import
      type(c_ptr), value :: comm
      integer(c_int), value :: flags
    end function

    integer(c_int) function ecclCommGetFailedRanks(comm, ranks, capacity, count) &
        bind(C, name='ecclCommGetFailedRanks')
      import
      type(c_ptr), value :: comm
      integer(c_int) :: ranks(*), count
      integer(c_int), value :: capacity
    end function

    integer(c_int) function ecclCommShrink(comm, excluded, nexcluded, newcomm, config, flags) &
        bind(C, name='ecclCommShrink')
      import
      type(c_ptr), value :: comm
      integer(c_int) :: excluded(*)
      integer(c_int), value :: nexcluded, flags
      type(c_ptr) :: newcomm
      type(ecclConfig_t), optional :: config
    end function

    integer(c_int) function ecclCommGetUniqueId(comm, id) bind(C, name='ecclCommGetUniqueId')
      import
      type(c_ptr), value :: comm
      type(ecclUniqueId) :: id
    end function

    integer(c_int) function ecclCommGrow(comm, nranks, id, rank, newcomm, config) &
        bind(C, name='ecclCommGrow')
      import
      type(c_ptr), value :: comm
      integer(c_int), value :: nranks, rank
      type(ecclUniqueId), optional :: id
      type(c_ptr) :: newcomm
      type(ecclConfig_t), optional :: config
    end function

    integer(c_int) function ecclAllReduce(send, recv, count, type, op, comm, stream) &
        bind(C, name='ecclAllReduce')
      import
      !GCC$ ATTRIBUTES NO_ARG_CHECK :: send, recv
      type(*) :: send(*), recv(*)
      integer(c_size_t), value :: count
      integer(c_int), value :: type, op
      type(c_ptr), value :: comm, stream
    end function

    integer(c_int) function ecclReduce(send, recv, count, type, op, root, comm, stream) &
        bind(C, name='ecclReduce')
      import
      !GCC$ ATTRIBUTES NO_ARG_CHECK :: send, recv
      type(*) :: send(*), recv(*)
      integer(c_size_t), value :: count
      integer(c_int), value :: type, op, root
      type(c_ptr), value :: comm, stream
    end function

    integer(c_int) function ecclScan(send, recv, count, type, op, comm, stream) &
        bind(C, name='ecclScan')
      import
      !GCC$ ATTRIBUTES NO_ARG_CHECK :: send, recv
      type(*) :: send(*), recv(*)
      integer(c_size_t), value :: count
      integer(c_int), value :: type, op
      type(c_ptr), value :: comm, stream
    end function

    integer(c_int) function ecclExscan(send, recv, count, type, op, comm, stream) &
        bind(C, name='ecclExscan')
      import
      !GCC$ ATTRIBUTES NO_ARG_CHECK :: send, recv
      type(*) :: send(*), recv(*)
      integer(c_size_t), value :: count
      integer(c_int), value :: type, op
      type(c_ptr), value :: comm, stream
    end function

    integer(c_int) function ecclBroadcast(send, recv, count, type, root, comm, stream) &
        bind(C, name='ecclBroadcast')
      import
      !GCC$ ATTRIBUTES NO_ARG_CHECK :: send, recv
      type(*) :: send(*), recv(*)
      integer(c_size_t), value :: count
      integer(c_int), value :: type, root
      type(c_ptr), value :: comm, stream
    end function

    integer(c_int) function ecclAllGather(send, recv, sendcount, type, comm, stream) &
        bind(C, name='ecclAllGather')
      import
      !GCC$ ATTRIBUTES NO_ARG_CHECK :: send, recv
      type(*) :: send(*), recv(*)
      integer(c_size_t), value :: sendcount
      integer(c_int), value :: type
      type(c_ptr), value :: comm, stream
    end function

    integer(c_int) function ecclAllGatherV(send, sendcount, recv, recvcounts, recvoffsets, type, &
        comm, stream) bind(C, name='ecclAllGatherV')
      import
      !GCC$ ATTRIBUTES NO_ARG_CHECK :: send, recv
      type(*) :: send(*), recv(*)
      integer(c_size_t), value :: sendcount
      integer(c_size_t) :: recvcounts(*), recvoffsets(*)
      integer(c_int), value :: type
      type(c_ptr), value :: comm, stream
    end function

    integer(c_int) function ecclGather(send, recv, count, type, root, comm, stream) &
        bind(C, name='ecclGather')
      import
      !GCC$ ATTRIBUTES NO_ARG_CHECK :: send, recv
      type(*) :: send(*), recv(*)
      integer(c_size_t), value :: count
      integer(c_int), value :: type, root
      type(c_ptr), value :: comm, stream
    end function

    integer(c_int) function ecclGatherV(send, sendcount, recv, recvcounts, recvoffsets, type, &
        root, comm, stream) bind(C, name='ecclGatherV')
      import
      !GCC$ ATTRIBUTES NO_ARG_CHECK :: send, recv
      type(*) :: send(*), recv(*)
      integer(c_size_t), value :: sendcount
      integer(c_size_t) :: recvcounts(*), recvoffsets(*)
      integer(c_int), value :: type, root
      type(c_ptr), value :: comm, stream
    end function

    integer(c_int) function ecclReduceScatter(send, recv, recvcount, type, op, comm, stream) &
        bind(C, name='ecclReduceScatter')
      import
      !GCC$ ATTRIBUTES NO_ARG_CHECK :: send, recv
      type(*) :: send(*), recv(*)
      integer(c_size_t), value :: recvcount
      integer(c_int), value :: type, op
      type(c_ptr), value :: comm, stream
    end function

    integer(c_int) function ecclReduceScatterV(send, sendcounts, sendoffsets, recv, recvcount, &
        type, op, comm, stream) bind(C, name='ecclReduceScatterV')
      import
      !GCC$ ATTRIBUTES NO_ARG_CHECK :: send, recv
      type(*) :: send(*), recv(*)
      integer(c_size_t) :: sendcounts(*), sendoffsets(*)
      integer(c_size_t), value :: recvcount
      integer(c_int), value :: type, op
      type(c_ptr), value :: comm, stream
    end function

    integer(c_int) function ecclScatter(send, recv, count, type, root, comm, stream) &
        bind(C, name='ecclScatter')
      import
      !GCC$ ATTRIBUTES NO_ARG_CHECK :: send, recv
      type(*) :: send(*), recv(*)
      integer(c_size_t), value :: count
      integer(c_int), value :: type, root
      type(c_ptr), value :: comm, stream
    end function

    integer(c_int) function ecclScatterV(send, sendcounts, sendoffsets, recv, recvcount, type, &
        root, comm, stream) bind(C, name='ecclScatterV')
      import
      !GCC$ ATTRIBUTES NO_ARG_CHECK :: send, recv
      type(*) :: send(*), recv(*)
      integer(c_size_t) :: sendcounts(*), sendoffsets(*)
      integer(c_size_t), value :: recvcount
      integer(c_int), value :: type, root
      type(c_ptr), value :: comm, stream
    end function

    integer(c_int) function ecclAlltoAll(send, recv, count, type, comm, stream) &
        bind(C, name='ecclAlltoAll')
      import
      !GCC$ ATTRIBUTES NO_ARG_CHECK :: send, recv
      type(*) :: send(*), recv(*)
      integer(c_size_t), value :: count
      integer(c_int), value :: type
      type(c_ptr), value :: comm, stream
    end function

    integer(c_int) function ecclAlltoAllv(send, sendcounts, sendoffsets, sendtype, recv, &
        recvcounts, recvoffsets, recvtype, comm, stream) bind(C, name='ecclAlltoAllv')
      import
      !GCC$ ATTRIBUTES NO_ARG_CHECK :: send, recv
      type(*) :: send(*), recv(*)
      integer(c_size_t) :: sendcounts(*), sendoffsets(*), recvcounts(*), recvoffsets(*)
      integer(c_int), value :: sendtype, recvtype
      type(c_ptr), value :: comm, stream
    end function

    integer(c_int) function ecclBarrier(comm, stream) bind(C, name='ecclBarrier')
      import
      type(c_ptr), value :: comm, stream
    end function

    integer(c_int) function ecclRedOpCreatePreMulSum(op, scalar, type, residence, comm) &
        bind(C, name='ecclRedOpCreatePreMulSum')
      import
      integer(c_int) :: op
      !GCC$ ATTRIBUTES NO_ARG_CHECK :: scalar
      type(*) :: scalar(*)
      integer(c_int), value :: type, residence
      type(c_ptr), value :: comm
    end function

    integer(c_int) function ecclRedOpCreate(op, function, arg, width, type, commutes, comm) &
        bind(C, name='ecclRedOpCreate')
      import
      integer(c_int) :: op
      procedure(ecclReduceFunction_t) :: function
      type(c_ptr), value :: arg, comm
      integer(c_size_t), value :: width
      integer(c_int), value :: type, commutes
    end function

    integer(c_int) function ecclRedOpDestroy(op, comm) bind(C, name='ecclRedOpDestroy')
      import
      integer(c_int), value :: op
      type(c_ptr), value :: comm
    end function

    integer(c_int) function ecclSend(buf, count, type, peer, comm, stream) &
        bind(C, name='ecclSend')
      import
      !GCC$ ATTRIBUTES NO_ARG_CHECK :: buf
      type(*) :: buf(*)
      integer(c_size_t), value :: count
      integer(c_int), value :: type, peer
      type(c_ptr), value :: comm, stream
    end function

    integer(c_int) function ecclRecv(buf, count, type, peer, comm, stream) &
        bind(C, name='ecclRecv')
      import
      !GCC$ ATTRIBUTES NO_ARG_CHECK :: buf
      type(*) :: buf(*)
      integer(c_size_t), value :: count
      integer(c_int), value :: type, peer
      type(c_ptr), value :: comm, stream
    end function

    integer(c_int) function ecclSendTagged(buf, count, type, peer, tag, comm, stream) &
        bind(C, name='ecclSendTagged')
      import
      !GCC$ ATTRIBUTES NO_ARG_CHECK :: buf
      type(*) :: buf(*)
      integer(c_size_t), value :: count
      integer(c_int), value :: type, peer, tag
      type(c_ptr), value :: comm, stream
    end function

    integer(c_int) function ecclRecvTagged(buf, capacity, type, peer, tag, status, comm, stream) &
        bind(C, name='ecclRecvTagged')
      import
      !GCC$ ATTRIBUTES NO_ARG_CHECK :: buf
      type(*) :: buf(*)
      integer(c_size_t), value :: capacity
      integer(c_int), value :: type, peer, tag
      type(ecclStatus_t), optional :: status
      type(c_ptr), value :: comm, stream
    end function

    integer(c_int) function ecclProbe(peer, tag, status, comm) bind(C, name='ecclProbe')
      import
      integer(c_int), value :: peer, tag
      type(ecclStatus_t), optional :: status
      type(c_ptr), value :: comm
    end function

    integer(c_int) function ecclTryProbe(peer, tag, status, comm) bind(C, name='ecclTryProbe')
      import
      integer(c_int), value :: peer, tag
      type(ecclStatus_t), optional :: status
      type(c_ptr), value :: comm
    end function

    integer(c_int) function ecclCancelRecvs(peer, tag, cancelled, comm) &
        bind(C, name='ecclCancelRecvs')
      import
      integer(c_int), value :: peer, tag
      integer(c_int), optional :: cancelled
      type(c_ptr), value :: comm
    end function

    integer(c_int) function ecclGroupStart() bind(C, name='ecclGroupStart')
      import
    end function

    integer(c_int) function ecclGroupEnd() bind(C, name='ecclGroupEnd')
      import
    end function

    integer(c_int) function ecclStreamCreate(stream) bind(C, name='ecclStreamCreate')
      import
      type(c_ptr) :: stream
    end function

    integer(c_int) function ecclStreamCreateFromDevice(stream, adaptor, nativeStream) &
        bind(C, name='ecclStreamCreateFromDevice')
      import
      type(c_ptr) :: stream
      character(kind=c_char) :: adaptor(*)
      !GCC$ ATTRIBUTES NO_ARG_CHECK :: nativeStream
      type(*) :: nativeStream(*)
    end function

    integer(c_int) function ecclStreamDestroy(stream) bind(C, name='ecclStreamDestroy')
      import
      type(c_ptr), value :: stream
    end function

    integer(c_int) function ecclStreamSynchronize(stream) bind(C, name='ecclStreamSynchronize')
      import
      type(c_ptr), value :: stream
    end function

    integer(c_int) function ecclStreamSynchronizeFor(stream, timeoutMs) &
        bind(C, name='ecclStreamSynchronizeFor')
      import
      type(c_ptr), value :: stream
      integer(c_int), value :: timeoutMs
    end function

    integer(c_int) function ecclStreamQuery(stream) bind(C, name='ecclStreamQuery')
      import
      type(c_ptr), value :: stream
    end function

    integer(c_int) function ecclStreamAddCallback(stream, fn, arg) &
        bind(C, name='ecclStreamAddCallback')
      import
      type(c_ptr), value :: stream, arg
      type(c_funptr), value :: fn
    end function

    integer(c_int) function ecclStreamSetTimeout(stream, timeoutMs) &
        bind(C, name='ecclStreamSetTimeout')
      import
      type(c_ptr), value :: stream
      integer(c_int), value :: timeoutMs
    end function

    integer(c_int) function ecclStreamWaitEvent(stream, event) bind(C, name='ecclStreamWaitEvent')
      import
      type(c_ptr), value :: stream, event
    end function

    integer(c_int) function ecclEventCreate(event) bind(C, name='ecclEventCreate')
      import
      type(c_ptr) :: event
    end function

    integer(c_int) function ecclEventDestroy(event) bind(C, name='ecclEventDestroy')
      import
      type(c_ptr), value :: event
    end function

    integer(c_int) function ecclEventRecord(event, stream) bind(C, name='ecclEventRecord')
      import
      type(c_ptr), value :: event, stream
    end function

    integer(c_int) function ecclEventQuery(event) bind(C, name='ecclEventQuery')
      import
      type(c_ptr), value :: event
    end function

    integer(c_int) function ecclEventAddCallback(event, fn, arg) &
        bind(C, name='ecclEventAddCallback')
      import
      type(c_ptr), value :: event, arg
      type(c_funptr), value :: fn
    end function

    integer(c_int) function ecclEventSynchronize(event) bind(C, name='ecclEventSynchronize')
      import
      type(c_ptr), value :: event
    end function

    integer(c_int) function ecclEventSynchronizeFor(event, timeoutMs) &
        bind(C, name='ecclEventSynchronizeFor')
      import
      type(c_ptr), value :: event
      integer(c_int), value :: timeoutMs
    end function

    integer(c_int) function ecclMemAlloc(ptr, bytes) bind(C, name='ecclMemAlloc')
      import
      type(c_ptr) :: ptr
      integer(c_size_t), value :: bytes
    end function

    integer(c_int) function ecclMemFree(ptr) bind(C, name='ecclMemFree')
      import
      type(c_ptr), value :: ptr
    end function

    integer(c_int) function ecclCommRegister(comm, ptr, bytes, handle) &
        bind(C, name='ecclCommRegister')
      import
      type(c_ptr), value :: comm
      !GCC$ ATTRIBUTES NO_ARG_CHECK :: ptr
      type(*) :: ptr(*)
      integer(c_size_t), value :: bytes
      type(c_ptr) :: handle
    end function

    integer(c_int) function ecclCommDeregister(comm, handle) bind(C, name='ecclCommDeregister')
      import
      type(c_ptr), value :: comm, handle
    end function
  end interface

contains

  function string_at(address) result(string)
    type(c_ptr), intent(in) :: address
    character(:), allocatable :: string
    character(kind=c_char), pointer :: letters(:)
    interface
      integer(c_size_t) function strlen(text) bind(C)
        import
        type(c_ptr), value :: text
      end function
    end interface
    call c_f_pointer(address, letters, [strlen(address)])
    allocate (character(size(letters)) :: string)
    string = transfer(letters, string)
  end function

  function ecclGetErrorString(result) result(string)
    integer(c_int), intent(in) :: result
    character(:), allocatable :: string
    interface
      type(c_ptr) function in_c(result) bind(C, name='ecclGetErrorString')
        import
        integer(c_int), value :: result
      end function
    end interface
    string = string_at(in_c(result))
  end function

  function ecclGetLastError(comm) result(string)
    type(c_ptr), intent(in) :: comm
    character(:), allocatable :: string
    interface
      type(c_ptr) function in_c(comm) bind(C, name='ecclGetLastError')
        import
        type(c_ptr), value :: comm
      end function
    end interface
    string = string_at(in_c(comm))
  end function

  integer(c_int) function ecclCommGetTransport(comm, peer, name)
    type(c_ptr), intent(in) :: comm
    integer(c_int), intent(in) :: peer
    character(:), allocatable, intent(out) :: name
    type(c_ptr) :: address
    interface
      integer(c_int) function in_c(comm, peer, name) bind(C, name='ecclCommGetTransport')
        import
        type(c_ptr), value :: comm
        integer(c_int), value :: peer
        type(c_ptr) :: name
      end function
    end interface
    ecclCommGetTransport = in_c(comm, peer, address)
    name = ''
    if (ecclCommGetTransport == ecclSuccess) name = string_at(address)
  end function
end module
