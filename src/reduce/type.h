/* Element types, operations and their accumulators, for the kernels and for every module that sizes
 * a buffer or names a call. All data here is constant.
 *
 * An accumulator is an element of the type in which a reduction computes. Float16, bfloat16 and
 * float8 accumulate in float32, and an average of integers in a type that holds their whole sum.
 * Everything else accumulates in its own type. */
#ifndef ECCL_REDUCE_TYPE_H
#define ECCL_REDUCE_TYPE_H

#include <eccl.h>
#include <stdbool.h>
#include <stdint.h>

#define TYPE_MAX_SIZE 16
/* One past the largest value of a type and of a built-in operation. Both ranges have gaps. */
#define TYPE_LIMIT (ecclComplex128 + 1)
#define REDUCE_OP_LIMIT (ecclBitXor + 1)
/* The most terms for which an average of integers is exact. */
#define REDUCE_MAX_RANKS 32768

struct type_traits {
  const char *name;
  uint8_t size;
  uint8_t accumulator_size;
  uint8_t average_size; /* of an integer average's accumulator; 0 for other types */
  uint8_t float_size;   /* of a float, or of each part of a complex number; 0 for other types */
};

/* Entries in the gaps are zero. */
extern const struct type_traits type_traits[TYPE_LIMIT];

/* These return 0 if `type` is not a valid type. */
size_t type_size(ecclDataType_t type);
size_t type_float_size(ecclDataType_t type);
size_t type_accumulator_size(ecclDataType_t type, ecclRedOp_t op);
/* Names such as "float32" and "sum", or "unknown" for an invalid value. */
const char *type_name(ecclDataType_t type);
const char *reduce_op_name(ecclRedOp_t op);

/* What a kernel computes, and how it stores the result. */
struct reduction {
  ecclDataType_t type;
  ecclRedOp_t op;
  bool sources_are_accumulators;
  bool partial;             /* store undivided accumulators, which a later reduction finishes */
  int ranks;                /* what an average is divided by */
  void *second_destination; /* also gets the result, and may be one of the sources; or NULL */
  /* These need the alignment that base/nontemporal.h gives. */
  bool result_is_nontemporal, second_is_nontemporal;
};

static inline bool reduction_is_nontemporal(const struct reduction *reduction) {
  return reduction->result_is_nontemporal || reduction->second_is_nontemporal;
}

#endif
