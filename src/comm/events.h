/* Passes what a communicator's peer table reports to the layers that act on it: fault/, p2p/ and
 * the shrink agreement. comm/open.c gives these functions to the table, which calls them with the
 * library lock. They have no state. */
#ifndef ECCL_COMM_EVENTS_H
#define ECCL_COMM_EVENTS_H

#include "transport/peer_table.h"

extern const struct peer_table_events comm_events;

#endif
