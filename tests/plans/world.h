/* The internal state of a simulation. Each function acts for the rank whose turn it is. A function
 * that returns false has recorded a fault, or else the rank must wait. */
#ifndef ECCL_TESTS_WORLD_H
#define ECCL_TESTS_WORLD_H

#include "plans/simulation.h"
#include "support/check.h"

/* What a reply buffer holds while the peer may be writing there. */
#define AWAITED 1

/* A payload, from its first send until it has left the window. */
struct payload {
  struct payload *next;
  int readers, hops;
  int shared_readers; /* those whose frames take room in the writer's shared window */
  bool is_in_window;
  size_t bytes;
  struct extent *extents;
  int extent_count;
  uint32_t *clock;
};

/* A payload in one reader's queue. After a zero-copy send, the writer keeps this even when the
 * reader has consumed it, until the writer can know that. */
struct queued_frame {
  struct queued_frame *next, *next_zero_copy;
  struct payload *payload;
  int reader;
  uint32_t consumed_at; /* by the reader's clock */
  const char *zero_copy_source;
  size_t bytes;
  char *reply_to, *replied_at;
};

struct queue {
  struct queued_frame *first, *last;
  char *reply_to; /* the reply buffer of the frame that was consumed last */
  int length;
  size_t bytes; /* as the window counts them */
  bool is_used;
};

struct runner {
  struct plan plan;
  size_t round;
  int step, rank_index, awaited;
  bool more_rounds, is_done, is_ready;
  struct payload *sending, *oldest, *newest;
  size_t window_used;
  struct queued_frame *zero_copy_sends;
};

struct world {
  struct simulation *simulation;
  struct runner *runners;
  struct queue *queues;
  /* The ranks that may be able to go on. It is a stack, so that a rank runs while the frames that
   * it has just been sent are still in the cache. */
  int *ready;
  int ready_count;
  struct extent_list list, reduced;
  /* The rank whose turn it is. */
  int rank;
  struct simulated_rank *self;
  struct runner *runner;
};

#define FAULT(world, ...) (simulation_fault((world)->simulation, (world)->rank, __VA_ARGS__), false)

/* ---- Memory ---- */

size_t buffer_of(const char *address);
size_t offset_of(const char *address);
char *address_of(const struct world *world, struct span span);
size_t bytes_of(const struct world *world, struct span span);
bool has_type_of(struct world *world, struct span span, const struct extent *extents, int count);
/* Reads the span into `world->list`. */
bool memory_load(struct world *world, struct span span);
bool memory_store(struct world *world, struct span span, const struct extent *extents, int count);

/* ---- Channels ---- */

struct queue *queue_of(struct world *world, int from, int to);
void wake_runner(struct world *world, int rank);
bool channels_check_peer(struct world *world, int rank);
/* Makes sure that the span is in the payload that the rank is sending, if there is room to send
 * that to the reader. */
bool channels_write(struct world *world, struct span span, int reader);
void channels_post(struct world *world, const struct step *step, int reader);
void channels_drop_payload(struct runner *writer, struct payload *payload, bool is_shared);
/* The writer's next frame, once it is there and fits the span. */
struct queued_frame *channels_expect(struct world *world, int writer, struct span span);
void channels_account_receive(struct simulated_rank *self, const struct payload *payload);
void channels_consume(struct world *world, int writer);

#endif
