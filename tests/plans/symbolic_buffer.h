/* Symbolic memory. It holds extents, which are runs of elements with a common history. A gigabyte
 * then costs no more than a byte, so plans can be checked at their true sizes. */
#ifndef ECCL_TESTS_SYMBOLIC_BUFFER_H
#define ECCL_TESTS_SYMBOLIC_BUFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct extent {
  size_t bytes;
  uint64_t position;     /* of the first element in the inputs that it comes from */
  uint64_t terms;        /* the sum of those inputs' weights */
  uint64_t order;        /* a hash of how they were combined */
  uint16_t element_size; /* 0: the bytes mean nothing */
  /* The ranks of the terms, if they are consecutive and in order; otherwise both are 0. */
  uint16_t first_rank, end_rank;
  bool is_final; /* rounded and averaged */
};

/* Starts as zeros. */
struct extent_list {
  struct extent *extents;
  int count, capacity;
};

/* Joins the extent to the last one if it continues it. */
void extent_list_append(struct extent_list *list, struct extent extent);
/* Appends a op b. False if they are not the same elements of their inputs. */
bool extent_list_reduce(struct extent_list *result, const struct extent *a, const struct extent *b,
                        size_t bytes);

uint64_t weight_of(int rank, bool is_scaled);
uint64_t order_of(uint64_t left, uint64_t right);

/* Starts as zeros, except for `page_size`, which must be a multiple of every element size. */
struct symbolic_buffer {
  size_t page_size;
  struct page *pages;
  size_t page_count;
};

/* Replaces the list's extents. */
void symbolic_buffer_read(struct symbolic_buffer *buffer, size_t offset, size_t bytes,
                          struct extent_list *list);
void symbolic_buffer_write(struct symbolic_buffer *buffer, size_t offset,
                           const struct extent *extents, int count);
void symbolic_buffer_free(struct symbolic_buffer *buffer);

#endif
