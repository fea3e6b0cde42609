/* Sends and receives: the entry to p2p/, and the task that runs a communicator's messages.
 *
 * A short message goes by the eager protocol (p2p/eager.h) and any other by rendezvous
 * (p2p/rendezvous.h). A communicator and its pairs share the matching queues and the channels.
 *
 * comm/ and stream/ call it with the communicator's lock, which guards its state. */
#ifndef ECCL_P2P_P2P_H
#define ECCL_P2P_P2P_H

#include "fault/control.h"
#include "p2p/message.h"

/* The first two return false if memory ran out. p2p_free takes NULL too. */
bool p2p_create(struct comm_shared *shared);
bool p2p_bind(struct comm_shared *shared, int size);
void p2p_free(struct p2p *p2p);

/* The request must be the one inside a struct message. */
void p2p_submit(struct request *request);

/* Tries to complete an eager send or receive now, on this thread and without a request. A send
 * needs room in the channel. A receive waits briefly for its message, and needs a communicator that
 * has no requests at all. Returns false, having done nothing, in any other case. */
bool p2p_try(struct comm_context *context, const struct p2p_args *args);

/* Has the messages that have failed, or whose context has, finished on the task's next turn. */
void p2p_end_failed(struct p2p *p2p);

/* This rank is finalized: tells its peers which of their messages it will never match. */
void p2p_decline_unmatched(struct p2p *p2p);

/* A peer has begun to use its CHANNEL_P2P. With `is_full`, it is waiting for this rank to read. */
void p2p_on_activity(struct p2p *p2p, int rank, bool is_full);
/* Acts on a control message that fault_receive has already checked. */
void p2p_on_control(struct comm_context *context, int rank, const struct control_message *message);

#endif
