/* ECCL: collective communication over shared memory, TCP and libfabric.
 *
 * Every call is thread-safe. Counts and offsets are in elements. After a call has failed,
 * ecclGetLastError says why. */
#ifndef ECCL_H
#define ECCL_H

#include <limits.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif

#define ECCL_MAJOR 0
#define ECCL_MINOR 2
#define ECCL_PATCH 0
#define ECCL_VERSION(major, minor, patch) ((major)*10000 + (minor)*100 + (patch))
#define ECCL_VERSION_CODE ECCL_VERSION(ECCL_MAJOR, ECCL_MINOR, ECCL_PATCH)

/* ---- Types ---------------------------------------------------------------------------------- */

typedef struct ecclComm *ecclComm_t;
typedef struct ecclStream *ecclStream_t;
typedef struct ecclEvent *ecclEvent_t;

/* Tells the ranks of a new communicator how to reach each other. It contains a secret, so give it
 * only to those ranks. */
#define ECCL_UNIQUE_ID_BYTES 128
typedef struct {
  char internal[ECCL_UNIQUE_ID_BYTES];
} ecclUniqueId;

typedef enum {
  ecclSuccess = 0,
  ecclDeviceError = 1,
  ecclSystemError = 2,     /* a system call failed, or a resource ran out */
  ecclInternalError = 3,   /* a bug in this library */
  ecclInvalidArgument = 4, /* nothing was sent, and the communicator stays usable */
  ecclInvalidUsage = 5,    /* the ranks disagree, or the communicator takes no more calls */
  ecclRemoteError = 6,     /* another rank died, left or gave up */
  ecclInProgress = 7,      /* not an error: ask again later */
  ecclTimeout = 8
} ecclResult_t;

typedef enum {
  ecclInt8 = 0,
  ecclUint8 = 1,
  ecclInt32 = 2,
  ecclUint32 = 3,
  ecclInt64 = 4,
  ecclUint64 = 5,
  ecclFloat16 = 6,
  ecclFloat32 = 7,
  ecclFloat64 = 8,
  ecclBfloat16 = 9,
  ecclFloat8e4m3 = 10,
  ecclFloat8e5m2 = 11,
  ecclInt16 = 32,
  ecclUint16 = 33,
  ecclBool = 34,
  ecclComplex64 = 35,
  ecclComplex128 = 36,

  ecclChar = ecclInt8,
  ecclInt = ecclInt32,
  ecclHalf = ecclFloat16,
  ecclFloat = ecclFloat32,
  ecclDouble = ecclFloat64
} ecclDataType_t;

typedef enum {
  ecclSum = 0,
  ecclProd = 1,
  ecclMax = 2,
  ecclMin = 3,
  ecclAvg = 4,
  ecclBitAnd = 32,
  ecclBitOr = 33,
  ecclBitXor = 34,
  ecclMaxRedOp = INT_MAX /* not an operation: makes the type wide enough for created operations */
} ecclRedOp_t;

typedef enum { ecclScalarHostImmediate = 1 } ecclScalarResidence_t;

/* Sets out[i] to left[i] combined with right[i], for `count` items; see ecclRedOpCreate. */
typedef void (*ecclReduceFunction_t)(const void *left, const void *right, void *out, size_t count,
                                     void *arg);

/* One thread's share of a call; see `parallel` below. */
typedef void (*ecclWork_t)(void *job, int thread, int threads);

/* Start from ECCL_CONFIG_INITIALIZER. A field that is left unset takes its value from the parent
 * communicator, or else from the environment, or else the default. */
