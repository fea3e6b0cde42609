/* What is known of each element type. */
#ifndef ECCL_REDUCE_TYPE_H
#define ECCL_REDUCE_TYPE_H

#include <eccl.h>
#include <stdint.h>

/* One past the largest value of a type and of a built-in operation. Both ranges have gaps. */
#define TYPE_LIMIT (ecclComplex128 + 1)
#define REDUCE_OP_LIMIT (ecclBitXor + 1)

struct type_traits {
  const char *name;
  uint8_t size;
  uint8_t accumulator_size; /* of the accumulation type */
  uint8_t average_size;     /* of an integer average's accumulator; otherwise 0 */
};

/* Entries in the gaps are zero. */
extern const struct type_traits type_traits[TYPE_LIMIT];

#endif
