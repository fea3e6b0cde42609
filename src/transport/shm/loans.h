/* A channel's dealings in memory from ecclMemAlloc: the peer reads a payload where it lies, and
 * writes an answer where it is wanted. */
#ifndef ECCL_TRANSPORT_SHM_LOANS_H
#define ECCL_TRANSPORT_SHM_LOANS_H

#include "memory/heap.h"
#include "transport/peer_table.h"
#include "transport/shm/ring.h"

#define OPEN_QUESTIONS 4

/* The label of PACKET_MEMORY, which brings an outbox or else a segment of the heap. */
enum { MEMORY_RING_OFFSET, MEMORY_IS_SEGMENT, MEMORY_SEGMENT };

/* Starts as zeros. */
struct loans {
  uint64_t segments_shown; /* a bit for each */
  /* Where the peer may be writing. */
  struct {
    void *address;
    size_t bytes;
  } questions[OPEN_QUESTIONS];
  unsigned asked, answered;

  struct view **views; /* of the peer's segments */
  char *reply_to;      /* for the frame last peeked */
  char *answer_owed;   /* for the frame last released */
};

/* Lends the payload, or writes it as the answer that the peer asked for, and says so in
 * `locations`, which are a cell's two. False if it must be copied after all. */
bool loans_send(struct loans *loans, struct channel *channel, const struct send_request *send,
                struct location locations[2]);
/* Makes sure that the peer writes no answer to this process's buffers any more. */
void loans_recall(struct loans *loans);

/* The payload of a loan; NULL until the peer's segment has been mapped. */
const void *loans_borrow(struct loans *loans, struct channel *channel, const struct cell *cell,
                         size_t bytes);
/* Where the oldest open question's answer lies; NULL if it had another length. */
const void *loans_next_answer(const struct loans *loans, size_t bytes);
void loans_map(struct loans *loans, struct channel *channel, const struct receive_buffer *buffer);
void loans_close(struct loans *loans);

#endif
