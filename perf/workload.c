#include "workload.h"

#include "mpi_baseline.h"
#include "pattern.h"

#include <stdlib.h>
#include <string.h>

/* Writes the whole buffer, so that no timed call pays for page faults. */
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

void workload_allocate_buffers(struct workload *workload, size_t bytes, bool zero_copy) {
  workload->zero_copy = zero_copy;
  bytes += workload->first_element * ELEMENT_MAX_SIZE;
  workload->send_memory = allocate_buffer(bytes, zero_copy);
  workload->recv_memory = allocate_buffer(bytes, zero_copy);
}

void workload_free_buffers(struct workload *workload) {
  if (workload->device)
    device_destroy(workload->device);
  free_buffer(workload->send_memory, workload->zero_copy);
  free_buffer(workload->recv_memory, workload->zero_copy);
}

size_t workload_block_count(const struct workload *workload, int rank, int block) {
  size_t count = workload->call.count;
  int nranks = workload->call.nranks;
  if (!(workload->collective->traits & UNEVEN))
    return count;
  /* Any two ranks exchange equal amounts, which an all-to-all in place requires. */
  if (workload->collective->flow == FLOW_EXCHANGE)
    block = (block + rank) % nranks;
  /* Each even-numbered block gives half of its elements to the next, which keeps the total. */
  if (block % 2)
    return count + count / 2;
  return block + 1 < nranks ? count - count / 2 : count;
}

static void lay_out_blocks(struct workload *workload) {
  struct call *call = &workload->call;
  size_t nranks = (size_t)call->nranks;
  call->counts = job_allocate(nranks, sizeof *call->counts);
  call->offsets = job_allocate(nranks, sizeof *call->offsets);
  size_t offset = 0;
  for (int block = 0; block < call->nranks; block++) {
    call->counts[block] = workload_block_count(workload, call->rank, block);
    call->offsets[block] = offset;
    offset += call->counts[block];
  }
}

static bool creates_op(const struct workload *workload) {
  return workload->reduction &&
         (workload->reduction->arithmetic == SCALED_ADD || workload->reduction->is_function);
}

static void choose_op(struct workload *workload) {
  struct call *call = &workload->call;
  call->op = workload->reduction->eccl;
  if (workload->reduction->is_function) {
    job_require(ecclRedOpCreate(&call->op, element_xor, (void *)workload->type, 1, call->type, true,
                                call->comm));
  } else if (creates_op(workload)) {
    _Alignas(max_align_t) char scalar[ELEMENT_MAX_SIZE];
    element_store(workload->type, scalar, pattern_scalar(call->rank));
    job_require(ecclRedOpCreatePreMulSum(&call->op, scalar, call->type, ecclScalarHostImmediate,
                                         call->comm));
  }
}

void workload_open(struct workload *workload, const struct job *job, size_t bytes) {
  enum flow flow = workload->collective->flow;
  size_t blocks = flow == FLOW_WHOLE ? 1 : (size_t)job->nranks;
  size_t count = bytes / workload->type->size / blocks;
  workload->total_count = count * blocks;
  workload->send_buffer = workload->send_memory + workload->first_element * workload->type->size;
  workload->recv_buffer = workload->recv_memory + workload->first_element * workload->type->size;
  workload->call = (struct call){.count = count,
                                 .bytes = workload->total_count * workload->type->size,
                                 .rank = job->rank,
                                 .nranks = job->nranks,
                                 .comm = job->comm,
                                 .type = workload->type->eccl};
  lay_out_blocks(workload);
  workload->send_count =
      flow == FLOW_GATHER ? workload->call.counts[job->rank] : workload->total_count;
  workload->recv_count =
      flow == FLOW_SCATTER ? workload->call.counts[job->rank] : workload->total_count;
  if (workload->reduction)
    choose_op(workload);
  workload->call.mpi =
      mpi_call_create(workload->collective, &workload->call, workload->type, workload->reduction);
}

void workload_close(struct workload *workload) {
  if (creates_op(workload))
    job_require(ecclRedOpDestroy(workload->call.op, workload->call.comm));
  free(workload->call.counts);
  free(workload->call.offsets);
  free(workload->call.mpi);
}

const char *workload_baseline_skip_reason(const struct workload *workload) {
  return workload->baseline_is_plain ? NULL : mpi_call_skip_reason(workload->call.mpi);
}

int workload_placements(const struct workload *workload) {
  return workload->is_brief || workload->collective->traits & NEVER_IN_PLACE ? 1 : 2;
}

void workload_set_in_place(struct workload *workload, bool in_place) {
  struct call *call = &workload->call;
  call->in_place = in_place;
  call->send = in_place ? workload->recv_buffer : workload->send_buffer;
  call->recv = workload->recv_buffer;
  if (in_place && workload->collective->flow == FLOW_GATHER)
    call->send += call->offsets[call->rank] * workload->type->size;
  if (in_place && workload->collective->flow == FLOW_SCATTER)
    call->recv += call->offsets[call->rank] * workload->type->size;
}

