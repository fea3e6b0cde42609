/* The post office runs a family's sends and receives. Called with the library lock.
 *
 * A short message travels at once, against a budget that the receiver refunds when it has found the
 * receive. Any other is offered, waits at the sender until it is granted, and then streams in
 * chunks. So the receiver can always empty the lane, and no message holds up another. A fabric
 * lends the chunks one at a time, and the first with the offer: a receive that is waiting takes it.
 */
#ifndef ECCL_P2P_P2P_H
#define ECCL_P2P_P2P_H

#include "core/task.h"

#define EAGER_MAX_BYTES (64 * KIB)
#define MESSAGE_CHUNK_BYTES FRAME_MAX_BYTES /* or an even part of it */

struct p2p {
  struct task task;
  struct p2p_peer **by_rank;
  struct list correspondents;
  struct list requests;              /* all, through message.member */
  struct list posted;                /* receives without a message, in the order of issue */
  struct list unexpected;            /* messages without a receive, in the order of arrival */
  struct list matched;               /* started receives that have their message */
  struct list landing;               /* staged receives that wait only for their device */
  int started, any_source, stranded; /* counts of requests */
  bool must_sweep, must_check_sources;
};

void p2p_init(struct comm_shared *shared);
bool p2p_reserve(struct p2p *p2p, int size);
void p2p_free(struct p2p *p2p);

void p2p_submit(struct request *request);
void p2p_start(struct request *request);

/* A context or a single request has failed, so its requests must end. */
void p2p_sweep(struct p2p *p2p);
/* As `p2p_packet` in struct peer_table_events. */
void p2p_contacted(struct p2p *p2p, int peer, bool full);
/* The peer has given up a message that one side had offered. Returns the context of this rank's
 * request for it; or NULL. */
struct comm_context *p2p_withdrawn(struct p2p *p2p, int peer, uint32_t id, bool by_sender);

/* As in "send(count=8, float32, peer=1, tag=0)". */
const char *p2p_text(const struct p2p_args *args, char *text, size_t capacity);

#endif
