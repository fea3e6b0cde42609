/* Describes a rank of this process, and what it knows of its peers. Called by status/ with the
 * library lock; it has no state. */
#ifndef ECCL_STATUS_REPORT_H
#define ECCL_STATUS_REPORT_H

#include "status/protocol.h"

/* Equal on all ranks; 0 until they have joined. */
uint64_t report_communicator_id(const struct comm_shared *shared);
struct communicator_report report_communicator(const struct comm_shared *shared);

/* These two need the ranks to have joined. */
struct rank_report report_rank(struct comm_shared *shared);
struct roster_entry report_peer(const struct comm_shared *shared, int peer);

#endif
