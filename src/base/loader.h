/* Optional libraries, which are loaded when they are first needed. */
#ifndef ECCL_BASE_LOADER_H
#define ECCL_BASE_LOADER_H

#include "base/error.h"

#include <stdbool.h>

struct loader_entry {
  const char *name;
  void *pointer; /* to the variable that takes the function's address */
};

/* For a list of functions: a pointer to each in a struct, and its entry. A header may rename a
 * function to its current version, so the name is expanded before it is quoted. */
#define LOADER_POINTER(function)                                                                   \
  __typeof__(function) *function; // NOLINT(bugprone-macro-parentheses)
#define LOADER_QUOTE(function) #function
#define LOADER_ENTRY(table, function) {LOADER_QUOTE(function), &(table).function},

/* With `is_global`, libraries that are loaded later can find its symbols. */
ecclResult_t loader_load(const char *library, bool is_global, const struct loader_entry *entries,
                         size_t count, struct error *error);

#endif
