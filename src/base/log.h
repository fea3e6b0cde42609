/* The process's log, which goes to standard error or to ECCL_DEBUG_FILE. Any thread may write to
 * it, with or without the library lock; the log has a mutex of its own. */
#ifndef ECCL_BASE_LOG_H
#define ECCL_BASE_LOG_H

#include "base/error.h"

#include <stdatomic.h>
#include <stdbool.h>

enum log_level {
  LOG_ERROR = ecclLogError,
  LOG_WARN = ecclLogWarn,
  LOG_INFO = ecclLogInfo,
  LOG_TRACE = ecclLogTrace,
  LOG_LEVELS
};

extern const char *const log_level_names[LOG_LEVELS];
extern atomic_int log_threshold;
extern atomic_bool log_is_configured;

/* An empty `file_pattern` means standard error. In a path, %h stands for the host and %p for the
 * pid. */
ecclResult_t log_configure(enum log_level level, const char *file_pattern, struct error *error);
void log_write(enum log_level level, const char *format, ...) PRINTF_LIKE(2) __attribute__((cold));

static inline bool log_enabled(enum log_level level) {
  return (int)level <= atomic_load_explicit(&log_threshold, memory_order_relaxed);
}

/* Evaluates its arguments only when the level is on. */
#define LOG(level, ...) (log_enabled(level) ? log_write(level, __VA_ARGS__) : (void)0)

#endif
