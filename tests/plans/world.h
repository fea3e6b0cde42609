/* The inside of a simulation. Functions act for the rank whose turn it is. Those that return false
 * have recorded a fault, or else must wait. */
#ifndef ECCL_TESTS_WORLD_H
#define ECCL_TESTS_WORLD_H

#include "plans/simulation.h"
#include "support/check.h"

/* What an answer's place holds while the peer may be writing there. */
#define AWAITED 1

/* A payload, from its first send until it has left the window. */
struct letter {
  struct letter *next;
  int readers, hops;
  size_t bytes;
  struct run *runs;
  int run_count;
  uint32_t *clock;
};

/* A letter's way to one reader. It outlives the release if it is a loan. */
struct envelope {
  struct envelope *next, *next_loan;
  struct letter *letter;
  int reader;
  uint32_t released_at; /* by the reader's clock */
  const char *lent;
  size_t bytes;
  char *reply_to, *answered_at;
};

struct queue {
  struct envelope *first, *last;
  char *reply_to; /* of the frame last taken */
  int length;
  bool is_used;
};

struct runner {
  struct plan plan;
  size_t round;
  int step, rank_index, awaited;
  bool more_rounds, is_done, is_ready;
  struct letter *sending, *oldest, *newest;
  size_t window_used;
  struct envelope *loans;
};

struct world {
  struct simulation *simulation;
  struct runner *runners;
  struct queue *queues;
  int *ready;
  size_t ready_first, ready_end;
  struct strip strip, folded;
  /* Of the rank whose turn it is. */
  int rank;
  struct actor *actor;
  struct runner *runner;
};

#define FAULT(world, ...) (simulation_fault((world)->simulation, (world)->rank, __VA_ARGS__), false)

/* ---- Memory ---- */

size_t tape_of(const char *address);
size_t offset_of(const char *address);
size_t bytes_of(const struct world *world, struct span span);
bool has_type_of(struct world *world, struct span span, const struct run *runs, int count);
/* Into the world's strip. */
bool memory_load(struct world *world, struct span span);
bool memory_store(struct world *world, struct span span, const struct run *runs, int count);

/* ---- Channels ---- */

struct queue *queue_of(struct world *world, int from, int to);
void wake_runner(struct world *world, int rank);
bool channels_may_join(struct world *world, int rank);
/* Makes the letter that the runner is sending, if the window has room. */
bool channels_write(struct world *world, struct span span);
void channels_post(struct world *world, const struct step *step, int reader);
void channels_let_go(struct runner *writer, struct letter *letter);
/* The writer's next frame, once it is there and fits the span. */
struct envelope *channels_expect(struct world *world, int writer, struct span span);
void channels_hear(struct actor *actor, const struct letter *letter);
void channels_release(struct world *world, int writer);

#endif
