/* What this process holds of the system's resources. */
#ifndef ECCL_TESTS_HOLDINGS_H
#define ECCL_TESTS_HOLDINGS_H

#include <stdbool.h>
#include <stddef.h>

struct holdings {
  int descriptors, threads;
  int shared_files; /* that are mapped */
};

struct holdings holdings_now(void);
/* As holdings_now, but with what a first thread and a first communicator take for good: a
 * sanitizer's thread, and the libraries that are loaded on demand. */
struct holdings holdings_at_rest(void);
/* Gives ending threads a few seconds. Says what differs if they do not come back. */
bool holdings_return_to(struct holdings before);

/* Without "." and "..". */
int count_entries(const char *directory);
/* A field of /proc/self/status, such as "VmRSS:". */
size_t status_bytes(const char *field);

#endif
