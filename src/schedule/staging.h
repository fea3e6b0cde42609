/* Stages a collective whose buffers are on a device; see core/staging.h for the memory.
 *
 * The call is planned ahead, and its steps are cut into batches (schedule/staging_batch.h). While
 * the executor runs one batch, later batches are being fetched and the previous one is being
 * stored. The frames are those of an unstaged call, so the peers' plans do not change.
 *
 * The executor owns the pipeline, frees it with free(), and calls this with the library lock. */
#ifndef ECCL_SCHEDULE_STAGING_H
#define ECCL_SCHEDULE_STAGING_H

#include "core/staging.h"
#include "schedule/staging_batch.h"

struct staging_pipeline;

/* Creates the pipeline on first use. Returns false if memory ran out. */
bool staging_begin(struct staging_pipeline **pipeline, const struct request *request);

/* Call it when the steps of the previous batch, if any, are done. It advances `plan` and the
 * copies, and returns the next batch if its data has been fetched. */
const struct staging_batch *staging_next_batch(struct staging_pipeline *pipeline,
                                               struct plan *plan);

/* Whether all batches have been run and stored. Valid after staging_next_batch. */
bool staging_is_complete(const struct staging_pipeline *pipeline);

#endif
