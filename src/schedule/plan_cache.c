#include "schedule/plan_cache.h"

#include "base/array.h"
#include "base/lock.h"

#include <stdlib.h>

/* Cached steps run with the lock held throughout. These bound the time that they take. */
#define MAX_BUFFER_BYTES (64 * KIB)
#define MAX_RANKS_IN_STEPS 96

static struct cached_plan **slot_of(struct plan_cache *cache, const struct plan_key *key) {
  uint64_t what = key->collective_and_type;
  uint64_t hash = hash_word(0, key->count * 8 + what + (what >> 29) + key->root_and_op);
  /* The root is not hashed, so that calls which differ only in it do not evict each other. */
  size_t root = key->root_and_op >> 32;
  return &cache->entries[((hash & UINT32_MAX) >> 24 ^ root) % PLAN_CACHE_ENTRIES];
}

static bool has_root(const struct signature *signature) {
  return signature->collective < COLLECTIVES && collective_traits[signature->collective].has_root;
}

/* Of uneven counts, only the longest matters to the choice of an algorithm. Of pairwise
 * counts not even that does. */
static struct plan_key key_of(const struct call *call) {
  const struct signature *signature = &call->signature;
  size_t count = signature_has_pairwise_counts(signature)
                     ? 0
                     : size_max(call->input_blocks.longest, call->output_blocks.longest);
  int root = has_root(signature) ? signature->root : 0;
  if (signature->width)
    return plan_key(signature->collective, count * signature->width, signature->type,
                    call->function.op, root);
  return plan_key(signature->collective, count, signature->type, signature->op, root);
}

struct cached_plan *plan_cache_find(struct plan_cache *cache, const struct plan_key *key) {
  struct cached_plan *cached = *slot_of(cache, key);
  bool is_hit = cached && cached->key.count == key->count &&
                cached->key.collective_and_type == key->collective_and_type &&
                cached->key.root_and_op == key->root_and_op;
  return is_hit ? cached : NULL;
}

struct cached_plan *plan_cache_find_call(struct plan_cache *cache, const struct call *call) {
  struct plan_key key = key_of(call);
  return plan_cache_find(cache, &key);
}

void plan_cache_add(struct plan_cache *cache, const struct call *call) {
  struct plan_key key = key_of(call);
  struct cached_plan **slot = slot_of(cache, &key);
  if (!*slot && !(*slot = calloc(1, sizeof **slot)))
    return;
  (*slot)->key = key;
  (*slot)->call = *call;
  (*slot)->has_steps = false;
}

/* ---- Steps ---- */

static uintptr_t distance(const void *input, const void *output) {
  return (uintptr_t)input - (uintptr_t)output;
}

static bool are_same_blocks(const struct blocks *kept, const struct blocks *given, int ranks) {
  if (!kept->counts)
    return kept->longest == given->longest;
  bool are_same = given->counts && given->offsets;
  for (int rank = 0; are_same && rank < ranks; rank++)
    are_same =
        kept->counts[rank] == given->counts[rank] && kept->offsets[rank] == given->offsets[rank];
  return are_same;
}

bool cached_plan_suits(const struct cached_plan *cached, const void *input, const void *output,
                       const struct given_blocks *given) {
  const struct call *call = &cached->call;
  if (!cached->has_steps || (cached->input_bytes && !input) || (cached->output_bytes && !output))
    return false;
  if (given && !(are_same_blocks(&call->input_blocks, &given->input, call->size) &&
                 are_same_blocks(&call->output_blocks, &given->output, call->size)))
    return false;
  /* Buffers may overlap only in the way that was checked for the cached call. */
  return distance(input, output) == distance(call->input, call->output) ||
         !bytes_overlap(input, cached->input_bytes, output, cached->output_bytes);
}

static bool is_short(const struct call *call, const struct blocks *blocks) {
  return blocks->total * call->element_size <= MAX_BUFFER_BYTES;
}

/* NOLINTNEXTLINE(misc-redundant-expression): the two limits happen to be equal */
_Static_assert(SHORT_FRAME_MAX_BYTES <= LOCKED_WORK_MAX_BYTES, "short frames keep the lock");

static bool has_only_short_steps(const struct plan *plan) {
  int ranks = 0;
  for (const struct step *step = plan->steps; step < plan->steps + plan->count; step++) {
    ranks += step->ranks.count;
    if (frame_is_long(span_bytes(plan->call, step->from)))
      return false;
  }
  return ranks <= MAX_RANKS_IN_STEPS;
}

void plan_cache_keep_steps(struct plan_cache *cache, const struct plan *plan) {
  const struct call *call = plan->call;
  /* The factor of a premultiplied sum is not a part of the key. */
  if (!is_short(call, &call->input_blocks) || !is_short(call, &call->output_blocks) ||
      call->signature.op == SIGNATURE_PREMUL_SUM)
    return;
  struct cached_plan *cached = plan_cache_find_call(cache, call);
  /* An in-place call replaces the entry, so that later ones find their overlap checked. */
  struct given_blocks given = {call->input_blocks, call->output_blocks};
  if (!cached || cached_plan_suits(cached, call->input, call->output, &given) ||
      !has_only_short_steps(plan) ||
      !ARRAY_RESERVE(cached->steps, cached->capacity, plan->count + 1))
    return;
  bool is_uneven = call_is_uneven(call);
  if (is_uneven && !cached->arrays && !(cached->arrays = malloc(call_arrays_bytes(call))))
    return;
  for (size_t i = 0; i < plan->count; i++)
    cached->steps[i] = plan->steps[i];
  cached->step_count = plan->count;
  cached->has_steps = true;
  cached->uses_scratch = plan->uses_scratch;

  /* The call may have been part of a group, or fused. A later one that is run from here is not. */
  cached->call = *call;
  cached->input_bytes = call_extent_bytes(call, &call->input_blocks);
  cached->output_bytes = call_extent_bytes(call, &call->output_blocks);
  call_move_arrays(&cached->call, cached->arrays);
  struct signature *signature = &cached->call.signature;
  signature->sequence = signature->group_size = 0;
  if (!has_root(signature) && !is_uneven)
    signature->digest = 0;
}

void plan_cache_free(struct plan_cache *cache) {
  for (int i = 0; i < PLAN_CACHE_ENTRIES; i++) {
    if (!cache->entries[i])
      continue;
    free(cache->entries[i]->steps);
    free(cache->entries[i]->arrays);
    free(cache->entries[i]);
  }
}
