#include "device/runtime.h"

#include <stdarg.h>
#include <stdio.h>

ecclDeviceFailure_t runtime_failure(const char *format, ...) {
  static _Thread_local char text[256];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  return text;
}

ecclDeviceFailure_t runtime_load(const char *library, const struct loader_entry *functions,
                                 size_t count) {
  struct error error;
  return loader_load(library, false, functions, count, &error) ? runtime_failure("%s", error.text)
                                                               : NULL;
}