typedef struct {
  size_t size;
  int timeoutMs;        /* how long a call may go without progress; 0 means no limit */
  int deterministic;    /* reduce in rank order, whatever the size and placement */
  const char *commName; /* shown in messages; copied */
  /* Called by a thread that is blocked in the library, about every millisecond at first and at
   * least every 50 ms later. A non-zero return cancels the call and revokes the communicator. */
  int (*idle)(void *arg);
  void *idleArg;
  /* 8 rounds long floating-point sums and averages to 8 bits between hosts; 0 keeps them exact. All
   * ranks must agree. A split does not inherit it. */
  int quantizeBits;
  /* How many threads a long collective on one host may use. Ranks may differ. */
  int threads;
  /* Lends the program's own thread pool to blocking calls; the library then starts no such threads.
   * It must pick a number `threads` from 1 to `most`, call `work` with each `thread` below that,
   * side by side, and return when those calls have. It is called by the thread that is blocked. */
  void (*parallel)(ecclWork_t work, void *job, int most, void *arg);
  void *parallelArg;
  const char *interfaces; /* the network interfaces to use, as in ECCL_SOCKET_IFNAME; copied */
} ecclConfig_t;

#define ECCL_CONFIG_UNDEF_INT INT_MIN
#define ECCL_CONFIG_INITIALIZER                                                                    \
  {                                                                                                \
    sizeof(ecclConfig_t), ECCL_CONFIG_UNDEF_INT, ECCL_CONFIG_UNDEF_INT, NULL, NULL, NULL,          \
        ECCL_CONFIG_UNDEF_INT, ECCL_CONFIG_UNDEF_INT, NULL, NULL, NULL                             \
  }

/* A runtime that already connects the ranks, such as MPI. Each function is called once, on the
 * calling thread. It returns NULL on success, or else a text that says why it failed. */
typedef struct {
  size_t size;      /* sizeof(ecclRuntime_t), so that fields can be appended */
  const char *name; /* the name of the call in error messages */
  const char *(*locate)(void *arg, int *rank, int *nranks);
  const char *(*broadcast)(void *arg, void *data, size_t bytes); /* from rank 0 */
  void *arg;
  /* Not 0 if the communicator runs the runtime's own collectives, unknown to the program. Then
   * ECCL_ENCRYPTION and ECCL_HOST_TIMEOUT are off unless they are set. */
  int replacesCollectives;
} ecclRuntime_t;

/* The source, tag and element count of a received message. */
typedef struct {
  int source, tag;
  size_t count, reserved[4];
} ecclStatus_t;

#define ECCL_ANY_SOURCE (-1)
#define ECCL_NO_PEER (-2) /* a send to it or a receive from it does nothing */
#define ECCL_ANY_TAG (-1)
#define ECCL_SPLIT_NOCOLOR (-1)
#define ECCL_SHRINK_DEFAULT 0
#define ECCL_SHRINK_ABORT 1
#define ECCL_SHRINK_FORCE 2 /* may be combined with the others: shrink without a majority */

/* ---- Version and errors --------------------------------------------------------------------- */

/* The ECCL_VERSION_CODE of the library that is loaded. */
ecclResult_t ecclGetVersion(int *version);
const char *ecclGetErrorString(ecclResult_t result);
/* The message of the last error of `comm`, or of this thread if `comm` is NULL; "" if there was
 * none. The text stays valid until this thread calls the function again. */
const char *ecclGetLastError(ecclComm_t comm);

typedef enum {
  ecclLogError = 0,
  ecclLogWarn = 1,
  ecclLogInfo = 2,
  ecclLogTrace = 3
} ecclLogLevel_t;
/* Adds a line to the library's log if ECCL_DEBUG enables that level. For layers on top of the
 * library. */
ecclResult_t ecclLog(ecclLogLevel_t level, const char *text);

/* ---- What the library finds on this host ---------------------------------------------------- */

/* The comment beside each topic says what an item's `value` is, and then which items are
 * `active`. */