void workload_choose_root(struct workload *workload, size_t number) {
  int rotated = (int)(number % (size_t)workload->call.nranks);
  workload->call.root = workload->root == NO_FIXED_ROOT ? rotated : workload->root;
}

/* ---- Calls ---- */

static void copy_elements(const struct workload *workload, void *to, const void *from,
                          size_t count) {
  device_copy(workload->device, to, from, count * workload->type->size);
}

void workload_upload(const struct workload *workload) {
  const struct device *device = workload->device;
  if (device)
    copy_elements(workload, device->recv_buffer, workload->recv_buffer, workload->total_count);
  if (device && !workload->call.in_place)
    copy_elements(workload, device->send_buffer, workload->send_buffer, workload->send_count);
}

void workload_download(const struct workload *workload) {
  const struct device *device = workload->device;
  if (device)
    copy_elements(workload, workload->recv_buffer, device->recv_buffer, workload->total_count);
  if (device && !workload->call.in_place)
    copy_elements(workload, workload->send_buffer, device->send_buffer, workload->send_count);
}

static char *device_address(const struct workload *workload, const char *host) {
  if (!workload->call.in_place && host == workload->send_buffer)
    return workload->device->send_buffer;
  return (char *)workload->device->recv_buffer + (host - workload->recv_buffer);
}

static bool is_mpi(const struct workload *workload, enum library library) {
  return library == LIBRARY_BASELINE && !workload->baseline_is_plain;
}

static void call_on_host(const struct workload *workload, enum library library) {
  if (is_mpi(workload, library))
    mpi_call_run(&workload->call);
  else
    job_require(workload->collective->eccl(&workload->call));
}

static void call_on_device(const struct workload *workload) {
  struct call call = workload->call;
  call.send = device_address(workload, call.send);
  call.recv = device_address(workload, call.recv);
  call.stream = workload->device->stream;
  job_require(workload->collective->eccl(&call));
}

/* The baseline for device buffers copies the whole input to the host, and the whole result back. */
static void call_through_host(const struct workload *workload) {
  char *input = workload->call.send;
  const char *result = workload_result(workload, LIBRARY_BASELINE);
  if (workload_sends(workload))
    copy_elements(workload, input, device_address(workload, input), workload->send_count);
  call_on_host(workload, LIBRARY_BASELINE);
  if (workload_receives(workload))
    copy_elements(workload, device_address(workload, result), result, workload->recv_count);
}

/* One byte of each cache line is enough to fetch all of it from wherever the library has left it.
 */
static void read_result(const struct workload *workload, enum library library) {
  enum { CACHE_LINE = 64 };
  const volatile char *result = workload_result(workload, library);
  size_t bytes = workload->recv_count * workload->type->size;
  for (size_t offset = 0; offset < bytes; offset += CACHE_LINE)
    (void)result[offset];
}

static void call_once(const struct workload *workload, enum library library) {
  if (!workload->device)
    call_on_host(workload, library);
  else if (library == LIBRARY_ECCL)
    call_on_device(workload);
  else
    call_through_host(workload);
}

/* The baseline has no groups, and makes the calls one by one. */
static void call_group(const struct workload *workload, enum library library) {
  if (library == LIBRARY_ECCL)
    job_require(ecclGroupStart());
  for (size_t done = 0; done < workload->group_size; done++)
    call_once(workload, library);
  if (library == LIBRARY_ECCL)
    job_require(ecclGroupEnd());
}

void workload_call(struct workload *workload, enum library library, size_t calls) {
  struct call *call = &workload->call;
  for (size_t done = 0; done < calls; done++) {
    if (done > 0 && workload->root == NO_FIXED_ROOT && ++call->root == call->nranks)
      call->root = 0;
    if (workload->group_size > 1)
      call_group(workload, library);
    else
      call_once(workload, library);
    if (workload->reads_result && workload_receives(workload))
      read_result(workload, library);
  }
  if (workload->device)
    device_synchronize(workload->device);
}

/* In place, MPI leaves a reduced block at the start of the input. */
const char *workload_result(const struct workload *workload, enum library library) {
  const struct call *call = &workload->call;
  return is_mpi(workload, library) && call->in_place && workload->reduction ? call->send
                                                                            : call->recv;
}

bool workload_sends(const struct workload *workload) {
  return !(workload->collective->traits & FROM_ROOT) || workload->call.rank == workload->call.root;
}

bool workload_receives(const struct workload *workload) {
  if (!collective_terms(workload->collective, &workload->call))
    return false;
  return !(workload->collective->traits & TO_ROOT) || workload->call.rank == workload->call.root;
}
