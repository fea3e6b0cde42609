/* Writes ECCL_TRACE_FILE for core/trace.c. The file is a JSON array of events in Chrome's trace
 * format, and any number of processes may share it. The library lock guards all state.
 *
 * Each process appends a region of spaces before the closing bracket, and overwrites the spaces
 * with its events one by one. So the file is valid JSON at every moment, a crash loses nothing, and
 * only appending a region needs a file lock. */
#ifndef ECCL_BASE_TRACE_FILE_H
#define ECCL_BASE_TRACE_FILE_H

#include "base/error.h"

#include <stdint.h>
#include <sys/types.h>

struct trace_file;

/* Where an event is in the file. `bytes` is 0 if the event was not written. */
struct trace_location {
  off_t offset;
  size_t bytes;
};

/* Truncates the file, unless a process that is still running has opened it before. */
ecclResult_t trace_file_open(const char *pattern, struct trace_file **file, struct error *error);
void trace_file_close(struct trace_file *file);

/* Adds a track (a row of the timeline) and returns its number. `name` must already be escaped. The
 * process is labelled with the `rank` of its first track. */
int trace_file_add_track(struct trace_file *file, const char *name, int rank);

/* Adds an event at `time`, a value of clock_now. `fields` are its other JSON members. After a write
 * has failed, this warns once and writes nothing more. */
struct trace_location trace_file_add_event(struct trace_file *file, int track, int64_t time,
                                           const char *fields);
void trace_file_erase(struct trace_file *file, struct trace_location location);

/* For printing nanoseconds as microseconds, whatever the locale. */
#define TRACE_TIME_FORMAT "%lld.%03d"
#define TRACE_TIME(nanoseconds) (long long)((nanoseconds) / 1000), (int)((nanoseconds) % 1000)

#endif
