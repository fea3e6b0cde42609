/* Carries a query to the ranks on other hosts, and their reports back. The query is flooded, and
 * each report returns along the path that the query took. Only connections that exist are used,
 * because a new one could fail or use up the descriptors, and so end the job.
 *
 * Called by status/server.c with the library lock. Its state is in struct comm_status. */
#ifndef ECCL_STATUS_RELAY_H
#define ECCL_STATUS_RELAY_H

#include "fault/control.h"
#include "status/protocol.h"

/* For a query from an asker on this host. */
void relay_start(struct comm_shared *shared, uint64_t query);

/* Acts on a CONTROL_STATUS. Returns true, with the query and the report, if the report has reached
 * the rank that started that query. */
bool relay_receive(struct comm_shared *shared, int peer, const struct control_message *message,
                   uint64_t *query, struct rank_report *report);

#endif
