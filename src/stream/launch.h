/* Launches calls that start together: the entries of a group, or one entry outside any group.
 *
 * Short messages that can be completed at once are, and need nothing more. The other entries become
 * operations, which are submitted in order and gathered into one job on each of their streams.
 *
 * api/ calls it without a lock, and it takes the one that the entries need. */
#ifndef ECCL_STREAM_LAUNCH_H
#define ECCL_STREAM_LAUNCH_H

#include "stream/group.h"

/* Consumes the entries, and waits for those that have no stream. If a communicator or a stream
 * refuses its call, no call starts. It is done with the entries before
 * it waits, so an idle function may reuse their array. */
ecclResult_t launch_entries(struct group_entry *entries, size_t count, bool has_p2p,
                            struct error *error);

#endif