typedef enum {
  ecclInfoSettings = 0,           /* the variable's text or the default; those that are set */
  ecclInfoTransports = 1,         /* none; those that ECCL_TRANSPORT allows */
  ecclInfoFabricProviders = 2,    /* the device; the one that the ofi transport takes */
  ecclInfoInterfaces = 3,         /* an address; those that peers are told of */
  ecclInfoVectorInstructions = 4, /* none; those that the processor has */
  ecclInfoDeviceAdaptors = 5,     /* none; those that can be used */
  ecclInfoAlgorithms = 6          /* an algorithm of the collective; those that ECCL_ALGO forces */
} ecclInfoTopic_t;

/* None of the strings is NULL. Later versions may append fields. */
typedef struct {
  const char *name, *value, *description;
  int active;
} ecclInfo_t;

/* The item and its strings are valid only until the visitor returns. */
typedef void (*ecclInfoVisitor_t)(const ecclInfo_t *item, void *arg);
/* Calls `visit` with each item of the topic. If a setting has a bad value the call fails, but
 * ecclInfoSettings still lists all settings first. */
ecclResult_t ecclGetInfo(ecclInfoTopic_t topic, ecclInfoVisitor_t visit, void *arg);

typedef enum { ecclJobStatusText = 0, ecclJobStatusJson = 1 } ecclJobStatusFormat_t;

/* Writes to a file descriptor what each rank is doing, in every communicator that a process of this
 * user has on this host. It takes at most 1.5 s. */
ecclResult_t ecclWriteJobStatus(int descriptor, ecclJobStatusFormat_t format);

/* ---- Communicators -------------------------------------------------------------------------- */

/* Makes an id for one communicator. The calling process must live until all ranks have joined. */
ecclResult_t ecclGetUniqueId(ecclUniqueId *id);
/* The same, with the config's `interfaces`. */
ecclResult_t ecclGetUniqueIdConfig(ecclUniqueId *id, const ecclConfig_t *config);
/* Joins the communicator of `id`, and returns when all `nranks` ranks have. */
ecclResult_t ecclCommInitRank(ecclComm_t *comm, int nranks, ecclUniqueId id, int rank);
ecclResult_t ecclCommInitRankConfig(ecclComm_t *comm, int nranks, ecclUniqueId id, int rank,
                                    const ecclConfig_t *config);
/* Joins the other processes that a launcher started. The id is passed through PMIx, or else the
 * ranks meet at ECCL_COMM_ID, which needs ECCL_TOKEN for any address but loopback. Without a
 * launcher, the communicator has one rank. */
ecclResult_t ecclCommInitFromEnv(ecclComm_t *comm, const ecclConfig_t *config);
/* Joins the ranks of another runtime, through which the id is passed. <eccl_mpi.h> is built on
 * this. */
ecclResult_t ecclCommInitFromRuntime(ecclComm_t *comm, const ecclRuntime_t *runtime,
                                     const ecclConfig_t *config);
/* Creates all ranks of a communicator in this process. Make their calls from one thread for each
 * rank, on streams, or in a group. */
ecclResult_t ecclCommInitAll(ecclComm_t *comms, int nranks);
/* A collective. Ranks of one `color` form a communicator, ordered by `key` and then by their rank
 * in `comm`. ECCL_SPLIT_NOCOLOR gives NULL. `comm` may be revoked, if every rank has called
 * ecclCommRevoke. */
ecclResult_t ecclCommSplit(ecclComm_t comm, int color, int key, ecclComm_t *newcomm,
                           const ecclConfig_t *config);
/* Gives the communicator of this rank and `peer`, in which the lower of the two is rank 0. The call
 * does not communicate, and `comm` owns the pair. Sends and receives on the pair match those on
 * `comm`. On a pair, ecclCommFinalize only waits, ecclCommDestroy does nothing and ecclCommAbort
 * only revokes. */
ecclResult_t ecclCommPair(ecclComm_t comm, int peer, ecclComm_t *pair);

ecclResult_t ecclCommCount(ecclComm_t comm, int *count);
/* The number of hosts that the ranks are on. Ranks that cannot share memory count as being on
 * different hosts. */
