/* A signature says which call a frame belongs to. It labels every frame of a collective, so that no
 * rank can take another call's data for its own. */
#ifndef ECCL_CORE_SIGNATURE_H
#define ECCL_CORE_SIGNATURE_H

#include "base/error.h"
#include "transport/transport.h"

enum collective {
  COLLECTIVE_ALL_REDUCE,
  COLLECTIVE_REDUCE,
  COLLECTIVE_BROADCAST,
  COLLECTIVE_ALL_GATHER,
  COLLECTIVE_REDUCE_SCATTER,
  COLLECTIVE_ALL_TO_ALL,
  COLLECTIVE_GATHER,
  COLLECTIVE_SCATTER,
  COLLECTIVE_ALL_GATHER_V,
  COLLECTIVE_REDUCE_SCATTER_V,
  COLLECTIVE_ALL_TO_ALL_V,
  COLLECTIVE_BARRIER,
  COLLECTIVES,
  /* These take a place in the order too. */
  COLLECTIVE_SPLIT = COLLECTIVES,
  COLLECTIVE_GROW,
  COLLECTIVE_REJECTED,
};

struct collective_traits {
  const char *name;
  bool reduces, has_root;
};

extern const struct collective_traits collective_traits[COLLECTIVES];

#define SIGNATURE_PREMUL_SUM UINT8_MAX

struct signature {
  uint64_t count; /* with uneven counts, their sum; in all_to_all_v, that of the two ranks */
  uint32_t sequence;
  union {
    int32_t root;
    uint32_t digest; /* of uneven counts, or of the counts of fused calls */
  };
  uint32_t group_size; /* this communicator's collectives in the call's group; 0 if it is alone */
  uint8_t collective, type, op, algorithm;
};
_Static_assert(sizeof(struct signature) == sizeof(struct frame_header), "a signature is a label");

/* Never 0, which is the digest of a call that has none. */
static inline uint32_t signature_digest(uint64_t hash) {
  return (uint32_t)(hash ^ hash >> 32) | 1;
}

#define SIGNATURE_TEXT_SIZE 144

const char *signature_name(const struct signature *signature);
const char *signature_op_name(const struct signature *signature);
/* As in "all_reduce(count=8, float32, sum)". */
const char *signature_text(const struct signature *signature, char text[SIGNATURE_TEXT_SIZE]);

/* Shows the calls that two ranks made at one place in the order. */
void signature_describe_mismatch(struct error *error, int rank, const struct signature *call,
                                 int other_rank, const struct signature *other_call);

#endif
