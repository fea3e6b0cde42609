/* The mock driver's definition of a CUfunction. */
#ifndef ECCL_TESTS_MOCK_CUDA_H
#define ECCL_TESTS_MOCK_CUDA_H

#include <stdbool.h>

/* A kernel's parameters are (int *values, int count, int operand). */
struct CUfunc_st {
  int (*apply)(int value, int operand);
  bool is_loaded;
};

#endif