ecclResult_t ecclCommHostCount(ecclComm_t comm, int *count);
ecclResult_t ecclCommUserRank(ecclComm_t comm, int *rank);
/* The name of the transport that carries data to `peer`. "ofi" can still become "tcp" when the two
 * ranks first communicate. The string stays valid for ever. */
ecclResult_t ecclCommGetTransport(ecclComm_t comm, int peer, const char **name);
ecclResult_t ecclCommSetTimeout(ecclComm_t comm, int timeoutMs);
/* Gives the communicator's first error, which is never cleared. It also reports a rank that has
 * died or failed, even if no call has needed that rank yet. */
ecclResult_t ecclCommGetAsyncError(ecclComm_t comm, ecclResult_t *error);

/* Waits for the calls already issued and accepts no more. Peers are told, so calls on either side
 * that can no longer be matched fail at once. */
ecclResult_t ecclCommFinalize(ecclComm_t comm);
/* Finalizes the communicator, then frees it and its pairs. */
ecclResult_t ecclCommDestroy(ecclComm_t comm);
/* Fails the calls already issued, on any thread, then frees the communicator and its pairs. */
ecclResult_t ecclCommAbort(ecclComm_t comm);
/* Fails pending and later calls on all ranks, and frees nothing. `flags` must be 0. */
ecclResult_t ecclCommRevoke(ecclComm_t comm, int flags);

/* ---- Losing and gaining ranks --------------------------------------------------------------- */

/* Lists, in ascending order, the ranks that are known to have died, and the ranks that a shrink
 * needed but found to have left. `count` gets their number, even if that exceeds `capacity`. */
ecclResult_t ecclCommGetFailedRanks(ecclComm_t comm, int *ranks, int capacity, int *count);
/* Makes a communicator of the ranks that are not excluded, in their old order. Only those ranks
 * call it, all with the same list, and `comm` may have failed. ECCL_SHRINK_ABORT first fails the
 * pending calls on `comm`, but not those on its pairs. An empty list reconnects the ranks after a
 * connection has broken.
 *
 * The callers agree on the outcome, so `comm` may be destroyed after a success. If another rank
 * dies meanwhile, the call may fail with ecclRemoteError, and can be repeated. Unless every
 * excluded rank has ended or its library acknowledges the exclusion, the callers must be a majority
 * (rank 0's side wins a tie) or must all pass ECCL_SHRINK_FORCE. */
ecclResult_t ecclCommShrink(ecclComm_t comm, const int *excluded, int nexcluded,
                            ecclComm_t *newcomm, const ecclConfig_t *config, int flags);
/* Makes an id for one ecclCommGrow. */
ecclResult_t ecclCommGetUniqueId(ecclComm_t comm, ecclUniqueId *id);
/* Makes a communicator of `nranks` ranks, in which the members of `comm` keep their ranks. The
 * members pass a `rank` of -1, and all but one of them may pass a NULL id. Each new process passes
 * a NULL `comm`, the id and its rank. */
ecclResult_t ecclCommGrow(ecclComm_t comm, int nranks, const ecclUniqueId *id, int rank,
                          ecclComm_t *newcomm, const ecclConfig_t *config);

/* ---- Collectives ----------------------------------------------------------------------------
 * All ranks issue the same collectives in the same order. With a NULL stream a call blocks; with a
 * stream it returns at once and its buffers must live until it completes. A buffer that this rank
 * does not use may be NULL. Buffers must not overlap, except in place as each call describes. */

/* In place: send == recv. */
ecclResult_t ecclAllReduce(const void *send, void *recv, size_t count, ecclDataType_t type,
                           ecclRedOp_t op, ecclComm_t comm, ecclStream_t stream);
ecclResult_t ecclReduce(const void *send, void *recv, size_t count, ecclDataType_t type,
                        ecclRedOp_t op, int root, ecclComm_t comm, ecclStream_t stream);
