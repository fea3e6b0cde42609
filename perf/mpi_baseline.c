#include "mpi_baseline.h"

#include <ctype.h>
#include <limits.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD

/* ---- The job ---- */

static void barrier(void) {
  MPI_Barrier(WORLD);
}

static void broadcast(void *data, size_t bytes) {
  MPI_Bcast(data, (int)bytes, MPI_BYTE, 0, WORLD);
}

static void combine(double *values, size_t count, enum combination how) {
  MPI_Allreduce(MPI_IN_PLACE, values, (int)count, MPI_DOUBLE,
                how == COMBINE_MAX ? MPI_MAX : MPI_SUM, WORLD);
}

static void end(bool has_failed) {
  if (has_failed)
    MPI_Abort(WORLD, EXIT_FAILURE);
  else
    MPI_Finalize();
}

/* Keeps only the name and the version. A page of build details may follow them, and MPICH pads them
 * with spaces. */
static void shorten_mpi_version(char *text) {
  size_t length = strcspn(text, ",\n");
  char *kept = text;
  for (size_t index = 0; index < length; index++)
    if (!isblank((unsigned char)text[index]) || !isblank((unsigned char)text[index + 1]))
      *kept++ = text[index];
  *kept = '\0';
}

bool mpi_job_start(struct job *job, int *argc, char ***argv) {
  static const struct launcher launcher = {barrier, broadcast, combine, end};
  static char version[MPI_MAX_LIBRARY_VERSION_STRING];
  int rank;
  int nranks;
  int length;
  MPI_Init(argc, argv);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &nranks);
  MPI_Get_library_version(version, &length);
  shorten_mpi_version(version);
  job_init(job, &launcher, rank, nranks);
  job->mpi_version = version;
  return true;
}

// NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature.
static void handle_mpi_error(MPI_Comm *comm, int *code, ...) {
  (void)comm;
  char text[MPI_MAX_ERROR_STRING] = "";
  int length = 0;
  MPI_Error_string(*code, text, &length);
  job_abort("an MPI call failed", text);
}

void mpi_set_errhandler(void) {
  MPI_Errhandler handler;
  MPI_Comm_create_errhandler(handle_mpi_error, &handler);
  MPI_Comm_set_errhandler(WORLD, handler);
  MPI_Errhandler_free(&handler);
}

/* ---- The collectives ---- */

struct mpi_call {
  int (*run)(const struct call *call);
  MPI_Datatype type;
  MPI_Op op;
  const char *skip_reason;
  int *offsets;
  int counts[]; /* followed by the offsets */
};

static const void *send_in_mpi(const struct call *call) {
  return call->in_place ? MPI_IN_PLACE : call->send;
}

static const void *send_to_root_in_mpi(const struct call *call) {
  return call->rank == call->root ? send_in_mpi(call) : call->send;
}

static void *recv_from_root_in_mpi(const struct call *call) {
  return call->in_place && call->rank == call->root ? MPI_IN_PLACE : call->recv;
}

/* In place, MPI leaves a rank's block at the start of its input. */
static void *reduced_block_in_mpi(const struct call *call) {
  return call->in_place ? call->send : call->recv;
}

static int all_reduce_in_mpi(const struct call *call) {
  return MPI_Allreduce(send_in_mpi(call), call->recv, (int)call->count, call->mpi->type,
                       call->mpi->op, WORLD);
}

static int reduce_in_mpi(const struct call *call) {
  return MPI_Reduce(send_to_root_in_mpi(call), call->recv, (int)call->count, call->mpi->type,
                    call->mpi->op, call->root, WORLD);
}

static int scan_in_mpi(const struct call *call) {
  return MPI_Scan(send_in_mpi(call), call->recv, (int)call->count, call->mpi->type, call->mpi->op,
                  WORLD);
}

static int exscan_in_mpi(const struct call *call) {
  return MPI_Exscan(send_in_mpi(call), call->recv, (int)call->count, call->mpi->type, call->mpi->op,
                    WORLD);
}

/* MPI's broadcast has one buffer, whereas ECCL's root also fills its output. The root makes that
 * copy after the broadcast, so that no peer waits for it. */
static int broadcast_in_mpi(const struct call *call) {
  bool is_root = call->rank == call->root;
  int result = MPI_Bcast(is_root ? call->send : call->recv, (int)call->count, call->mpi->type,
                         call->root, WORLD);
  if (is_root && !call->in_place)
    memcpy(call->recv, call->send, call->bytes);
  return result;
}

