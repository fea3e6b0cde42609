#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_describe(struct error *error, ecclResult_t result, const char *format, ...) {
  /* Format into a copy, because an argument may be the text of `error` itself. */
  struct error described = {.result = result};
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(described.text, sizeof described.text, format, arguments);
  va_end(arguments);
  *error = described;
}

static const char *hint_for(int number) {
  switch (number) {
  case EMFILE:
    return "; raise the limit on open files (ulimit -n)";
  case ENOMEM:
    return MEMORY_LIMITS_HINT;
  case EAGAIN:
    return "; check the limits on threads and memory (ulimit -u, ulimit -v)";
  case EFBIG:
    return "; raise the limit on file size (ulimit -f)";
  default:
    return "";
  }
}

void error_describe_system(struct error *error, const char *format, ...) {
  int number = errno;
  char action[ERROR_TEXT_SIZE];
  char meaning[128];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(action, sizeof action, format, arguments);
  va_end(arguments);
  error_describe(error, ecclSystemError, "%s: %s%s", action,
                 strerror_r(number, meaning, sizeof meaning), hint_for(number));
}
