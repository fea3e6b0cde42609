/* A signature identifies a collective call: its kind, its arguments and its place in the order. It
 * is the header of every frame of that call, so no rank can take another call's data for its own.
 * api/ writes signatures, schedule/ compares them, and fault/ prints them. They are plain data. */
#ifndef ECCL_CORE_SIGNATURE_H
#define ECCL_CORE_SIGNATURE_H

#include "base/error.h"
#include "transport/transport.h"

#include <string.h>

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
  COLLECTIVE_GATHER_V,
  COLLECTIVE_SCATTER_V,
  COLLECTIVE_BARRIER,
  COLLECTIVE_SCAN,
  COLLECTIVE_EXSCAN,
  COLLECTIVES,
  /* These also take a place in the order of collectives. */
  COLLECTIVE_SPLIT = COLLECTIVES,
  COLLECTIVE_GROW,
  COLLECTIVE_REJECTED,
  /* Added to the collective that ecclAnnounce announces, whose arguments the signature then has. */
  COLLECTIVE_ANNOUNCED = 64,
};

struct collective_traits {
  const char *name;
  bool reduces, has_root;
  bool is_undivided;        /* neither buffer has a block for each rank */
  bool has_pairwise_counts; /* a count is known only to the two ranks that it passes between */
};

extern const struct collective_traits collective_traits[COLLECTIVES];

/* Takes any spelling that names_are_equal does. Returns COLLECTIVES if there is no such name. */
enum collective collective_named(const char *name);

/* The `op` of an operation that the program has created. */
enum { SIGNATURE_ORDERED_FUNCTION = 253, SIGNATURE_COMMUTING_FUNCTION, SIGNATURE_PREMUL_SUM };

#define SIGNATURE_COUNT_BITS 48

struct signature {
  /* In elements. With uneven counts, their sum; with pairwise ones, 0 except in a frame. */
  uint64_t count : SIGNATURE_COUNT_BITS;
  uint64_t width : 64 - SIGNATURE_COUNT_BITS; /* of the items of the program's function; or 0 */
  uint32_t sequence;
  union {
    int32_t root;
    uint32_t digest; /* of uneven counts, or of the counts of fused calls */
  };
  uint32_t group_size; /* this communicator's collectives in the call's group; 0 if it is alone */
  uint8_t collective, type, op, algorithm;
};

static inline bool signature_has_pairwise_counts(const struct signature *signature) {
  return signature->collective < COLLECTIVES &&
         collective_traits[signature->collective].has_pairwise_counts;
}

/* Where two of the fields lie in the words of a frame header. */
enum { SIGNATURE_COUNT_WORD, SIGNATURE_SEQUENCE_WORD };
_Static_assert(sizeof(struct signature) == sizeof(struct frame_header) &&
                   offsetof(struct signature, sequence) == sizeof(uint64_t),
               "a signature fills a frame header");

static inline struct signature signature_of_header(const struct frame_header *header) {
  struct signature signature;
  memcpy(&signature, header, sizeof signature);
  return signature;
}

/* The header for a signature whose own sequence number is 0. It is built from whole words, which
 * the processor can forward from its store buffer to the copies that follow. */
static inline struct frame_header signature_header_at(const struct signature *signature,
                                                      uint32_t sequence) {
  struct frame_header header;
  memcpy(&header, signature, sizeof header);
  header.words[SIGNATURE_SEQUENCE_WORD] |= sequence;
  return header;
}

/* Never returns 0, which is the digest of a call that has none. */
static inline uint32_t signature_digest(uint64_t hash) {
  return (uint32_t)(hash ^ hash >> 32) | 1;
}

#define SIGNATURE_TEXT_SIZE 168

const char *signature_name(const struct signature *signature);
const char *signature_op_name(const struct signature *signature);
/* As in "all_reduce(count=8, float32, sum)". */
const char *signature_text(const struct signature *signature, char text[SIGNATURE_TEXT_SIZE]);

#endif
