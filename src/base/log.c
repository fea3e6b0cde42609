#include "base/log.h"

#include "base/fork.h"
#include "base/numbers.h"
#include "base/system.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

const char *const log_level_names[LOG_LEVELS] = {"error", "warn", "info", "trace"};
atomic_int log_threshold = LOG_WARN;
atomic_bool log_is_configured;

static pthread_mutex_t pattern_mutex = PTHREAD_MUTEX_INITIALIZER;
static char current_pattern[PATH_MAX];

/* Another thread may have held the mutex at the fork. */
AFTER_FORK_IN_CHILD() {
  pthread_mutex_init(&pattern_mutex, NULL);
}

/* The file is opened for each line, so that the library holds no descriptor between communicators
 * and a forked child gets its own %p. */
static int open_file(const char *pattern) {
  char path[PATH_MAX];
  path_expand(pattern, path);
  return open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
}

ecclResult_t log_configure(enum log_level level, const char *file_pattern, struct error *error) {
  if (*file_pattern) {
    int file = open_file(file_pattern);
    if (file < 0)
      return error_system(error, "ECCL_DEBUG_FILE=\"%s\" cannot be written", file_pattern);
    close(file);
  }
  pthread_mutex_lock(&pattern_mutex);
  snprintf(current_pattern, sizeof current_pattern, "%s", file_pattern);
  pthread_mutex_unlock(&pattern_mutex);
  atomic_store(&log_threshold, level);
  atomic_store(&log_is_configured, true);
  return ecclSuccess;
}

void log_write(enum log_level level, const char *format, ...) {
  struct utsname system;
  uname(&system);
  char line[2 * ERROR_TEXT_SIZE];
  size_t used = (size_t)snprintf(line, sizeof line, "%s:%d ECCL %s: ", system.nodename, getpid(),
                                 log_level_names[level]);
  va_list arguments;
  va_start(arguments, format);
  used += (size_t)vsnprintf(line + used, sizeof line - used, format, arguments);
  va_end(arguments);
  used = size_min(used, sizeof line - 1);
  line[used++] = '\n';

  pthread_mutex_lock(&pattern_mutex);
  int file = *current_pattern ? open_file(current_pattern) : -1;
  pthread_mutex_unlock(&pattern_mutex);
  /* A single write keeps the lines of different ranks from mixing. If it fails, there is nowhere to
   * report that. */
  (void)!write(file < 0 ? STDERR_FILENO : file, line, used);
  if (file >= 0)
    close(file);
}
