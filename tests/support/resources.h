/* What this process holds of the system's resources. */
#ifndef ECCL_TESTS_RESOURCES_H
#define ECCL_TESTS_RESOURCES_H

#include <stdbool.h>
#include <stddef.h>

struct resources {
  int descriptors, threads;
  int shared_files; /* that are mapped */
};

struct resources resources_in_use(void);
/* As resources_in_use, but with what a first thread and a first communicator take for good: a
 * sanitizer's thread, and the libraries that are loaded on demand. */
struct resources resources_when_idle(void);
/* Gives ending threads a few seconds. Says what differs if they do not come back. */
bool resources_return_to(struct resources before);

/* Without "." and "..". */
int count_entries(const char *directory);
/* A field of /proc/self/status, such as "VmRSS:". */
size_t status_bytes(const char *field);

#endif
