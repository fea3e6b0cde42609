/* Probes, and receives that end without a message.
 *
 * A probe is a request, so that it reads the channels, times out and learns of dead peers as a
 * receive does. But it is not posted: it only looks at the unexpected messages in each turn.
 *
 * p2p/p2p.c calls it with the communicator's lock, and api/ with the library lock. */
#ifndef ECCL_P2P_PROBE_H
#define ECCL_P2P_PROBE_H

#include "p2p/message.h"

/* Finishes the probes whose message has come, and those that do not wait. Call it when the channels
 * have been read. Returns whether any has found its message. */
bool probes_advance(struct p2p *p2p);

/* For a receive that is in no queue. It finishes as soon as it is started. */
void receive_cancel(struct message *receive);
/* As ecclCancelRecvs, for a peer of the parent. Returns their number. */
int receives_cancel_posted(const struct comm_context *context, int peer, int tag);

#endif
