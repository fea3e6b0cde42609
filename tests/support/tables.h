/* Reads the library's own tables, so that a new algorithm or transport is tested automatically. */
#ifndef ECCL_TESTS_TABLES_H
#define ECCL_TESTS_TABLES_H

#include <eccl.h>

/* The libfabric provider that the variable TEST_FABRIC names, or NULL. If it is set,
 * table_transport gives only ofi, and otherwise every transport but ofi. */
const char *table_fabric(void);

/* The index-th value of ECCL_TRANSPORT, or NULL past the last. */
const char *table_transport(int index);

/* The index-th value of ECCL_ALGO for a collective such as "gather", or NULL past the last. */
const char *table_algorithm(const char *collective, int index);

/* Writes the sizes, in bytes of `count` and ascending, at which a call on `comm` changes its
 * algorithm, its chunks or its path through the transports. `collective` may also be "send".
 * Returns how many sizes it wrote. */
int table_thresholds(const char *collective, ecclComm_t comm, size_t *bytes, int capacity);

/* The shortest output that is written with non-temporal stores. */
size_t table_nontemporal_bytes(ecclComm_t comm);

/* The most stripes that a call has, the number of the communicator's arena, and its unfinished
 * requests. Asking drives no task. */
int table_stripes(ecclComm_t comm);
int table_arena(ecclComm_t comm);
int table_outstanding(ecclComm_t comm);

/* Describes the communicator's hierarchy by the number of groups at each level, as in "1 2 6". */
const char *table_hierarchy(ecclComm_t comm);

/* How many receives and unexpected messages the communicator's matching has ever queued. */
size_t table_queued_for_matching(ecclComm_t comm);

#endif
