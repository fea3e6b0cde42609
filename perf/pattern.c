#include "pattern.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

#define LARGEST_SCALAR 2
/* A double holds every whole number up to this one exactly. */
#define LARGEST_EXACT (((uint64_t)1 << 53) - 1)

int pattern_scalar(int rank) {
  return 1 + rank % LARGEST_SCALAR;
}

static uint64_t mix_bits(uint64_t bits) {
  for (int round = 0; round < 3; round++) {
    bits = (bits + 1) * 0x9e3779b97f4a7c15;
    bits ^= bits >> 31;
  }
  return bits;
}

/* Returns a whole number from 0 to `largest`. */
static double random_up_to(uint64_t *state, uint64_t largest) {
  *state = mix_bits(*state);
  return (double)(*state % (largest + 1));
}

static enum arithmetic arithmetic_of(const struct pattern_spec *spec) {
  /* Inputs to a maximum take the whole range, which suits data that is only moved. */
  enum arithmetic arithmetic = spec->reduction ? spec->reduction->arithmetic : MAXIMUM;
  if (spec->type->kind == KIND_BOOL && arithmetic == ADD)
    return BIT_OR;
  if (spec->type->kind == KIND_BOOL && arithmetic == MULTIPLY)
    return BIT_AND;
  return arithmetic;
}

/* Returns one rank's term of a sum that must not exceed `largest`. If there are more ranks than
 * `largest`, the ranks with the highest `position` contribute 0. */
static double complex term(uint64_t *state, uint64_t largest, uint64_t position, uint64_t nranks) {
  uint64_t terms = nranks < largest ? nranks : largest;
  if (position >= terms)
    return 0;
  double real = random_up_to(state, largest / terms);
  return real + random_up_to(state, largest / terms) * I;
}

/* Returns one rank's factor of a product that must not exceed `largest`. Only two ranks contribute
 * a factor other than 1. A complex factor's real part exceeds its imaginary part, so that no part
 * of the product is zero: the sign of a zero would depend on the order. */
static double complex factor(uint64_t *state, uint64_t largest, uint64_t position, enum kind kind) {
  if (position >= 2)
    return 1;
  uint64_t bound = (uint64_t)sqrt((double)largest);
  if (kind != KIND_COMPLEX)
    return 1 + random_up_to(state, bound - 1);
  double imaginary = 1 + random_up_to(state, bound / 4);
  return imaginary + 1 + random_up_to(state, bound / 4) + imaginary * I;
}

static double complex input_value(const struct pattern_spec *spec, int rank, size_t index) {
  enum arithmetic arithmetic = arithmetic_of(spec);
  enum kind kind = spec->type->kind;
  uint64_t largest = ((uint64_t)1 << spec->type->precision) - 1;
  uint64_t nranks = (uint64_t)spec->nranks;
  uint64_t shared = mix_bits((uint64_t)spec->seed << 32 | index);
  uint64_t state = shared + (uint64_t)rank;
  /* The ranks' positions rotate with the element, so that every rank affects some results. */
  uint64_t position = (shared % nranks + (uint64_t)rank) % nranks;
  double sign = (kind & (KIND_UNSIGNED | KIND_BOOL)) || random_up_to(&state, 1) == 0 ? 1 : -1;

  switch (arithmetic) {
  case ADD:
    return sign * term(&state, largest, position, nranks);
  case AVERAGE:
    /* The sum of integers may exceed their type, as long as a double still holds it. */
    if (kind & (KIND_SIGNED | KIND_UNSIGNED))
      return sign * random_up_to(&state, largest < LARGEST_EXACT / nranks ? largest
                                                                          : LARGEST_EXACT / nranks);
    return term(&state, largest, position, nranks);
  case SCALED_ADD:
    return sign * term(&state, largest / LARGEST_SCALAR, position, nranks);
  case MULTIPLY:
    return sign * factor(&state, largest, position, kind);
  default:
    return sign * term(&state, largest, 0, 1);
  }
}

static double complex combine(enum arithmetic arithmetic, double complex left,
                              double complex right) {
  switch (arithmetic) {
  case MULTIPLY:
    return left * right;
  case MAXIMUM:
    return fmax(creal(left), creal(right));
  case MINIMUM:
    return fmin(creal(left), creal(right));
  case BIT_AND:
    return (double)((int64_t)creal(left) & (int64_t)creal(right));
  case BIT_OR:
    return (double)((int64_t)creal(left) | (int64_t)creal(right));
  case BIT_XOR:
    return (double)((int64_t)creal(left) ^ (int64_t)creal(right));
  default:
    return left + right;
  }
}

static double complex reduced_value(const struct pattern_spec *spec, int terms, size_t index) {
  enum arithmetic arithmetic = arithmetic_of(spec);
  double complex result = 0;
  for (int rank = 0; rank < terms; rank++) {
    double complex value = input_value(spec, rank, index);
    if (arithmetic == SCALED_ADD)
      value *= pattern_scalar(rank);
    result = rank == 0 ? value : combine(arithmetic, result, value);
  }
  return arithmetic == AVERAGE ? result / (double)terms : result;
}

void pattern_of_input(struct pattern *pattern, const struct pattern_spec *spec, int rank) {
  size_t size = pattern->element_size = spec->type->size;
  for (size_t index = 0; index < PATTERN_PERIOD; index++)
    element_store(spec->type, pattern->bytes + index * size, input_value(spec, rank, index));
}

void pattern_of_reduction(struct pattern *pattern, const struct pattern_spec *spec, int terms) {
  size_t size = pattern->element_size = spec->type->size;
  for (size_t index = 0; index < PATTERN_PERIOD; index++)
    element_store(spec->type, pattern->bytes + index * size, reduced_value(spec, terms, index));
}

void pattern_write(const struct pattern *pattern, char *buffer, size_t count) {
  for (size_t done = 0; done < count; done += PATTERN_PERIOD) {
    size_t run = count - done < PATTERN_PERIOD ? count - done : PATTERN_PERIOD;
    memcpy(buffer + done * pattern->element_size, pattern->bytes, run * pattern->element_size);
  }
}

static size_t count_differences(const char *left, const char *right, size_t count, size_t size) {
  if (memcmp(left, right, count * size) == 0)
    return 0;
  size_t differences = 0;
  for (size_t index = 0; index < count; index++)
    differences += memcmp(left + index * size, right + index * size, size) != 0;
  return differences;
}

size_t pattern_count_wrong(const struct pattern *pattern, size_t first, const char *buffer,
                           size_t count) {
  size_t size = pattern->element_size;
  size_t wrong = 0;
  for (size_t done = 0; done < count;) {
    size_t phase = (first + done) % PATTERN_PERIOD;
    size_t run = count - done < PATTERN_PERIOD - phase ? count - done : PATTERN_PERIOD - phase;
    wrong += count_differences(buffer + done * size, pattern->bytes + phase * size, run, size);
    done += run;
  }
  return wrong;
}