static int all_gather_in_mpi(const struct call *call) {
  return MPI_Allgather(send_in_mpi(call), (int)call->count, call->mpi->type, call->recv,
                       (int)call->count, call->mpi->type, WORLD);
}

static int reduce_scatter_in_mpi(const struct call *call) {
  return MPI_Reduce_scatter_block(send_in_mpi(call), reduced_block_in_mpi(call), (int)call->count,
                                  call->mpi->type, call->mpi->op, WORLD);
}

static int all_to_all_in_mpi(const struct call *call) {
  return MPI_Alltoall(send_in_mpi(call), (int)call->count, call->mpi->type, call->recv,
                      (int)call->count, call->mpi->type, WORLD);
}

static int gather_in_mpi(const struct call *call) {
  return MPI_Gather(send_to_root_in_mpi(call), (int)call->count, call->mpi->type, call->recv,
                    (int)call->count, call->mpi->type, call->root, WORLD);
}

static int scatter_in_mpi(const struct call *call) {
  return MPI_Scatter(call->send, (int)call->count, call->mpi->type, recv_from_root_in_mpi(call),
                     (int)call->count, call->mpi->type, call->root, WORLD);
}

static int all_gather_v_in_mpi(const struct call *call) {
  return MPI_Allgatherv(send_in_mpi(call), call->mpi->counts[call->rank], call->mpi->type,
                        call->recv, call->mpi->counts, call->mpi->offsets, call->mpi->type, WORLD);
}

static int reduce_scatter_v_in_mpi(const struct call *call) {
  return MPI_Reduce_scatter(send_in_mpi(call), reduced_block_in_mpi(call), call->mpi->counts,
                            call->mpi->type, call->mpi->op, WORLD);
}

static int all_to_all_v_in_mpi(const struct call *call) {
  return MPI_Alltoallv(send_in_mpi(call), call->mpi->counts, call->mpi->offsets, call->mpi->type,
                       call->recv, call->mpi->counts, call->mpi->offsets, call->mpi->type, WORLD);
}

static int gather_v_in_mpi(const struct call *call) {
  return MPI_Gatherv(send_to_root_in_mpi(call), call->mpi->counts[call->rank], call->mpi->type,
                     call->recv, call->mpi->counts, call->mpi->offsets, call->mpi->type, call->root,
                     WORLD);
}

static int scatter_v_in_mpi(const struct call *call) {
  return MPI_Scatterv(call->send, call->mpi->counts, call->mpi->offsets, call->mpi->type,
                      recv_from_root_in_mpi(call), call->mpi->counts[call->rank], call->mpi->type,
                      call->root, WORLD);
}

static int barrier_in_mpi(const struct call *call) {
  (void)call;
  return MPI_Barrier(WORLD);
}

static int exchange_in_mpi(const struct call *call, int target, int source) {
  return MPI_Sendrecv(call->send, (int)call->count, call->mpi->type, target, 0, call->recv,
                      (int)call->count, call->mpi->type, source, 0, WORLD, MPI_STATUS_IGNORE);
}

static int sendrecv_in_mpi(const struct call *call) {
  return exchange_in_mpi(call, next_rank(call), previous_rank(call));
}

static int ping_pong_in_mpi(const struct call *call) {
  int peer = partner_rank(call);
  if (peer == call->rank)
    return exchange_in_mpi(call, peer, peer);
  int result = MPI_SUCCESS;
  for (int turn = 0; turn < 2 && result == MPI_SUCCESS; turn++)
    result = turn == call->rank % 2
                 ? MPI_Send(call->send, (int)call->count, call->mpi->type, peer, 0, WORLD)
                 : MPI_Recv(call->recv, (int)call->count, call->mpi->type, peer, 0, WORLD,
                            MPI_STATUS_IGNORE);
  return result;
}

static const struct {
  const char *name;
  int (*run)(const struct call *call);
} calls[] = {
    {"all_reduce", all_reduce_in_mpi},
    {"reduce", reduce_in_mpi},
    {"scan", scan_in_mpi},
    {"exscan", exscan_in_mpi},
    {"broadcast", broadcast_in_mpi},
    {"all_gather", all_gather_in_mpi},
    {"reduce_scatter", reduce_scatter_in_mpi},
    {"all_to_all", all_to_all_in_mpi},
    {"gather", gather_in_mpi},
    {"scatter", scatter_in_mpi},
    {"all_gather_v", all_gather_v_in_mpi},
    {"reduce_scatter_v", reduce_scatter_v_in_mpi},
    {"all_to_all_v", all_to_all_v_in_mpi},
    {"gather_v", gather_v_in_mpi},
    {"scatter_v", scatter_v_in_mpi},
    {"barrier", barrier_in_mpi},
    {"sendrecv", sendrecv_in_mpi},
    {"ping_pong", ping_pong_in_mpi},
};

