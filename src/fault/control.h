/* Control messages: what ranks tell each other about failures, stalls and shrinks. They travel on
 * the connection between two processes and not on a channel, so no full window holds them up.
 *
 * fault/, p2p/, status/ and comm/agreement/ send them, and comm/events.c passes on those that
 * arrive. They have no state, and are sent with the library lock. */
#ifndef ECCL_FAULT_CONTROL_H
#define ECCL_FAULT_CONTROL_H

#include "core/context.h"
#include "fault/history.h"

enum control_kind {
  /* These four carry an error. */
  CONTROL_FAILED,    /* the sender's context has failed */
  CONTROL_REVOKED,   /* the communicator has failed, with all its pairs */
  CONTROL_WITHDRAWN, /* one rendezvous message has failed on the sender's side */
  CONTROL_PENDING,   /* some rank will not complete the collectives from `sequence` on */

  CONTROL_PROBE, /* the sender is waiting for the receiver */
  CONTROL_PROBE_REPLY,
  CONTROL_DIED,
  CONTROL_HOST_LOST, /* the host of `died.rank` */
  CONTROL_EXITS,     /* some rank has left in good order since the first death */
  CONTROL_SHRINK,
  CONTROL_FELL_BACK, /* some ranks use TCP in place of RDMA; it carries the cause as an error */
  CONTROL_STATUS,
};

/* Names the rank that holds up a stalled call, as far as the sender knows. */
struct probe_reply {
  int32_t rank;
  uint32_t state; /* an enum blocker_state; see fault/watchdog.c */
  char last_call[CALL_TEXT_SIZE];
};

struct control_message {
  uint8_t kind;
  uint8_t is_for_pair; /* it concerns the pair of the two ranks, and not the parent */
  union {
    struct {
      struct error error;
      int32_t first_dead; /* or -1; its CONTROL_DIED may have gone out before this connection */
      uint32_t sequence;
      uint32_t message_id;
      uint8_t is_from_sender; /* of that message */
      uint8_t spares_peers;
      uint8_t first_is_lost; /* and not known to be dead */
    } failure;
    struct {
      struct signature call;
      uint8_t is_collective; /* otherwise the sender waits in a send or receive */
    } probe;
    struct probe_reply reply;
    struct {
      int32_t rank;
      int32_t reporter; /* a living neighbour of the dead rank; equal to `rank` if none is known */
    } died;
    uint64_t shrink[74]; /* holds a struct shrink_message; see comm/agreement/state.h */
    uint64_t status[74]; /* holds a struct relayed; see status/relay.c */
  };
};

/* Zeroes the padding too, since all of the struct is sent. */
struct control_message control_message(enum control_kind kind, bool is_for_pair);

void control_send(struct comm_shared *shared, int peer, const struct control_message *message);

/* Sends to the ring neighbours and to every other member that this process is connected to. If each
 * receiver passes on what is new to it, the message reaches all living ranks. */
void control_flood(const struct comm_context *context, const struct control_message *message);

/* The ring orders the ranks by number. `direction` is 1 or -1. */
static inline int rank_neighbour(const struct comm_shared *shared, int rank, int direction) {
  return (rank + direction + shared->parent.size) % shared->parent.size;
}

static inline bool rank_is_own_neighbour(const struct comm_shared *shared, int peer) {
  return peer == rank_neighbour(shared, shared->parent.rank, 1) ||
         peer == rank_neighbour(shared, shared->parent.rank, -1);
}

#endif
