/* ECCL: collective communication over shared memory, TCP and libfabric.
 *
 * Every call is thread-safe. Counts and offsets are in elements. A call that
 * fails leaves its cause in ecclGetLastError. */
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
#define ECCL_MINOR 1
#define ECCL_PATCH 0
#define ECCL_VERSION(major, minor, patch) ((major)*10000 + (minor)*100 + (patch))
#define ECCL_VERSION_CODE ECCL_VERSION(ECCL_MAJOR, ECCL_MINOR, ECCL_PATCH)

/* ---- Types ---------------------------------------------------------------------------------- */

typedef struct ecclComm *ecclComm_t;
typedef struct ecclStream *ecclStream_t;
typedef struct ecclEvent *ecclEvent_t;

/* Tells the ranks of a new communicator where to meet. It holds a secret: share it with them alone.
 */
#define ECCL_UNIQUE_ID_BYTES 128
typedef struct {
  char internal[ECCL_UNIQUE_ID_BYTES];
} ecclUniqueId;

typedef enum {
  ecclSuccess = 0,
  ecclDeviceError = 1,
  ecclSystemError = 2,     /* the operating system refused something */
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
  ecclMaxRedOp = INT_MAX /* no operation: it widens the type to hold created ones */
} ecclRedOp_t;

typedef enum { ecclScalarHostImmediate = 1 } ecclScalarResidence_t;

/* Start from ECCL_CONFIG_INITIALIZER. A field left unset falls to the parent communicator, then the
 * environment, then the default. */
typedef struct {
  size_t size;
  int timeoutMs;        /* how long a call may go without progress; 0 is for ever */
  int deterministic;    /* reduce in rank order, whatever the size and placement */
  const char *commName; /* shown in messages; copied */
  /* Called by a thread that is blocked in the library, about every millisecond at first and at
   * least every 50 ms later. A non-zero return cancels the call and revokes the communicator. */
  int (*idle)(void *arg);
  void *idleArg;
} ecclConfig_t;

#define ECCL_CONFIG_UNDEF_INT INT_MIN
#define ECCL_CONFIG_INITIALIZER                                                                    \
  { sizeof(ecclConfig_t), ECCL_CONFIG_UNDEF_INT, ECCL_CONFIG_UNDEF_INT, NULL, NULL, NULL }

/* Something that already connects the ranks, such as MPI. Each function is called once, on the
 * calling thread, and returns NULL or the reason why it failed. */
typedef struct {
  size_t size;      /* sizeof(ecclRuntime_t), so that fields can be appended */
  const char *name; /* stands for the call in error messages */
  const char *(*locate)(void *arg, int *rank, int *nranks);
  const char *(*broadcast)(void *arg, void *data, size_t bytes); /* from rank 0 */
  void *arg;
} ecclRuntime_t;

/* What a receive got. */
typedef struct {
  int source, tag;
  size_t count, reserved[4];
} ecclStatus_t;

#define ECCL_ANY_SOURCE (-1)
#define ECCL_ANY_TAG (-1)
#define ECCL_SPLIT_NOCOLOR (-1)
#define ECCL_SHRINK_DEFAULT 0
#define ECCL_SHRINK_ABORT 1

/* ---- Version and errors --------------------------------------------------------------------- */

/* The ECCL_VERSION_CODE of the library that is loaded. */
ecclResult_t ecclGetVersion(int *version);
const char *ecclGetErrorString(ecclResult_t result);
/* The last error of `comm`, or of this thread for NULL; "" if there was none. The text lasts until
 * this thread asks again. */
const char *ecclGetLastError(ecclComm_t comm);

typedef enum {
  ecclLogError = 0,
  ecclLogWarn = 1,
  ecclLogInfo = 2,
  ecclLogTrace = 3
} ecclLogLevel_t;
/* For a layer on top of the library: adds a line to its log, if ECCL_DEBUG asks for that level. */
ecclResult_t ecclLog(ecclLogLevel_t level, const char *text);

/* ---- What the library finds on this host ---------------------------------------------------- */