/* Rank r gets the reduction of ranks 0 to r. */
ecclResult_t ecclScan(const void *send, void *recv, size_t count, ecclDataType_t type,
                      ecclRedOp_t op, ecclComm_t comm, ecclStream_t stream);
/* Rank r gets the reduction of ranks 0 to r - 1. Rank 0 does not use recv. */
ecclResult_t ecclExscan(const void *send, void *recv, size_t count, ecclDataType_t type,
                        ecclRedOp_t op, ecclComm_t comm, ecclStream_t stream);
ecclResult_t ecclBroadcast(const void *send, void *recv, size_t count, ecclDataType_t type,
                           int root, ecclComm_t comm, ecclStream_t stream);

/* In place: send is this rank's block of recv. */
ecclResult_t ecclAllGather(const void *send, void *recv, size_t sendcount, ecclDataType_t type,
                           ecclComm_t comm, ecclStream_t stream);
ecclResult_t ecclAllGatherV(const void *send, size_t sendcount, void *recv,
                            const size_t *recvcounts, const size_t *recvoffsets,
                            ecclDataType_t type, ecclComm_t comm, ecclStream_t stream);
ecclResult_t ecclGather(const void *send, void *recv, size_t count, ecclDataType_t type, int root,
                        ecclComm_t comm, ecclStream_t stream);
/* Only the root reads the two arrays. */
ecclResult_t ecclGatherV(const void *send, size_t sendcount, void *recv, const size_t *recvcounts,
                         const size_t *recvoffsets, ecclDataType_t type, int root, ecclComm_t comm,
                         ecclStream_t stream);

/* In place: recv is this rank's block of send. */
ecclResult_t ecclReduceScatter(const void *send, void *recv, size_t recvcount, ecclDataType_t type,
                               ecclRedOp_t op, ecclComm_t comm, ecclStream_t stream);
ecclResult_t ecclReduceScatterV(const void *send, const size_t *sendcounts,
                                const size_t *sendoffsets, void *recv, size_t recvcount,
                                ecclDataType_t type, ecclRedOp_t op, ecclComm_t comm,
                                ecclStream_t stream);
ecclResult_t ecclScatter(const void *send, void *recv, size_t count, ecclDataType_t type, int root,
                         ecclComm_t comm, ecclStream_t stream);
/* Only the root reads the two arrays. */
ecclResult_t ecclScatterV(const void *send, const size_t *sendcounts, const size_t *sendoffsets,
                          void *recv, size_t recvcount, ecclDataType_t type, int root,
                          ecclComm_t comm, ecclStream_t stream);

/* `count` elements go to each rank. In place: each peer's block has the same address in send and in
 * recv. */
ecclResult_t ecclAlltoAll(const void *send, void *recv, size_t count, ecclDataType_t type,
                          ecclComm_t comm, ecclStream_t stream);
/* The two types must be equal. */
ecclResult_t ecclAlltoAllv(const void *send, const size_t *sendcounts, const size_t *sendoffsets,
                           ecclDataType_t sendtype, void *recv, const size_t *recvcounts,
                           const size_t *recvoffsets, ecclDataType_t recvtype, ecclComm_t comm,
                           ecclStream_t stream);

ecclResult_t ecclBarrier(ecclComm_t comm, ecclStream_t stream);

/* For a framework whose ranks must agree on how to make a collective. It is an all-gather of 8
 * bytes from each rank, which mismatch errors describe as the collective that it announces. `name`
 * is that collective's in errors, such as "all_reduce". An op or root that it lacks must be 0. */
ecclResult_t ecclAnnounce(const void *send, void *recv, const char *name, size_t count,
                          ecclDataType_t type, ecclRedOp_t op, int root, ecclComm_t comm,
                          ecclStream_t stream);

/* Creates a sum in which this rank's input is first multiplied by `*scalar`, a value of `type`. The
 * call does not communicate, and each rank may give a different scalar. */
