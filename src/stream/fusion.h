/* Small all-reduces that follow each other on one communicator in a group are fused: they are
 * copied into one buffer, which one request reduces. All ranks must fuse the same calls, so the
 * rule reads only what they share, and not the calls' streams or addresses.
 *
 * stream/launch.c calls it. It has no state of its own. */
#ifndef ECCL_STREAM_FUSION_H
#define ECCL_STREAM_FUSION_H

#include "stream/group.h"

/* Consumes `first`, which is an ENTRY_ALL_REDUCE, and any entries before `end` that are fused with
 * it, and appends their operations to `operations`. Returns the next collective on the communicator
 * as group_next_collective does, or NULL if memory ran out. */
struct group_entry *fusion_build(struct group_entry *first, const struct group_entry *end,
                                 struct list *operations);

#endif
