/* The queue of frames from one writer to one reader in shared memory, used by shm.c and segment.c.
 * No lock is shared between processes, so every access that needs memory ordering is in this file.
 * Only one of the two sides ever writes to any cache line of a ring. */
#ifndef ECCL_TRANSPORT_SHM_RING_H
#define ECCL_TRANSPORT_SHM_RING_H

#include "transport/link_model.h"

#include <stdatomic.h>
#include <string.h>

/* plugins/mpi/replay_log.c relies on this number: it bounds how many collectives a rank can run
 * ahead of a reader. Change the two together. */
#define RING_CELLS 64
_Static_assert(RING_CELLS >= WINDOW_FRAMES, "a ring holds the frames that plans rely on");

/* A rank has a ring for each peer on its host, so cells are short where it has many. */
#define LONG_CELL_BYTES (3 * SHARING_DISTANCE)
#define SHORT_CELL_BYTES SHARING_DISTANCE

/* Where a payload is if it does not fit in its cell. */
enum location_kind {
  LOCATION_POOL,
  LOCATION_WRITERS_SLOT,
  LOCATION_READERS_SLOT,
  LOCATION_HEAP,         /* in the writer's memory from ecclMemAlloc */
  LOCATION_REPLY_BUFFER, /* already in the buffer that the reader named for the reply */
};

struct location {
  uint32_t kind;
  uint32_t area; /* for LOCATION_POOL and LOCATION_HEAP; see shm/peer.h */
  uint64_t offset;
};

/* Up to 32 bytes of payload share a cache line with the sequence number, and so cost one transfer
 * between cores. */
struct cell {
  _Atomic uint32_t sequence; /* the frame's number plus one */
  uint32_t bytes;
  struct frame_header header;
  union {
    char payload[LONG_CELL_BYTES - 32]; /* a short cell has only the start of it */
    struct {
      struct location location;
      struct location reply; /* with LOCATION_HEAP or no payload: where to write the reply */
    };
  };
};
_Static_assert(sizeof(struct cell) == LONG_CELL_BYTES, "cells share no pair of lines");

struct ring {
  /* The reader's. The first line changes with each frame, and the writer seldom reads it. */
  _Alignas(SHARING_DISTANCE) _Atomic uint32_t consumed;
  atomic_bool is_closed;
  _Alignas(SHARING_DISTANCE) _Atomic uint32_t reader_wake_requests;
  /* The writer's. */
  _Alignas(SHARING_DISTANCE) _Atomic uint32_t writer_wake_requests;
  _Atomic uint64_t reclaimed_cells; /* a bit for each */
  _Alignas(SHARING_DISTANCE) char cells[];
};

/* Each side keeps the size of the cells in its own memory. */
struct ring_view {
  struct ring *shared;
  size_t cell_bytes;
};

static inline size_t ring_bytes(size_t cell_bytes) {
  return sizeof(struct ring) + RING_CELLS * cell_bytes;
}

/* The longest payload that fits in a cell. */
static inline size_t ring_inline_bytes(struct ring_view ring) {
  return ring.cell_bytes - offsetof(struct cell, payload);
}

static inline struct cell *ring_cell(struct ring_view ring, uint32_t number) {
  return (struct cell *)(void *)(ring.shared->cells + number % RING_CELLS * ring.cell_bytes);
}

/* Copies a short payload into a cell. The polling reader takes back any cache line that the writer
 * leaves for a moment. So each line is written all at once, and the line with the sequence number
 * comes last. One memcpy would not keep that order. */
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
static inline void ring_publish(struct ring_view ring, uint32_t number) {
  atomic_store_explicit(&ring_cell(ring, number)->sequence, number + 1, memory_order_release);
}

/* Prefetches the further cache lines of a payload of this length, so that they arrive together with
 * the first line and not after it. */
static inline void ring_prefetch(struct ring_view ring, uint32_t number, size_t bytes) {
  size_t end = bytes <= ring_inline_bytes(ring) ? offsetof(struct cell, payload) + bytes : 0;
  for (size_t offset = CACHE_LINE; offset < end; offset += CACHE_LINE)
    __builtin_prefetch((char *)ring_cell(ring, number) + offset);
}

static inline bool ring_is_published(struct ring_view ring, uint32_t number) {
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

/* Release and acquire: a writer that finds the ring closed also finds the final `consumed`. */
static inline void ring_close(struct ring *ring) {
  atomic_store_explicit(&ring->is_closed, true, memory_order_release);
}

static inline bool ring_is_closed(struct ring *ring) {
  return atomic_load_explicit(&ring->is_closed, memory_order_acquire);
}

static inline uint64_t ring_cell_bit(uint32_t number) {
  _Static_assert(RING_CELLS <= 64, "a word has a bit for each cell");
  return UINT64_C(1) << number % RING_CELLS;
}

/* As in a seqlock: either the reader finished reading before the writer gave the buffer back to its
 * caller, or the reader learns of the reclaim. */
static inline void ring_reclaim(struct ring *ring, uint64_t cells) {
  atomic_fetch_or_explicit(&ring->reclaimed_cells, cells, memory_order_relaxed);
  atomic_thread_fence(memory_order_seq_cst);
}

static inline bool ring_was_reclaimed(struct ring *ring, uint32_t number) {
  atomic_thread_fence(memory_order_seq_cst);
  return atomic_load_explicit(&ring->reclaimed_cells, memory_order_relaxed) & ring_cell_bit(number);
}

/* Before the cell is published with another zero-copy frame. */
static inline void ring_forget_reclaim(struct ring *ring, uint32_t number) {
  if (atomic_load_explicit(&ring->reclaimed_cells, memory_order_relaxed) & ring_cell_bit(number))
    atomic_fetch_and_explicit(&ring->reclaimed_cells, ~ring_cell_bit(number), memory_order_relaxed);
}

/* Sequentially consistent: the sleeper looks at the ring again only after this is visible. */
static inline void ring_request_wake(_Atomic uint32_t *requests) {
  atomic_fetch_add(requests, 1);
}

/* `served` is the caller's own count, and starts as 0. There is no matching fence here, because it
 * would stall every frame for a transfer between cores. A request that is made in the same instant
 * can therefore be missed, so a sleeper also wakes after a timeout. */
static inline bool ring_take_wake_request(_Atomic uint32_t *requests, uint32_t *served) {
  atomic_signal_fence(memory_order_seq_cst);
  uint32_t count = atomic_load_explicit(requests, memory_order_relaxed);
  bool is_new = count != *served;
  *served = count;
  return is_new;
}

#endif
