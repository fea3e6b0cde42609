/* One row of the results: a collective with its size, type, reduction and root, and its buffers on
 * the host or a device. The sweep and the tuner each own one workload, which timing.c and check.c
 * run. */
#ifndef ECCL_PERF_WORKLOAD_H
#define ECCL_PERF_WORKLOAD_H

#include "collective.h"
#include "device.h"
#include "element.h"
#include "job.h"

/* The root rotates with every call, or the collective has no root. */
#define NO_FIXED_ROOT (-1)

/* Whose time counts. */
enum rank_time { TIME_OF_SLOWEST, TIME_OF_RANK_0, TIME_MEAN, TIME_OF_FASTEST };

struct workload {
  const struct collective *collective;
  const struct element_type *type;
  const struct reduction *reduction; /* NULL if the collective has none */
  int root;
  bool reads_result; /* after each call, as a program would */
  bool is_brief;     /* timed only out of place, and in fewer rounds */
  bool is_never_batched;
  enum rank_time rank_time;
  size_t group_size;    /* from 2 up, workload_call makes a group of so many for each call */
  size_t first_element; /* where the buffers start in their memory */
  unsigned serial;      /* the row's number, which varies the data and the checked root */

  /* Set by workload_allocate_buffers. */
  char *send_memory, *recv_memory;
  bool zero_copy;

  /* NULL without --device. The host's buffers mirror the device's, so that inputs are written and
   * results are checked in the same way with and without a device. */
  struct device *device;
  bool baseline_is_plain; /* the baseline is ECCL on host copies, not MPI */

  /* Set by workload_open. */
  char *send_buffer, *recv_buffer;
  size_t total_count, send_count, recv_count;
  struct call call;
};

/* Allocates from ecclMemAlloc if `zero_copy`, and otherwise from the heap. */
void workload_allocate_buffers(struct workload *workload, size_t bytes, bool zero_copy);
/* Also destroys the device. */
void workload_free_buffers(struct workload *workload);

/* Computes the call's arguments, rounding `bytes` down to whole elements and blocks. */
void workload_open(struct workload *workload, const struct job *job, size_t bytes);
void workload_close(struct workload *workload);

/* Returns why the baseline cannot run the workload, or NULL if it can. */
const char *workload_baseline_skip_reason(const struct workload *workload);

/* Returns 2 if the workload runs in place as well as out of place, and otherwise 1. */
int workload_placements(const struct workload *workload);
void workload_set_in_place(struct workload *workload, bool in_place);
/* Sets the root of call number `number`. */
void workload_choose_root(struct workload *workload, size_t number);
/* Makes `calls` calls back to back. A root that is not fixed rotates between the calls. */
void workload_call(struct workload *workload, enum library library, size_t calls);

/* Copy the buffers to and from the device, if there is one. These copies are never timed. */
void workload_upload(const struct workload *workload);
void workload_download(const struct workload *workload);

/* Returns where `library` leaves the result in the host's buffers. */
const char *workload_result(const struct workload *workload, enum library library);

/* Whether this rank uses its send buffer, or its receive buffer, under the current root. */
bool workload_sends(const struct workload *workload);
bool workload_receives(const struct workload *workload);

/* The length of block `block` in the buffers of `rank`. */
size_t workload_block_count(const struct workload *workload, int rank, int block);

#endif
