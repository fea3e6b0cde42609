/* A file in Chrome's trace format, a JSON array of events, that any number of processes share.
 *
 * Each process takes a region of blanks before the closing bracket, and writes its events over them
 * one by one. So the file is valid at every moment, a crash loses nothing, and only the taking of a
 * region needs a lock. Called with the library lock. */
#ifndef ECCL_BASE_TRACE_FILE_H
#define ECCL_BASE_TRACE_FILE_H

#include "base/error.h"

#include <stdint.h>
#include <sys/types.h>

/* Room for `bytes` of any text as the inside of a JSON string. */
#define TRACE_ESCAPED_SIZE(bytes) (6 * (bytes))

struct trace_file;

/* Where an event lies. `bytes` is 0 if it was not written. */
struct trace_location {
  off_t offset;
  size_t bytes;
};

/* Starts the file afresh, unless a living process has opened it before. */
ecclResult_t trace_file_open(const char *pattern, struct trace_file **file, struct error *error);
void trace_file_close(struct trace_file *file);

/* Returns the number of a new track, whose name is escaped already. The rank of the first track
 * names the process. */
int trace_file_add_track(struct trace_file *file, const char *name, int rank);

/* Adds an event at a reading of the clock. `fields` are its other members, as JSON. After a failure
 * it warns once and writes no more. */
struct trace_location trace_file_add_event(struct trace_file *file, int track, int64_t time,
                                           const char *fields);
void trace_file_erase(struct trace_file *file, struct trace_location location);

void trace_file_escape(char *escaped, const char *text);

/* For printing nanoseconds as microseconds, whatever the locale. */
#define TRACE_TIME_FORMAT "%lld.%03d"
#define TRACE_TIME(nanoseconds) (long long)((nanoseconds) / 1000), (int)((nanoseconds) % 1000)

#endif
