/* A channel's dealings in memory from ecclMemAlloc: the peer reads a payload where it lies, and
 * writes an answer where it is wanted. */
#ifndef ECCL_TRANSPORT_SHM_ZERO_COPY_H
#define ECCL_TRANSPORT_SHM_ZERO_COPY_H

#include "memory/heap.h"
#include "transport/peer_table.h"
#include "transport/shm/ring.h"

#define MAX_AWAITED_REPLIES 4

/* The label of PACKET_MEMORY, which brings an outbox or else a segment of the heap. */
enum { MEMORY_RING_OFFSET, MEMORY_IS_HEAP, MEMORY_HEAP_SEGMENT };

/* Starts as zeros. */
struct shm_zero_copy {
  uint64_t heap_segments_sent; /* a bit for each */
  /* Where the peer may be writing. */
  struct {
    void *address;
    size_t bytes;
  } awaited[MAX_AWAITED_REPLIES];
  unsigned replies_requested, replies_received;

  struct peer_heap **peer_heaps; /* of the peer's segments */
  char *reply_to_peeked;         /* for the frame last peeked */
  char *reply_to_consumed;       /* for the frame last released */
};

/* Lends the payload, or writes it as the answer that the peer asked for, and says so in
 * `locations`, which are a cell's two. False if it must be copied after all. */
bool shm_zero_copy_send(struct shm_zero_copy *zero_copy, struct channel *channel,
                        const struct send_request *send, struct location locations[2]);
/* Makes sure that the peer writes no answer to this process's buffers any more. */
void shm_zero_copy_revoke(struct shm_zero_copy *zero_copy);

/* The payload of a loan; NULL until the peer's segment has been mapped. */
const void *shm_zero_copy_view(struct shm_zero_copy *zero_copy, struct channel *channel,
                               const struct cell *cell, size_t bytes);
/* Where the oldest open question's answer lies; NULL if it had another length. */
const void *shm_zero_copy_next_reply(const struct shm_zero_copy *zero_copy, size_t bytes);
void shm_zero_copy_map(struct shm_zero_copy *zero_copy, struct channel *channel,
                       const struct receive_buffer *buffer);
void shm_zero_copy_close(struct shm_zero_copy *zero_copy);

#endif