/* Where MPI lacks the type, an integer of its size. */
static MPI_Datatype type_in_mpi(const struct element_type *type) {
  const MPI_Datatype types[] = {
      [ecclInt8] = MPI_INT8_T,
      [ecclUint8] = MPI_UINT8_T,
      [ecclInt32] = MPI_INT32_T,
      [ecclUint32] = MPI_UINT32_T,
      [ecclInt64] = MPI_INT64_T,
      [ecclUint64] = MPI_UINT64_T,
      [ecclFloat16] = MPI_UINT16_T,
      [ecclFloat32] = MPI_FLOAT,
      [ecclFloat64] = MPI_DOUBLE,
      [ecclBfloat16] = MPI_UINT16_T,
      [ecclFloat8e4m3] = MPI_UINT8_T,
      [ecclFloat8e5m2] = MPI_UINT8_T,
      [ecclInt16] = MPI_INT16_T,
      [ecclUint16] = MPI_UINT16_T,
      [ecclBool] = MPI_C_BOOL,
      [ecclComplex64] = MPI_C_FLOAT_COMPLEX,
      [ecclComplex128] = MPI_C_DOUBLE_COMPLEX,
  };
  return types[type->eccl];
}

static const struct element_type *type_of_function;

// NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature.
static void xor_in_mpi(void *left, void *right, int *count, MPI_Datatype *type) {
  (void)type;
  element_xor(left, right, right, (size_t)*count, (void *)type_of_function);
}

static MPI_Op function_in_mpi(const struct element_type *type) {
  static MPI_Op op;
  if (!type_of_function)
    MPI_Op_create(xor_in_mpi, true, &op);
  type_of_function = type;
  return op;
}

/* Returns MPI_OP_NULL if MPI has no such reduction. */
static MPI_Op reduction_in_mpi(const struct reduction *reduction, const struct element_type *type) {
  const struct {
    MPI_Op op, op_for_bool;
  } ops[] = {
      [ADD] = {MPI_SUM, MPI_LOR},
      [MULTIPLY] = {MPI_PROD, MPI_LAND},
      [MAXIMUM] = {MPI_MAX, MPI_LOR},
      [MINIMUM] = {MPI_MIN, MPI_LAND},
      [AVERAGE] = {MPI_OP_NULL, MPI_OP_NULL},
      [SCALED_ADD] = {MPI_OP_NULL, MPI_OP_NULL},
      [BIT_AND] = {MPI_BAND, MPI_LAND},
      [BIT_OR] = {MPI_BOR, MPI_LOR},
      [BIT_XOR] = {MPI_BXOR, MPI_LXOR},
  };
  if (reduction->is_function)
    return function_in_mpi(type);
  if (type->kind == KIND_FLOAT && type->size < sizeof(float))
    return MPI_OP_NULL;
  return type->kind == KIND_BOOL ? ops[reduction->arithmetic].op_for_bool
                                 : ops[reduction->arithmetic].op;
}

struct mpi_call *mpi_call_create(const struct collective *collective, const struct call *call,
                                 const struct element_type *type,
                                 const struct reduction *reduction) {
  struct mpi_call *mpi = job_allocate(1, sizeof *mpi + 2 * (size_t)call->nranks * sizeof(int));
  size_t index = 0;
  while (strcmp(calls[index].name, collective->name) != 0)
    index++;
  mpi->run = calls[index].run;
  mpi->type = type_in_mpi(type);
  mpi->op = reduction ? reduction_in_mpi(reduction, type) : MPI_OP_NULL;
  if (reduction && mpi->op == MPI_OP_NULL)
    mpi->skip_reason = "MPI has no such reduction";
  else if (call->bytes / type->size > INT_MAX)
    mpi->skip_reason = "the size exceeds MPI's int counts";
  mpi->offsets = mpi->counts + call->nranks;
  for (int block = 0; block < call->nranks; block++) {
    mpi->counts[block] = (int)call->counts[block];
    mpi->offsets[block] = (int)call->offsets[block];
  }
  return mpi;
}

const char *mpi_call_skip_reason(const struct mpi_call *mpi) {
  return mpi->skip_reason;
}

void mpi_call_run(const struct call *call) {
  call->mpi->run(call);
}
