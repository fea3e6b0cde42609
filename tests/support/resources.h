/* Counts the descriptors, threads and shared mappings of this process, to find leaks. */
#ifndef ECCL_TESTS_RESOURCES_H
#define ECCL_TESTS_RESOURCES_H

#include <stdbool.h>
#include <stddef.h>

struct resources {
  int descriptors, threads;
  int shared_files; /* that are mapped */
};

struct resources resources_in_use(void);
/* As resources_in_use, after creating and destroying a communicator. So it includes what the first
 * communicator acquires permanently: a sanitizer's thread, and libraries that are loaded on
 * demand. */
struct resources resources_when_idle(void);
/* Waits a few seconds for the counts to return to `before`. If they do not, prints the difference
 * and returns false. */
bool resources_return_to(struct resources before);

/* The number of entries, without "." and "..". */
int count_entries(const char *directory);
/* A field of /proc/self/status, such as "VmRSS:". */
size_t status_bytes(const char *field);

#endif
