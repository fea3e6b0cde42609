/* The documented arithmetic of reductions, one element at a time. It shares no code with the
 * library's kernels. */
#ifndef ECCL_TESTS_REFERENCE_H
#define ECCL_TESTS_REFERENCE_H

#include <eccl.h>
#include <stdbool.h>
#include <stdint.h>

/* Stands for an operation made by ecclRedOpCreatePreMulSum from reference_scalar. */
#define PREMUL_SUM ecclMaxRedOp

enum { TYPE_COUNT = 17, OP_COUNT = 9, MAX_ELEMENT_BYTES = 16 };

extern const ecclDataType_t every_type[TYPE_COUNT];
extern const ecclRedOp_t every_op[OP_COUNT];

size_t element_size(ecclDataType_t type);
bool is_real(ecclDataType_t type);
bool type_has_op(ecclDataType_t type, ecclRedOp_t op);

/* For real types. Storing rounds to nearest even, and the value must be in range or NaN. */
void store_real(ecclDataType_t type, void *element, double value);
double load_real(ecclDataType_t type, const void *element);

struct reduction {
  ecclDataType_t type;
  ecclRedOp_t op;
  /* Use real inputs whose result depends on the order of reduction. Otherwise the inputs are such
   * that no intermediate result is rounded, and every algorithm must give the reference's bits. */
  bool inexact;
};

/* What `rank` contributes to the element named by `key`. */
void reference_input(struct reduction reduction, uint64_t key, int rank, void *element);
void reference_scalar(ecclDataType_t type, int rank, void *element);
/* The reduction of those inputs in rank order. */
void reference_result(struct reduction reduction, uint64_t key, int ranks, void *element);

#endif
