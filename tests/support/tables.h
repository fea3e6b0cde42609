/* The library's own tables, so that a new algorithm or transport is tested unasked. */
#ifndef ECCL_TESTS_TABLES_H
#define ECCL_TESTS_TABLES_H

#include <stddef.h>

/* The libfabric provider that the variable TEST_FABRIC names, or NULL. With one, ofi is the only
 * transport in the table; without, it is left out. */
const char *table_fabric(void);

/* The index-th value of ECCL_TRANSPORT, or NULL past the last. */
const char *table_transport(int index);

/* The index-th value of ECCL_ALGO for a collective such as "gather", or NULL past the last. */
const char *table_algorithm(const char *collective, int index);

/* Bytes (of `count` elements) at which a call on `nranks` ranks changes its algorithm, its chunking
 * or the way it travels, ascending. `collective` may also be "send". Returns how many it wrote. */
int table_thresholds(const char *collective, int nranks, size_t *bytes, int capacity);

#endif
