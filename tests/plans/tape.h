/* Symbolic memory. It holds runs of elements with a common history, so that a gigabyte costs no
 * more than a byte and plans can be checked at their true sizes. */
#ifndef ECCL_TESTS_TAPE_H
#define ECCL_TESTS_TAPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct run {
  size_t bytes;
  uint64_t position;    /* of the first element in the inputs that it comes from */
  uint64_t terms;       /* the sum of those inputs' weights */
  uint64_t order;       /* a hash of how they were combined */
  uint8_t element_size; /* 0: the bytes mean nothing */
  bool is_final;        /* rounded and averaged */
};

/* Starts as zeros. */
struct strip {
  struct run *runs;
  int count, capacity;
};

/* Joins the run to the last one if it continues it. */
void strip_append(struct strip *strip, struct run run);
/* Appends a op b. False if they are not the same elements of their inputs. */
bool strip_fold(struct strip *result, const struct run *a, const struct run *b, size_t bytes);

uint64_t weight_of(int rank, bool is_scaled);
uint64_t order_of(uint64_t left, uint64_t right);

/* Starts as zeros but for the size of a reel, which is a multiple of every element's. */
struct tape {
  size_t reel_bytes;
  struct reel *reels;
  size_t reel_count;
};

/* Replaces the strip's runs. */
void tape_read(struct tape *tape, size_t offset, size_t bytes, struct strip *strip);
void tape_write(struct tape *tape, size_t offset, const struct run *runs, int count);
void tape_free(struct tape *tape);

#endif
