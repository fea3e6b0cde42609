/* The watchdog: warns of requests that make no progress, fails them at their timeout, and names the
 * rank that holds them up.
 *
 * The peer that a request waits for is often waiting itself. So a stalled rank probes its peer. A
 * peer that is not waiting replies with its own name. One that is waiting passes on the reply from
 * its own peer, and sends a new reply whenever it learns more.
 *
 * The tasks call it from their `inspect`, and fault/receive.c when a probe or a reply arrives. Both
 * hold the library lock. Its state is in struct fault. */
#ifndef ECCL_FAULT_WATCHDOG_H
#define ECCL_FAULT_WATCHDOG_H

#include "fault/control.h"

/* How long a request may stall before a warning. Tests shorten it. */
extern int64_t watchdog_warning_time;

/* Call it at each tick for each started request that waits for `request->peer`. */
void watchdog_inspect(struct request *request, int64_t now);
/* Probes a peer for an inspected request, if a probe is due. A receive from any source uses it. */
void watchdog_probe(const struct request *request, int peer, int64_t now);

void watchdog_on_probe(struct comm_context *context, int peer);
void watchdog_on_reply(struct comm_shared *shared, int peer, const struct probe_reply *reply);

#endif
