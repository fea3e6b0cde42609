#include "base/loader.h"

#include <dlfcn.h>
#include <string.h>

ecclResult_t loader_load(const char *library, bool is_global, const struct loader_entry *entries,
                         size_t count, struct error *error) {
  void *handle = dlopen(library, RTLD_NOW | (is_global ? RTLD_GLOBAL : RTLD_LOCAL));
  if (!handle)
    return error_set(error, ecclSystemError, "%s", dlerror());
  for (size_t i = 0; i < count; i++) {
    void *address = dlsym(handle, entries[i].name);
    if (!address)
      return error_set(error, ecclSystemError, "%s is too old: it lacks %s", library,
                       entries[i].name);
    memcpy(entries[i].pointer, &address, sizeof address);
  }
  return ecclSuccess;
}
