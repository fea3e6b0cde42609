/* A batch is a run of a staged call's steps, in which every device byte that they touch has a place
 * in staging memory. Adjacent chunks are merged, so that the device sees a few long copies.
 * schedule/staging.c owns the batches. They have no lock of their own. */
#ifndef ECCL_SCHEDULE_STAGING_BATCH_H
#define ECCL_SCHEDULE_STAGING_BATCH_H

#include "schedule/plan.h"

#include <eccl_device.h>

#define BATCH_STEPS 256

struct copies {
  size_t count;
  ecclDeviceCopy_t list[2 * BATCH_STEPS];
};

struct staging_batch {
  const struct call *call;
  size_t room; /* bytes of staging memory that are still free */
  size_t step_count;
  struct step steps[BATCH_STEPS];
  /* `ranges` is the union of the other two. Once the batch is sealed, each list is sorted by device
   * address, and its entries do not overlap. */
  struct copies fetches, stores, ranges;
  uint64_t copy; /* for the owner: the sequence number of its fetch or store */
};

void batch_open(struct staging_batch *batch, const struct call *call, size_t room);
/* Whether all the steps of the plan's round are sure to fit. */
bool batch_has_room(const struct staging_batch *batch, const struct plan *plan);
/* Returns false if the step does not fit. */
bool batch_add(struct staging_batch *batch, const struct step *step);
/* Lays the ranges out in `memory`, from `offset` on. The offsets of the steps' input and output
 * spans are relative to `memory` afterwards. */
void batch_seal(struct staging_batch *batch, char *memory, size_t offset);

/* Whether the later batch touches bytes that the earlier one stores. */
bool batch_depends_on(const struct staging_batch *later, const struct staging_batch *earlier);

#endif
