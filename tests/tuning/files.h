/* A folder that the ranks of a case share, and the traces in it. */
#ifndef ECCL_TESTS_FILES_H
#define ECCL_TESTS_FILES_H

#include <jansson.h>

/* All ranks enter a new folder, and it becomes their working directory. */
void folder_enter(void);
/* One rank removes it, when the others are done with it. */
void folder_remove(void);

void file_write(const char *path, const void *data, size_t bytes);

/* Parses strict JSON and checks that no two calls of a track overlap. Gives the events with that
 * name and rank, in an array that lasts until the next call. */
json_t *trace_calls(const char *path, const char *name, int rank);

/* The member of an event, or of its arguments. The case fails if there is none of the type. */
const char *text_of(const json_t *event, const char *key);
double number_of(const json_t *event, const char *key);

#endif
