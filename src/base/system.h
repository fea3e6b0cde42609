/* Wrappers for system calls, which keep the library from disturbing its host program: descriptors
 * that forked children do not keep, threads that take no signals, and so on. Any module may call
 * these on any thread, with or without the library lock. */
#ifndef ECCL_BASE_SYSTEM_H
#define ECCL_BASE_SYSTEM_H

#include "base/error.h"

#include <limits.h>
#include <pthread.h>
#include <stdbool.h>

/* Marks `descriptor` to be closed in any forked child, and returns it. A child that kept a rank's
 * sockets open would hide the rank's death from its peers. A negative value is returned as is. */
int descriptor_own(int descriptor);
/* Closes the descriptor unless it is negative, removes that mark, and sets it to -1. Preserves
 * errno. */
void descriptor_close(int *descriptor);

/* Returns false and sets errno if `bytes` exceeds RLIMIT_FSIZE. Check before growing a file, since
 * the kernel kills a process that exceeds the limit with SIGXFSZ. */
bool file_may_grow_to(size_t bytes);

/* Calls madvise on the pages that lie wholly within these bytes. */
void pages_advise(char *start, size_t bytes, int advice);

/* Reads a short file of /proc or /sys. Returns `text`, which is empty if the file cannot be
 * read. */
const char *file_read(const char *folder, const char *name, char *text, size_t capacity);

#define PROCESS_FOLDER_SIZE 32
/* Replaces a folder such as "/proc/self" with the folder of that process's parent. Returns false if
 * no parent is visible. */
bool process_go_to_parent(char folder[PROCESS_FOLDER_SIZE]);

/* Starts a thread that takes none of the program's signals. */
ecclResult_t thread_start(pthread_t *thread, const char *name, void *(*body)(void *),
                          void *argument, struct error *error);

/* Replaces %h with the host's name and %p with the pid. */
void path_expand(const char *pattern, char path[PATH_MAX]);

ecclResult_t random_fill(void *data, size_t bytes, struct error *error);

struct secret {
  unsigned char bytes[16];
};

/* Whether any file matches the pattern, which may have wildcards and braces. */
bool any_file_matches(const char *pattern);

/* Compares in constant time, so that timing reveals nothing about a secret. */
bool secret_equal(const struct secret *a, const struct secret *b);

#endif