/* Beside each topic: its items' value, and which of them are active. */
typedef enum {
  ecclInfoSettings = 0,           /* the variable's text or the default; those that are set */
  ecclInfoTransports = 1,         /* none; those that ECCL_TRANSPORT allows */
  ecclInfoFabricProviders = 2,    /* the device; the one that the ofi transport takes */
  ecclInfoInterfaces = 3,         /* an address; those that peers are told of */
  ecclInfoVectorInstructions = 4, /* none; those that the processor has */
  ecclInfoDeviceAdaptors = 5,     /* none; those that can be used */
  ecclInfoAlgorithms = 6          /* an algorithm of the collective; those that ECCL_ALGO forces */
} ecclInfoTopic_t;

/* No text is NULL. Fields may be appended. */
typedef struct {
  const char *name, *value, *description;
  int active;
} ecclInfo_t;

/* The item and its texts last until the function returns. */
typedef void (*ecclInfoVisitor_t)(const ecclInfo_t *item, void *arg);
/* Calls `visit` with each item of the topic. A setting with a bad value is an error, but the
 * settings themselves are listed first. */
ecclResult_t ecclGetInfo(ecclInfoTopic_t topic, ecclInfoVisitor_t visit, void *arg);

/* ---- Communicators -------------------------------------------------------------------------- */

/* Makes an id for one communicator. The calling process must live until all ranks have joined. */
ecclResult_t ecclGetUniqueId(ecclUniqueId *id);
/* Joins the communicator of `id`, and returns when all `nranks` ranks have. */
ecclResult_t ecclCommInitRank(ecclComm_t *comm, int nranks, ecclUniqueId id, int rank);
ecclResult_t ecclCommInitRankConfig(ecclComm_t *comm, int nranks, ecclUniqueId id, int rank,
                                    const ecclConfig_t *config);
/* Joins the other processes of a launcher. The id travels by PMIx, or else by ECCL_COMM_ID. Without
 * a launcher it makes one rank. */
ecclResult_t ecclCommInitFromEnv(ecclComm_t *comm, const ecclConfig_t *config);
/* Joins the ranks of another runtime, which passes the id. <eccl_mpi.h> is built on it. */
ecclResult_t ecclCommInitFromRuntime(ecclComm_t *comm, const ecclRuntime_t *runtime,
                                     const ecclConfig_t *config);
/* Makes all ranks in this process. Drive them from a thread each, from streams, or in a group. */
ecclResult_t ecclCommInitAll(ecclComm_t *comms, int nranks);
/* A collective. Ranks of one `color` form a communicator, ordered by `key` and then by their rank
 * in `comm`. ECCL_SPLIT_NOCOLOR gives NULL. `comm` may be revoked, if every rank has called
 * ecclCommRevoke. */
ecclResult_t ecclCommSplit(ecclComm_t comm, int color, int key, ecclComm_t *newcomm,
                           const ecclConfig_t *config);
/* The communicator of this rank and `peer`, in which the lower of them is rank 0. The call is local
 * and `comm` owns the result. Its sends and receives match those of `comm`. On a pair,
 * ecclCommFinalize only waits, ecclCommDestroy does nothing and ecclCommAbort only revokes. */
ecclResult_t ecclCommPair(ecclComm_t comm, int peer, ecclComm_t *pair);

ecclResult_t ecclCommCount(ecclComm_t comm, int *count);
/* How many hosts the ranks are on. Ranks that cannot share memory count as being on different ones.
 */
ecclResult_t ecclCommHostCount(ecclComm_t comm, int *count);
ecclResult_t ecclCommUserRank(ecclComm_t comm, int *rank);
/* The name of the transport that carries data to `peer`. The text lasts for ever. */
ecclResult_t ecclCommGetTransport(ecclComm_t comm, int peer, const char **name);
ecclResult_t ecclCommSetTimeout(ecclComm_t comm, int timeoutMs);
/* The communicator's first error, which sticks. */
ecclResult_t ecclCommGetAsyncError(ecclComm_t comm, ecclResult_t *error);

/* Waits for the calls already issued and accepts no more. */
ecclResult_t ecclCommFinalize(ecclComm_t comm);
/* Waits for the calls already issued, then frees the communicator and its pairs. */
ecclResult_t ecclCommDestroy(ecclComm_t comm);
/* Fails the calls already issued, on any thread, then frees the communicator and its pairs. */
ecclResult_t ecclCommAbort(ecclComm_t comm);
/* Fails pending and later calls on all ranks, and frees nothing. `flags` must be 0. */
ecclResult_t ecclCommRevoke(ecclComm_t comm, int flags);

