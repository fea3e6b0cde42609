/* The queue of frames from one writer to one reader in shared memory. All of the library's ordering
 * between processes is in this file. */
#ifndef ECCL_TRANSPORT_SHM_RING_H
#define ECCL_TRANSPORT_SHM_RING_H

#include "transport/transport.h"

#include <stdatomic.h>
#include <string.h>

#define CELL_INLINE_BYTES 352
/* Processors fetch cache lines in pairs, so what two sides write is kept this far apart. */
#define SHARING_DISTANCE (2 * (size_t)CACHE_LINE)

/* Where a payload lies that does not fit its cell. */
enum location_kind {
  LOCATION_BOUNCE_RING,
  LOCATION_WRITERS_SLOT,
  LOCATION_READERS_SLOT,
  LOCATION_HEAP,         /* in the writer's heap */
  LOCATION_REPLY_BUFFER, /* already where the reader asked for it */
};

struct location {
  uint32_t kind;
  uint32_t heap_segment; /* of a loan */
  uint64_t offset;       /* in that, or in the outbox of the place's owner */
};

/* Up to 32 bytes share a cache line with the stamp, and so cost one transfer between cores. */
struct cell {
  _Atomic uint32_t sequence; /* the frame's number plus one */
  uint32_t bytes;
  struct frame_header header;
  union {
    char payload[CELL_INLINE_BYTES];
    struct {
      struct location location;
      struct location reply; /* for a loan: LOCATION_HEAP if the answer may be written there */
    };
  };
};
_Static_assert(sizeof(struct cell) % SHARING_DISTANCE == 0, "cells share no pair of lines");

struct ring {
  _Alignas(SHARING_DISTANCE) _Atomic uint32_t consumed;
  _Atomic uint32_t revoked;
  _Alignas(SHARING_DISTANCE) atomic_bool reader_sleeps;
  atomic_bool writer_sleeps;
  _Alignas(SHARING_DISTANCE) struct cell cells[WINDOW_FRAMES];
};

static inline struct cell *ring_cell(struct ring *ring, uint32_t number) {
  return &ring->cells[number % WINDOW_FRAMES];
}

/* The reader is polling, and takes back any line that the writer turns away from. So each line is
 * written in one go and the stamp's comes last, which one memcpy would not do. */
static inline void cell_fill(struct cell *cell, const char *payload, size_t bytes) {
  enum { HEAD_BYTES = CACHE_LINE - offsetof(struct cell, payload), PIECE_BYTES = 16 };
  if (bytes <= HEAD_BYTES) {
    memcpy(cell->payload, payload, bytes);
    return;
  }
  size_t done = HEAD_BYTES;
  for (; bytes - done > 2 * (size_t)PIECE_BYTES; done += PIECE_BYTES) {
    memcpy(cell->payload + done, payload + done, PIECE_BYTES);
    atomic_signal_fence(memory_order_seq_cst);
  }
  memcpy(cell->payload + done, payload + done, bytes - done);
  atomic_signal_fence(memory_order_seq_cst);
  memcpy(cell->payload, payload, HEAD_BYTES);
}

/* Release and acquire: the reader sees the cell and its payload as they were written. */
static inline void ring_publish(struct ring *ring, uint32_t number) {
  atomic_store_explicit(&ring_cell(ring, number)->sequence, number + 1, memory_order_release);
}

/* Asks for the further lines of a payload of this length, so that they travel beside the stamp's
 * and not after it. */
static inline void ring_prefetch(struct ring *ring, uint32_t number, size_t bytes) {
  size_t end = bytes <= CELL_INLINE_BYTES ? offsetof(struct cell, payload) + bytes : 0;
  for (size_t offset = CACHE_LINE; offset < end; offset += CACHE_LINE)
    __builtin_prefetch((char *)ring_cell(ring, number) + offset);
}

static inline bool ring_is_published(struct ring *ring, uint32_t number) {
  return atomic_load_explicit(&ring_cell(ring, number)->sequence, memory_order_acquire) ==
         number + 1;
}

/* Release and acquire: the reader is done with a frame before the writer reuses its memory. */
static inline void ring_consume(struct ring *ring, uint32_t count) {
  atomic_store_explicit(&ring->consumed, count, memory_order_release);
}

static inline uint32_t ring_consumed(struct ring *ring) {
  return atomic_load_explicit(&ring->consumed, memory_order_acquire);
}

/* Both change the flag, so one comes first: either all that the reader read was read before the
 * writer gave its buffer back to the caller, or the reader learns of the recall. */
static inline void ring_revoke(struct ring *ring) {
  atomic_fetch_or(&ring->revoked, 1);
}

static inline bool ring_was_revoked(struct ring *ring) {
  return atomic_fetch_or(&ring->revoked, 0);
}

/* Sequentially consistent: the sleeper looks at the ring again only after this is visible. */
static inline void ring_request_wake(atomic_bool *sleeps) {
  atomic_store(sleeps, true);
}

static inline bool ring_has_wake_request(atomic_bool *sleeps) {
  return atomic_load(sleeps);
}

/* There is no matching fence here, as it would stall every frame for a transfer between cores. So a
 * request made in the same instant can be missed; sleepers wake by the clock too. */
static inline bool ring_take_wake_request(atomic_bool *sleeps) {
  atomic_signal_fence(memory_order_seq_cst);
  return atomic_load_explicit(sleeps, memory_order_relaxed) &&
         atomic_exchange_explicit(sleeps, false, memory_order_relaxed);
}

#endif