ecclResult_t ecclRedOpCreatePreMulSum(ecclRedOp_t *op, const void *scalar, ecclDataType_t type,
                                      ecclScalarResidence_t residence, ecclComm_t comm);
/* Creates an operation from an associative function. An item is `width` elements of `type`, at most
 * 32 KiB, and is never split. The function's count is in items, and a call's stays in elements.
 * `out` may be either operand. Unless `commutes`, the operands are in rank order. The function may
 * run on any thread, on several at once, and must not block or call the library. */
ecclResult_t ecclRedOpCreate(ecclRedOp_t *op, ecclReduceFunction_t function, void *arg,
                             size_t width, ecclDataType_t type, int commutes, ecclComm_t comm);
/* Calls that were already issued with the operation are not affected. */
ecclResult_t ecclRedOpDestroy(ecclRedOp_t op, ecclComm_t comm);

/* ---- Send and receive -----------------------------------------------------------------------
 * Messages between two ranks with one tag match in the order of issue. A send may wait for its
 * receive, so two ranks that send to each other must use a group or separate streams. The timeout
 * runs only while something waits for the call, so a call can be posted hours ahead. */

/* These two use tag 0. The sender's and the receiver's counts must be equal. */
ecclResult_t ecclSend(const void *buf, size_t count, ecclDataType_t type, int peer, ecclComm_t comm,
                      ecclStream_t stream);
ecclResult_t ecclRecv(void *buf, size_t count, ecclDataType_t type, int peer, ecclComm_t comm,
                      ecclStream_t stream);
/* Tags run from 0 to INT_MAX. */
ecclResult_t ecclSendTagged(const void *buf, size_t count, ecclDataType_t type, int peer, int tag,
                            ecclComm_t comm, ecclStream_t stream);
/* Receives a message of up to `capacity` elements. `peer` may be ECCL_ANY_SOURCE, `tag` may be
 * ECCL_ANY_TAG, and `status` may be NULL. */
ecclResult_t ecclRecvTagged(void *buf, size_t capacity, ecclDataType_t type, int peer, int tag,
                            ecclStatus_t *status, ecclComm_t comm, ecclStream_t stream);

/* These three take no stream, and cannot be in a group. */

/* Waits for the message that a receive with this peer and tag would take, and leaves it there. The
 * status has the count in the sender's elements, and may be NULL. */
ecclResult_t ecclProbe(int peer, int tag, ecclStatus_t *status, ecclComm_t comm);
/* Likewise, but returns ecclInProgress if no such message has come. */
ecclResult_t ecclTryProbe(int peer, int tag, ecclStatus_t *status, ecclComm_t comm);
/* Completes the receives that have no message yet, and were issued with a status and with exactly
 * this peer and tag. A wildcard matches only itself. Each completes in its turn on its stream, and
 * its status gets the source ECCL_NO_PEER. `cancelled` gets their number, and may be NULL. */
ecclResult_t ecclCancelRecvs(int peer, int tag, int *cancelled, ecclComm_t comm);

/* ---- Groups ---------------------------------------------------------------------------------
 * The calls that a thread makes between ecclGroupStart and ecclGroupEnd all start at the outermost
 * ecclGroupEnd, so none may use another's result. All ranks must group their collectives in the
 * same way. If one call is rejected, none starts. A group may instead hold initialisations and
 * splits of communicators. */

ecclResult_t ecclGroupStart(void);
ecclResult_t ecclGroupEnd(void);

/* ---- Streams and events ---------------------------------------------------------------------
 * A stream runs its operations in order while the caller computes. It remembers its first error
 * until it is synchronised. */

