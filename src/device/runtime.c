#include "device/runtime.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

ecclDeviceFailure_t runtime_failure(const char *format, ...) {
  static _Thread_local char text[256];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  return text;
}

ecclDeviceFailure_t runtime_load(const char *library, const struct runtime_function *functions,
                                 size_t count) {
  void *handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  if (!handle)
    return runtime_failure("%s", dlerror());
  for (size_t i = 0; i < count; i++) {
    void *address = dlsym(handle, functions[i].name);
    if (!address)
      return runtime_failure("%s is too old: it lacks %s", library, functions[i].name);
    memcpy(functions[i].pointer, &address, sizeof address);
  }
  return NULL;
}
