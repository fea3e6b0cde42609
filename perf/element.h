/* The constant tables of element types and reductions, with their names in ECCL and on the
 * command line. options.c looks them up, and pattern.c stores values through them. */
#ifndef ECCL_PERF_ELEMENT_H
#define ECCL_PERF_ELEMENT_H

#include <complex.h>
#include <eccl.h>
#include <stdbool.h>

#define ELEMENT_MAX_SIZE 16

enum kind {
  KIND_SIGNED = 1,
  KIND_UNSIGNED = 2,
  KIND_BOOL = 4,
  KIND_FLOAT = 8,
  KIND_COMPLEX = 16,
};

struct element_type {
  const char *name, *alias;
  size_t size;
  enum kind kind;
  int precision; /* whole numbers of this many bits are exact, in the type and in a double */
  ecclDataType_t eccl;
};

enum arithmetic { ADD, MULTIPLY, MAXIMUM, MINIMUM, AVERAGE, SCALED_ADD, BIT_AND, BIT_OR, BIT_XOR };

struct reduction {
  const char *name;
  enum arithmetic arithmetic;
  unsigned kinds;   /* a mask of the kinds of type that support this reduction */
  ecclRedOp_t eccl; /* unused for SCALED_ADD, whose operation is created at run time */
  bool is_function; /* both libraries are given element_xor */
};

/* Each table ends with an entry that has no name. */
extern const struct element_type element_types[];
extern const struct reduction reductions[];

/* Both return NULL for an unknown name. */
const struct element_type *element_type_named(const char *name);
const struct reduction *reduction_named(const char *name);

/* An ecclReduceFunction_t. `type` is a struct element_type. */
void element_xor(const void *left, const void *right, void *out, size_t count, void *type);

/* Floating types round to nearest even and integers towards zero. `value` must be in range. */
void element_store(const struct element_type *type, void *element, double complex value);

#endif