ecclResult_t ecclStreamCreate(ecclStream_t *stream);
/* Wraps a device's queue, which must outlive the stream: a cudaStream_t for "cuda", a
 * cl_command_queue for "opencl", or the queue of a vendor's adaptor (see <eccl_device.h>). Buffers
 * on this stream are device memory. Calls, event records and callbacks are ordered after the work
 * that is already on the queue. Calls and ecclStreamWaitEvent are also ordered before work that is
 * queued later: with "cuda" and "opencl" they block until they succeed or fail, while a vendor's
 * adaptor may hold the queue instead. */
ecclResult_t ecclStreamCreateFromDevice(ecclStream_t *stream, const char *adaptor,
                                        void *nativeStream);
/* Waits for the stream's work, then frees the stream. */
ecclResult_t ecclStreamDestroy(ecclStream_t stream);
/* Waits for the work issued so far, returns the stream's error and clears it. */
ecclResult_t ecclStreamSynchronize(ecclStream_t stream);
/* As ecclStreamSynchronize, but returns ecclInProgress when the time is up, and cancels nothing.
 * For sends and receives, this limit replaces the communicator's timeout. */
ecclResult_t ecclStreamSynchronizeFor(ecclStream_t stream, int timeoutMs);
/* Returns ecclInProgress while the stream is busy, and afterwards the stream's error or
 * ecclSuccess. */
ecclResult_t ecclStreamQuery(ecclStream_t stream);
/* Calls `fn` with the stream's error once the earlier work is done. It runs on a library thread and
 * must not block. */
ecclResult_t ecclStreamAddCallback(ecclStream_t stream, void (*fn)(ecclResult_t result, void *arg),
                                   void *arg);
/* Later calls on the stream use this timeout instead of their communicator's; 0 means no limit.
 * ECCL_CONFIG_UNDEF_INT goes back to the communicator's timeout. */
ecclResult_t ecclStreamSetTimeout(ecclStream_t stream, int timeoutMs);
/* Delays the stream's later work until the event's current record completes. If the event completes
 * with an error, the stream gets that error. */
ecclResult_t ecclStreamWaitEvent(ecclStream_t stream, ecclEvent_t event);

/* An event that was never recorded counts as complete. */
ecclResult_t ecclEventCreate(ecclEvent_t *event);
ecclResult_t ecclEventDestroy(ecclEvent_t event);
/* The event completes, with the stream's error, once the earlier work is done. */
ecclResult_t ecclEventRecord(ecclEvent_t event, ecclStream_t stream);
ecclResult_t ecclEventQuery(ecclEvent_t event);
/* As ecclStreamAddCallback, for the event's current record. A callback does not count as waiting,
 * so it does not start the timeout of a send or receive. If the event is already complete, `fn`
 * runs on the calling thread. If a thread waits for the event, `fn` may be a millisecond late. */
ecclResult_t ecclEventAddCallback(ecclEvent_t event, void (*fn)(ecclResult_t result, void *arg),
                                  void *arg);
ecclResult_t ecclEventSynchronize(ecclEvent_t event);
/* With a timeout of 0 it waits for 100 microseconds, in which a short call can complete. */
ecclResult_t ecclEventSynchronizeFor(ecclEvent_t event, int timeoutMs);

/* ---- Memory --------------------------------------------------------------------------------- */

/* Allocates ordinary memory that peers on the host can map, so that collectives need not copy it
 * through shared buffers. Any part of a block may be passed to a call, whether or not other ranks
 * use such memory. A size of 0 gives NULL, which may be freed. */
ecclResult_t ecclMemAlloc(void **ptr, size_t bytes);
ecclResult_t ecclMemFree(void *ptr);

/* Keeps a buffer registered with the network hardware across calls. The call does not communicate.
 * The buffer must stay mapped until it is deregistered or the communicator is destroyed. */
ecclResult_t ecclCommRegister(ecclComm_t comm, void *ptr, size_t bytes, void **handle);
ecclResult_t ecclCommDeregister(ecclComm_t comm, void *handle);

#ifdef __GNUC__
#pragma GCC visibility pop
#endif

#ifdef __cplusplus
}
#endif

#endif
