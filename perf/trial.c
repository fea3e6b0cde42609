#include "trial.h"

#include "device.h"
#include "pattern.h"

#include <stdlib.h>
#include <string.h>

/* Touched here, so that no timed call pays for the page faults. */
static char *allocate_buffer(size_t bytes, bool zero_copy) {
  void *buffer = zero_copy ? NULL : job_allocate(bytes, 1);
  if (zero_copy)
    job_require(ecclMemAlloc(&buffer, bytes ? bytes : 1));
  memset(buffer, 1, bytes);
  return buffer;
}

static void free_buffer(char *buffer, bool zero_copy) {
  if (zero_copy)
    job_require(ecclMemFree(buffer));
  else
    free(buffer);
}

void trial_allocate_buffers(struct trial *trial, size_t bytes, bool zero_copy) {
  trial->zero_copy = zero_copy;
  trial->send_buffer = allocate_buffer(bytes, zero_copy);
  trial->recv_buffer = allocate_buffer(bytes, zero_copy);
}

void trial_free_buffers(struct trial *trial) {
  free_buffer(trial->send_buffer, trial->zero_copy);
  free_buffer(trial->recv_buffer, trial->zero_copy);
}

size_t trial_block_count(const struct trial *trial, int rank, int block) {
  size_t count = trial->call.count;
  int nranks = trial->call.nranks;
  if (!(trial->collective->traits & UNEVEN))
    return count;
  /* Two ranks swap equal amounts, which an exchange in place needs. */
  if (trial->collective->flow == FLOW_EXCHANGE)
    block = (block + rank) % nranks;
  /* Each even block gives half to the next, so the total is that of even counts. */
  if (block % 2)
    return count + count / 2;
  return block + 1 < nranks ? count - count / 2 : count;
}

static void lay_out_blocks(struct trial *trial) {
  struct call *call = &trial->call;
  size_t nranks = (size_t)call->nranks;
  call->counts = job_allocate(nranks, sizeof *call->counts);
  call->offsets = job_allocate(nranks, sizeof *call->offsets);
  call->mpi_counts = job_allocate(nranks, sizeof *call->mpi_counts);
  call->mpi_offsets = job_allocate(nranks, sizeof *call->mpi_offsets);
  size_t offset = 0;
  for (int block = 0; block < call->nranks; block++) {
    call->counts[block] = trial_block_count(trial, call->rank, block);
    call->offsets[block] = offset;
    call->mpi_counts[block] = (int)call->counts[block];
    call->mpi_offsets[block] = (int)offset;
    offset += call->counts[block];
  }
}

static bool creates_op(const struct trial *trial) {
  return trial->reduction && trial->reduction->arithmetic == SCALED_ADD;
}

static void choose_ops(struct trial *trial) {
  struct call *call = &trial->call;
  call->op = trial->reduction->eccl;
  call->mpi_op = reduction_in_mpi(trial->reduction, trial->type);
  if (creates_op(trial)) {
    _Alignas(max_align_t) char scalar[ELEMENT_MAX_SIZE];
    element_store(trial->type, scalar, pattern_scalar(call->rank));
    job_require(ecclRedOpCreatePreMulSum(&call->op, scalar, call->type, ecclScalarHostImmediate,
                                         call->comm));
  }
}

void trial_open(struct trial *trial, const struct job *job, size_t bytes) {
  enum flow flow = trial->collective->flow;
  size_t blocks = flow == FLOW_WHOLE ? 1 : (size_t)job->nranks;
  size_t count = bytes / trial->type->size / blocks;
  trial->total_count = count * blocks;
  trial->call = (struct call){.count = count,
                              .bytes = trial->total_count * trial->type->size,
                              .rank = job->rank,
                              .nranks = job->nranks,
                              .comm = job->comm,
                              .type = trial->type->eccl,
                              .mpi_type = trial->type->mpi};
  lay_out_blocks(trial);
  trial->send_count = flow == FLOW_GATHER ? trial->call.counts[job->rank] : trial->total_count;
  trial->recv_count = flow == FLOW_SCATTER ? trial->call.counts[job->rank] : trial->total_count;
  if (trial->reduction)
    choose_ops(trial);
}

void trial_close(struct trial *trial) {
  if (creates_op(trial))
    job_require(ecclRedOpDestroy(trial->call.op, trial->call.comm));
  free(trial->call.counts);
  free(trial->call.offsets);
  free(trial->call.mpi_counts);
  free(trial->call.mpi_offsets);
}

const char *trial_mpi_obstacle(const struct trial *trial) {
  if (trial->is_plain)
    return NULL;
  if (trial->reduction && trial->call.mpi_op == MPI_OP_NULL)
    return "MPI has no such reduction";
  return trial->total_count > INT_MAX ? "MPI's counts do not reach this size" : NULL;
}

int trial_placements(const struct trial *trial) {
  return trial->collective->traits & NEVER_IN_PLACE ? 1 : 2;
}

void trial_place(struct trial *trial, bool in_place) {
  struct call *call = &trial->call;
  call->in_place = in_place;
  call->send = in_place ? trial->recv_buffer : trial->send_buffer;
  call->recv = trial->recv_buffer;
  if (in_place && trial->collective->flow == FLOW_GATHER)
    call->send += call->offsets[call->rank] * trial->type->size;
  if (in_place && trial->collective->flow == FLOW_SCATTER)
    call->recv += call->offsets[call->rank] * trial->type->size;
}

void trial_choose_root(struct trial *trial, size_t number) {
  int rotated = (int)(number % (size_t)trial->call.nranks);
  trial->call.root = trial->root == NO_FIXED_ROOT ? rotated : trial->root;
}

void trial_call(struct trial *trial, enum library library, size_t calls) {
  struct call *call = &trial->call;
  for (size_t done = 0; done < calls; done++) {
    if (done > 0 && trial->root == NO_FIXED_ROOT && ++call->root == call->nranks)
      call->root = 0;
    /* MPI ends the job itself when a call fails. */
    if (trial->device)
      device_call(trial, library);
    else if (library == LIBRARY_RIVAL)
      trial->collective->mpi(call);
    else
      job_require(trial->collective->eccl(call));
  }
  if (trial->device)
    device_finish(trial);
}

/* In place, MPI leaves a reduced block at the start of the input. */
const char *trial_result(const struct trial *trial, enum library library) {
  bool is_mpi = library == LIBRARY_RIVAL && !trial->is_plain;
  return is_mpi && trial->call.in_place && trial->reduction ? trial->call.send : trial->call.recv;
}

bool trial_sends(const struct trial *trial) {
  return !(trial->collective->traits & FROM_ROOT) || trial->call.rank == trial->call.root;
}

bool trial_receives(const struct trial *trial) {
  return !(trial->collective->traits & TO_ROOT) || trial->call.rank == trial->call.root;
}
