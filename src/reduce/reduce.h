/* Element types and the arithmetic of reductions.
 *
 * Float16, bfloat16 and float8 accumulate in float32, and an average of integers in a type that
 * holds their whole sum. All else accumulates in its own type. An operand that is in the
 * accumulation type is called wide. */
#ifndef ECCL_REDUCE_REDUCE_H
#define ECCL_REDUCE_REDUCE_H

#include <eccl.h>
#include <stdbool.h>

#define TYPE_MAX_SIZE 16
/* The most terms for which an average of integers is exact. */
#define REDUCE_MAX_RANKS 32768

/* 0 for a value that is no type. */
size_t type_size(ecclDataType_t type);
size_t type_accumulator_size(ecclDataType_t type, ecclRedOp_t op);
/* "float32" or "sum"; "unknown" for a value that is none. */
const char *type_name(ecclDataType_t type);
const char *reduce_op_name(ecclRedOp_t op);

/* Whether `op` is a built-in operation that `type` has. */
bool reduce_supports(ecclDataType_t type, ecclRedOp_t op);

struct reduction {
  ecclDataType_t type;
  ecclRedOp_t op;
  bool sources_are_accumulators;
  bool partial;             /* leave the result wide and undivided, for a later fold to finish */
  int ranks;                /* what an average is divided by */
  void *second_destination; /* a second place for the result, which may be a source too; or NULL */
  /* See base/nontemporal.h, whose alignment these need. The echo may only if the result does. */
  bool result_is_nontemporal, second_is_nontemporal;
};

/* result[i] = sources[0][i] op sources[1][i] op ..., from the left, in one pass. There is at least
 * one source. `result` may be any one of the sources if their elements are of one size. Pointers
 * need no alignment. */
void reduce_n(const struct reduction *reduction, void *result, const void *const *sources,
              int source_count, size_t count);

/* accumulators[i] = source[i] * scalar, for any type but bool. The scalar is of `type`. */
void reduce_scale(ecclDataType_t type, void *accumulators, const void *source, const void *scalar,
                  size_t count);

/* Copies `place` to `to` and `from` to `place`, in one pass: while the lines of `place` are on
 * their way from another core, the second copy costs almost nothing. No two of them may overlap.
 * With `bypasses`, `to` is written as in base/nontemporal.h. */
void reduce_swap(void *to, void *slot, const void *from, size_t bytes, bool nontemporal);

/* The kernels in use: "avx512", "avx2", "portable" or "neon". */
const char *reduce_isa_name(void);

#endif
