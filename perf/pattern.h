/* Test data whose reduction gives the same bits in any order, for every type and number of ranks.
 * timing.c and check.c use it. It has no state.
 *
 * A pattern repeats, so that writing and checking a large buffer run at the speed of a copy. The
 * period is prime, so that a misplaced chunk is still detected. */
#ifndef ECCL_PERF_PATTERN_H
#define ECCL_PERF_PATTERN_H

#include "element.h"

#define PATTERN_PERIOD 2039

struct pattern_spec {
  const struct element_type *type;
  const struct reduction *reduction; /* NULL if the data is only moved */
  int nranks;
  unsigned seed;
};

struct pattern {
  size_t element_size;
  char bytes[PATTERN_PERIOD * ELEMENT_MAX_SIZE];
};

/* The factor by which a pre-multiplied sum multiplies the input of `rank`. */
int pattern_scalar(int rank);

void pattern_of_input(struct pattern *pattern, const struct pattern_spec *spec, int rank);
/* Of the inputs of the first `terms` ranks. */
void pattern_of_reduction(struct pattern *pattern, const struct pattern_spec *spec, int terms);

void pattern_write(const struct pattern *pattern, char *buffer, size_t count);
/* Counts the elements of `buffer` that differ from the pattern, starting at its element `first`. */
size_t pattern_count_wrong(const struct pattern *pattern, size_t first, const char *buffer,
                           size_t count);

#endif
