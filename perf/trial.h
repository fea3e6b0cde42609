/* One line of the table: a collective with its size, type, reduction and root, laid out in memory.
 */
#ifndef ECCL_PERF_TRIAL_H
#define ECCL_PERF_TRIAL_H

#include "collective.h"
#include "element.h"
#include "job.h"

/* The root moves on with every call, or the collective has none. */
#define NO_FIXED_ROOT (-1)

struct trial {
  const struct collective *collective;
  const struct element_type *type;
  const struct reduction *reduction; /* NULL if the collective has none */
  int root;
  unsigned serial; /* varies the data and the checked root from line to line */

  /* Set by trial_allocate_buffers. */
  char *send_buffer, *recv_buffer;
  bool zero_copy;
  struct device *device; /* see device.h */
  bool is_plain;         /* ECCL on the host takes the place of MPI */

  /* Set by trial_open. */
  size_t total_count, send_count, recv_count;
  struct call call;
};

/* From ecclMemAlloc for `zero_copy`, and else from the heap. */
void trial_allocate_buffers(struct trial *trial, size_t bytes, bool zero_copy);
void trial_free_buffers(struct trial *trial);

/* Works out the arguments for the largest size that divides evenly within `bytes`. */
void trial_open(struct trial *trial, const struct job *job, size_t bytes);
void trial_close(struct trial *trial);

/* Why MPI cannot run the trial, or NULL if it can. */
const char *trial_mpi_obstacle(const struct trial *trial);

/* Out of place, and then in place if the collective can be. */
int trial_placements(const struct trial *trial);
void trial_place(struct trial *trial, bool in_place);
/* Sets the root of call number `number`. */
void trial_choose_root(struct trial *trial, size_t number);
/* Makes `calls` calls back to back. A root that is not fixed moves on between them. */
void trial_call(struct trial *trial, enum library library, size_t calls);

/* Where that library leaves the result on the host. */
const char *trial_result(const struct trial *trial, enum library library);

/* Whether this rank uses that buffer under the current root. */
bool trial_sends(const struct trial *trial);
bool trial_receives(const struct trial *trial);

/* The length of block `block` in the buffers of `rank`. */
size_t trial_block_count(const struct trial *trial, int rank, int block);

#endif