/* ---- Losing and gaining ranks --------------------------------------------------------------- */

/* The ranks that are known to have died, ascending. `count` is their number, even beyond
 * `capacity`. */
ecclResult_t ecclCommGetFailedRanks(ecclComm_t comm, int *ranks, int capacity, int *count);
/* Makes a communicator of the ranks that are not excluded, in their order. They alone call it, with
 * the same list, and `comm` may have failed. ECCL_SHRINK_ABORT first fails the calls on `comm`, but
 * not those on its pairs. If a further rank dies it fails, and can be called again. */
ecclResult_t ecclCommShrink(ecclComm_t comm, const int *excluded, int nexcluded,
                            ecclComm_t *newcomm, const ecclConfig_t *config, int flags);
/* Makes an id for one ecclCommGrow. */
ecclResult_t ecclCommGetUniqueId(ecclComm_t comm, ecclUniqueId *id);
/* Makes a communicator of `nranks`, in which the members of `comm` keep their ranks. They pass a
 * rank of -1, and all but one may pass a NULL id. A newcomer passes a NULL `comm`, the id and its
 * rank. */
ecclResult_t ecclCommGrow(ecclComm_t comm, int nranks, const ecclUniqueId *id, int rank,
                          ecclComm_t *newcomm, const ecclConfig_t *config);

/* ---- Collectives ----------------------------------------------------------------------------
 * All ranks issue the same collectives in the same order. With a NULL stream a call blocks; with a
 * stream it returns at once and its buffers must live until it completes. A buffer that this rank
 * does not use may be NULL. Buffers must be apart, or in place as each call describes. */

/* In place: send == recv. */
ecclResult_t ecclAllReduce(const void *send, void *recv, size_t count, ecclDataType_t type,
                           ecclRedOp_t op, ecclComm_t comm, ecclStream_t stream);
ecclResult_t ecclReduce(const void *send, void *recv, size_t count, ecclDataType_t type,
                        ecclRedOp_t op, int root, ecclComm_t comm, ecclStream_t stream);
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

/* In place: recv is this rank's block of send. */
ecclResult_t ecclReduceScatter(const void *send, void *recv, size_t recvcount, ecclDataType_t type,
                               ecclRedOp_t op, ecclComm_t comm, ecclStream_t stream);
ecclResult_t ecclReduceScatterV(const void *send, const size_t *sendcounts,
                                const size_t *sendoffsets, void *recv, size_t recvcount,
                                ecclDataType_t type, ecclRedOp_t op, ecclComm_t comm,
                                ecclStream_t stream);
ecclResult_t ecclScatter(const void *send, void *recv, size_t count, ecclDataType_t type, int root,
                         ecclComm_t comm, ecclStream_t stream);

/* `count` elements go to each rank. In place: each peer's block is the same on both sides. */
ecclResult_t ecclAlltoAll(const void *send, void *recv, size_t count, ecclDataType_t type,
                          ecclComm_t comm, ecclStream_t stream);
/* The two types must be equal. */
ecclResult_t ecclAlltoAllv(const void *send, const size_t *sendcounts, const size_t *sendoffsets,
                           ecclDataType_t sendtype, void *recv, const size_t *recvcounts,
                           const size_t *recvoffsets, ecclDataType_t recvtype, ecclComm_t comm,
                           ecclStream_t stream);

ecclResult_t ecclBarrier(ecclComm_t comm, ecclStream_t stream);

/* A sum in which this rank's input is first multiplied by `*scalar`, a value of `type`. The call is
 * local, and each rank may give its own scalar. */
ecclResult_t ecclRedOpCreatePreMulSum(ecclRedOp_t *op, const void *scalar, ecclDataType_t type,
                                      ecclScalarResidence_t residence, ecclComm_t comm);
/* Calls already issued keep the operation. */
ecclResult_t ecclRedOpDestroy(ecclRedOp_t op, ecclComm_t comm);

/* ---- Send and receive -----------------------------------------------------------------------
 * Messages between two ranks with one tag match in the order of issue. A send may wait for its
 * receive, so two ranks that send to each other do it in a group or on separate streams. */

/* Tag 0. The two counts must be equal. */
ecclResult_t ecclSend(const void *buf, size_t count, ecclDataType_t type, int peer, ecclComm_t comm,
                      ecclStream_t stream);
