/* One line of the table: a collective with its size, type, reduction and root, laid out in memory.
 */
#ifndef ECCL_PERF_WORKLOAD_H
#define ECCL_PERF_WORKLOAD_H

#include "collective.h"
#include "element.h"
#include "job.h"

/* The root moves on with every call, or the collective has none. */
#define NO_FIXED_ROOT (-1)

struct workload {
  const struct collective *collective;
  const struct element_type *type;
  const struct reduction *reduction; /* NULL if the collective has none */
  int root;
  unsigned serial; /* varies the data and the checked root from line to line */

  /* Set by workload_allocate_buffers. */
  char *send_buffer, *recv_buffer;
  bool zero_copy;
  struct device *device;  /* see device.h */
  bool baseline_is_plain; /* ECCL on the host takes the place of MPI */

  /* Set by workload_open. */
  size_t total_count, send_count, recv_count;
  struct call call;
};

/* From ecclMemAlloc for `zero_copy`, and else from the heap. */
void workload_allocate_buffers(struct workload *workload, size_t bytes, bool zero_copy);
void workload_free_buffers(struct workload *workload);

/* Works out the arguments for the largest size that divides evenly within `bytes`. */
void workload_open(struct workload *workload, const struct job *job, size_t bytes);
void workload_close(struct workload *workload);

/* Why MPI cannot run the trial, or NULL if it can. */
const char *workload_baseline_skip_reason(const struct workload *workload);

/* Out of place, and then in place if the collective can be. */
int workload_placements(const struct workload *workload);
void workload_set_in_place(struct workload *workload, bool in_place);
/* Sets the root of call number `number`. */
void workload_choose_root(struct workload *workload, size_t number);
/* Makes `calls` calls back to back. A root that is not fixed moves on between them. */
void workload_call(struct workload *workload, enum library library, size_t calls);

/* Where that library leaves the result on the host. */
const char *workload_result(const struct workload *workload, enum library library);

/* Whether this rank uses that buffer under the current root. */
bool workload_sends(const struct workload *workload);
bool workload_receives(const struct workload *workload);

/* The length of block `block` in the buffers of `rank`. */
size_t workload_block_count(const struct workload *workload, int rank, int block);

#endif
