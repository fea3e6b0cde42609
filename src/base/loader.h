/* Loads optional libraries (OpenSSL, zstd, libfabric, hwloc, PMIx, device runtimes) with dlopen,
 * for the modules that wrap them. The caller owns the function pointers and serialises the loading.
 */
#ifndef ECCL_BASE_LOADER_H
#define ECCL_BASE_LOADER_H

#include "base/error.h"

#include <stdbool.h>

struct loader_entry {
  const char *name;
  void *pointer; /* to the variable that receives the function's address */
};

/* Apply these to a list of function names: LOADER_POINTER declares a struct member for each, and
 * LOADER_ENTRY makes its loader_entry. A library's header may define a name as a macro for a
 * versioned symbol, so the name is expanded before it is quoted. */
#define LOADER_POINTER(function)                                                                   \
  __typeof__(function) *function; // NOLINT(bugprone-macro-parentheses)
#define LOADER_QUOTE(function) #function
#define LOADER_ENTRY(table, function) {LOADER_QUOTE(function), &(table).function},

/* Resolves all entries, or fails. With `is_global`, libraries that are loaded later can use this
 * library's symbols. */
ecclResult_t loader_load(const char *library, bool is_global, const struct loader_entry *entries,
                         size_t count, struct error *error);

#endif
