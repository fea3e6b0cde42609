/* Test data whose reduction is the same in any order, for every type and number of ranks.
 *
 * A pattern repeats, so that writing and checking a large buffer run at the speed of a copy. The
 * period is prime, so that a misplaced chunk still shows. */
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

/* What a scaled sum multiplies the input of `rank` by. */
int pattern_scalar(int rank);

void pattern_of_input(struct pattern *pattern, const struct pattern_spec *spec, int rank);
void pattern_of_reduction(struct pattern *pattern, const struct pattern_spec *spec);

void pattern_write(const struct pattern *pattern, char *buffer, size_t count);
/* Compares `buffer` with the pattern from its element `first` on. */
size_t pattern_count_wrong(const struct pattern *pattern, size_t first, const char *buffer,
                           size_t count);

#endif
