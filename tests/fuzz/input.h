/* A fuzzer's input, which is used up from its start and reads as zeros beyond its end. */
#ifndef ECCL_TESTS_INPUT_H
#define ECCL_TESTS_INPUT_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct input {
  const uint8_t *next;
  size_t left;
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void take(struct input *input, void *to, size_t bytes) {
  size_t present = bytes < input->left ? bytes : input->left;
  memset(to, 0, bytes);
  if (present)
    memcpy(to, input->next, present);
  input->next += present;
  input->left -= present;
}

static inline uint8_t take_byte(struct input *input) {
  uint8_t byte;
  take(input, &byte, 1);
  return byte;
}

static inline void insist(int holds, const char *condition) {
  if (!holds) {
    fprintf(stderr, "%s is false\n", condition);
    abort();
  }
}

#define INSIST(condition) insist(condition, #condition)

#endif
