/* A segment is the shared memory in which one rank publishes frames: a ring of cells for each
 * reader. Its readers share one window, which limits the payloads that they keep in the pool.
 *
 * The memory comes from memfd_create and has no name, so nothing outlives the job and the size of
 * /dev/shm does not matter.
 *
 * A reader may take its frames long after the writer has closed the channel. So a reader that has
 * frames left outlives its channel, and keeps their payloads from being overwritten. Only the
 * reader's own word or the end of its process frees them: news from other ranks can be wrong.
 *
 * Only shm.c and setup.c call this. The structures are the writer's private state, and belong to
 * the lock of their channel's arena. Creating and closing them needs the library lock. */
#ifndef ECCL_TRANSPORT_SHM_SEGMENT_H
#define ECCL_TRANSPORT_SHM_SEGMENT_H

#include "base/list.h"
#include "memory/mapping.h"
#include "transport/shm/pool.h"
#include "transport/shm/slots.h"

/* The writer's view of one reader. A position counts the bytes that have gone through the window,
 * modulo 2^32. */
struct shm_reader {
  struct list link;        /* in its segment while its channel is open, and then among the closed */
  struct list holder_link; /* among those that have blocks of the pool */
  struct shm_segment *segment;
  struct pool *pool;
  struct ring_view ring;
  struct channel *channel; /* NULL once that is closed */
  uint64_t process;        /* this and the next are set when it is closed */
  struct slots *slots;
  uint32_t sent, consumed; /* numbers of frames; `consumed` may lag behind the ring's */
  int block_count;
  uint32_t positions[RING_CELLS];
  struct pool_block *blocks[RING_CELLS]; /* NULL for a payload that is elsewhere */
};

struct shm_segment {
  struct mapping mapping;
  int descriptor; /* open while some reader has yet to get it */
  int references; /* of its creator and its readers */
  int reader_count, readers_missing;
  struct list readers;
  size_t cell_bytes;
  uint32_t window;
  uint32_t head; /* the next position to fill */
  uint32_t room; /* that is known to be left in the window */
};

/* Returns NULL, with errno set, on failure. */
struct shm_segment *shm_segment_create(int readers, size_t cell_bytes, size_t window);
/* For its creator, when no further reader will be added. */
void shm_segment_close(struct shm_segment *segment);

/* The offset of the ring that the next reader will get. */
size_t shm_segment_next_ring(const struct shm_segment *segment);
/* Returns NULL if memory runs out. The reader is given the ring by shm_segment_add_reader. */
struct shm_reader *shm_reader_create(struct shm_segment *segment, struct channel *channel);
/* Gives the reader the pool of its channel's arena. */
void shm_reader_find_pool(struct shm_reader *reader);
/* A page is placed on the NUMA node that touches it first. The writer must do so before the reader
 * starts to poll. */
void shm_segment_touch_next_ring(struct shm_segment *segment);
/* Call it once the reader has been sent the descriptor. */
void shm_segment_add_reader(struct shm_segment *segment, struct shm_reader *reader);

/* Reserves room in the window and returns NULL, or returns the reader that must first consume a
 * frame. */
struct shm_reader *shm_segment_reserve(struct shm_segment *segment, size_t bytes,
                                       uint32_t *position);

/* Reads how far the reader has got, and releases the blocks that it is done with. That costs a
 * cache miss. */
void shm_reader_update(struct shm_reader *reader);

static inline bool shm_reader_has_free_cell(struct shm_reader *reader) {
  if (reader->sent - reader->consumed == RING_CELLS)
    shm_reader_update(reader);
  return reader->sent - reader->consumed < RING_CELLS;
}

/* For shm_reader_publish. */
void shm_reader_hold_block(struct shm_reader *reader);

/* Publishes the next cell, which keeps the window in use from `position` on until the reader has
 * consumed it. It takes over a reference to `block`. A frame without a payload in the pool passes
 * the segment's `head` and NULL. */
static inline void shm_reader_publish(struct shm_reader *reader, uint32_t position,
                                      struct pool_block *block) {
  ring_publish(reader->ring, reader->sent);
  uint32_t index = reader->sent++ % RING_CELLS;
  reader->positions[index] = position;
  reader->blocks[index] = block;
  if (block)
    shm_reader_hold_block(reader);
}

/* The reader's channel is closed. Slots that the reader leaves unread go back to `slots`. */
void shm_reader_close(struct shm_reader *reader, uint64_t process, struct slots *slots);

/* Releases the blocks that the pool's readers have consumed. */
void shm_readers_release_consumed(struct pool *pool);
/* Frees the pool's closed readers that are done. It widens an arena's lock if there are any. */
void shm_readers_free_done(struct pool *pool);

/* ---- For all readers of the process, with the library lock ---- */

/* Frees the closed readers whose processes have ended. */
void shm_readers_forget_ended(bool (*has_ended)(uint64_t process));
/* Call it before the list is freed. */
void shm_readers_forget_slots(const struct slots *slots);
/* Frees the readers that are left. The pool must be closed next. */
void shm_readers_free(void);

#endif