ecclResult_t ecclRecv(void *buf, size_t count, ecclDataType_t type, int peer, ecclComm_t comm,
                      ecclStream_t stream);
/* Tags run from 0 to INT_MAX. */
ecclResult_t ecclSendTagged(const void *buf, size_t count, ecclDataType_t type, int peer, int tag,
                            ecclComm_t comm, ecclStream_t stream);
/* Takes up to `capacity` elements, also from ECCL_ANY_SOURCE or with ECCL_ANY_TAG. `status` may be
 * NULL. */
ecclResult_t ecclRecvTagged(void *buf, size_t capacity, ecclDataType_t type, int peer, int tag,
                            ecclStatus_t *status, ecclComm_t comm, ecclStream_t stream);

/* ---- Groups ---------------------------------------------------------------------------------
 * This thread's calls between the two start together at the outermost end, so none may use
 * another's result. All ranks group their collectives alike. If one call is rejected, none starts.
 * A group may instead hold initialisations and splits. */

ecclResult_t ecclGroupStart(void);
ecclResult_t ecclGroupEnd(void);

/* ---- Streams and events ---------------------------------------------------------------------
 * A stream runs its operations in order while the caller computes. It remembers its first error
 * until it is synchronised. */

ecclResult_t ecclStreamCreate(ecclStream_t *stream);
/* Wraps a device's queue, which must outlive the stream: a cudaStream_t for "cuda", a
 * cl_command_queue for "opencl", or a vendor's (see <eccl_device.h>). Buffers on this stream are
 * device memory. Calls, event records and callbacks come after the work already on the queue. Calls
 * and ecclStreamWaitEvent hold back the work queued after them, until they succeed or fail. */
ecclResult_t ecclStreamCreateFromDevice(ecclStream_t *stream, const char *adaptor,
                                        void *nativeStream);
/* Waits for the stream's work. */
ecclResult_t ecclStreamDestroy(ecclStream_t stream);
/* Waits for the work issued so far, returns the stream's error and clears it. */
ecclResult_t ecclStreamSynchronize(ecclStream_t stream);
/* Returns ecclInProgress when the time is up, and cancels nothing. */
ecclResult_t ecclStreamSynchronizeFor(ecclStream_t stream, int timeoutMs);
/* ecclInProgress while the stream is busy, then its error. */
ecclResult_t ecclStreamQuery(ecclStream_t stream);
/* Calls `fn` with the stream's error once the earlier work is done. It runs on a library thread and
 * must not block. */
ecclResult_t ecclStreamAddCallback(ecclStream_t stream, void (*fn)(ecclResult_t result, void *arg),
                                   void *arg);
/* Holds later work until the event's current record completes, and takes on its error. */
ecclResult_t ecclStreamWaitEvent(ecclStream_t stream, ecclEvent_t event);

/* An event that was never recorded counts as complete. */
ecclResult_t ecclEventCreate(ecclEvent_t *event);
ecclResult_t ecclEventDestroy(ecclEvent_t event);
/* The event completes, with the stream's error, once the earlier work is done. */
ecclResult_t ecclEventRecord(ecclEvent_t event, ecclStream_t stream);
ecclResult_t ecclEventQuery(ecclEvent_t event);
ecclResult_t ecclEventSynchronize(ecclEvent_t event);
ecclResult_t ecclEventSynchronizeFor(ecclEvent_t event, int timeoutMs);

/* ---- Memory --------------------------------------------------------------------------------- */

/* Ordinary memory that peers on the host can map, so that collectives skip their staging copies.
 * Any part of it may be passed, and other ranks need not use it. 0 bytes give NULL, which may be
 * freed. */
ecclResult_t ecclMemAlloc(void **ptr, size_t bytes);
ecclResult_t ecclMemFree(void *ptr);

/* Keeps a buffer registered with the network hardware across calls. The call is local, and the
 * buffer must stay mapped until it is deregistered or the communicator is destroyed. */
ecclResult_t ecclCommRegister(ecclComm_t comm, void *ptr, size_t bytes, void **handle);
ecclResult_t ecclCommDeregister(ecclComm_t comm, void *handle);

#ifdef __GNUC__
#pragma GCC visibility pop
#endif

#ifdef __cplusplus
}
#endif

#endif
