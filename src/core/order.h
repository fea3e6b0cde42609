/* The order of a context's collectives. All ranks must issue them in the same order, so the number
 * of a call, its sequence, identifies it on every rank.
 *
 * schedule/ adds calls to the order, and fault/ reads it to compare ranks and to word errors. The
 * state is in the context, under its lock. */
#ifndef ECCL_CORE_ORDER_H
#define ECCL_CORE_ORDER_H

#include "core/request.h"

/* Gives a call the next sequence number, and remembers its signature. */
static inline void order_append(struct comm_context *context, struct signature *signature) {
  signature->sequence = ++context->sequence;
  context->recent[signature->sequence % RECENT_COLLECTIVES] = *signature;
}

/* Likewise for a call that has already run inline, with the next number in its header. */
static inline void order_append_header(struct comm_context *context,
                                       const struct frame_header *header) {
  memcpy(&context->recent[++context->sequence % RECENT_COLLECTIVES], header, sizeof *header);
}

/* A collective that this rank rejects still takes a number. Otherwise the peers would match their
 * call with this rank's next one. */
static inline void order_skip(struct comm_context *context) {
  order_append(context, &(struct signature){.collective = COLLECTIVE_REJECTED});
}

/* The oldest collective that has not finished; or NULL. */
static inline struct request *order_first(const struct comm_context *context) {
  return LIST_FIRST(&context->collectives, struct request, link);
}

/* Its sequence number, or that of the next call if all have finished. */
static inline uint32_t order_first_unfinished(const struct comm_context *context) {
  const struct request *first = order_first(context);
  return first ? first->call.signature.sequence : context->sequence + 1;
}

/* Negative, zero or positive as `a` is before, at or after `b`. Sequence numbers wrap round. */
static inline int32_t order_compare(uint32_t a, uint32_t b) {
  return (int32_t)(a - b);
}

/* This rank's call with that number; NULL if it has not been issued yet or has been forgotten. */
static inline const struct signature *order_call_at(const struct comm_context *context,
                                                    uint32_t sequence) {
  const struct signature *recent = &context->recent[sequence % RECENT_COLLECTIVES];
  if (recent->sequence == sequence && context->sequence - sequence < RECENT_COLLECTIVES)
    return recent;
  /* A stream may lag behind its caller by more calls than `recent` holds. */
  const struct request *first = order_first(context);
  return first && first->call.signature.sequence == sequence ? &first->call.signature : NULL;
}

#endif
