/* Remembers, for a context's recent shapes of call, the algorithm that was chosen. For a short call
 * it also keeps the steps, which executor_run_cached then runs without checking or planning again.
 *
 * comm/ adds the choices and the executor adds the steps. Each executor owns one cache, under the
 * lock that guards its context. */
#ifndef ECCL_SCHEDULE_PLAN_CACHE_H
#define ECCL_SCHEDULE_PLAN_CACHE_H

#include "schedule/plan.h"

#define PLAN_CACHE_ENTRIES 32

/* A call's shape: all the arguments that its plan depends on, packed so that they compare fast. */
struct plan_key {
  size_t count;
  uint64_t collective_and_type, root_and_op;
};

/* Takes any values, so a call can be looked up before its arguments are checked. `root` and `op`
 * are 0 for a collective that has none. */
static inline struct plan_key plan_key(enum collective collective, size_t count,
                                       ecclDataType_t type, ecclRedOp_t op, int root) {
  return (struct plan_key){count, (uint64_t)collective << 32 | (uint32_t)type,
                           (uint64_t)(uint32_t)root << 32 | (uint32_t)op};
}

struct cached_plan {
  struct plan_key key;
  struct call call; /* a call of that shape, with its algorithm; its buffers may be long gone */
  bool has_steps, uses_scratch;
  struct step *steps;
  size_t step_count, capacity;
  /* These belong to the steps. */
  size_t input_bytes, output_bytes; /* up to the end of the furthest block */
  size_t *arrays;                   /* the call's uneven counts and offsets */
};

/* The blocks of an uneven call, unchecked. A side that is not uneven has only `longest`. */
struct given_blocks {
  struct blocks input, output;
};

/* Starts as zeros. */
struct plan_cache {
  struct cached_plan *entries[PLAN_CACHE_ENTRIES];
};

/* These return NULL if the shape is not in the cache. */
struct cached_plan *plan_cache_find(struct plan_cache *cache, const struct plan_key *key);
struct cached_plan *plan_cache_find_call(struct plan_cache *cache, const struct call *call);

/* For a call whose algorithm has just been chosen. If memory runs out, nothing is cached. */
void plan_cache_add(struct plan_cache *cache, const struct call *call);
/* Keeps the steps of a plan that has only one round, if they are fit for executor_run_cached. */
void plan_cache_keep_steps(struct plan_cache *cache, const struct plan *plan);

/* Whether the cached steps are valid for unchecked buffers. `given` is NULL for even blocks. */
bool cached_plan_suits(const struct cached_plan *cached, const void *input, const void *output,
                       const struct given_blocks *given);

void plan_cache_free(struct plan_cache *cache);

#endif
