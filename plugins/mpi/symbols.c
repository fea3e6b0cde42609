#include "symbols.h"

#include "bridge.h"

#include <ctype.h>
#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

/* The library that defines this symbol is an MPI. PMPI_Init would not do, since tools define it
 * too. */
#define MPI_LIBRARY_SYMBOL "PMPI_Get_version"

/* Returns the library that contains `address`. Returns NULL for a NULL address, and for the PLT
 * stub through which a program refers to a library's function. */
static const struct link_map *library_of(const void *address) {
  Dl_info info;
  const ElfW(Sym) *symbol = NULL;
  const struct link_map *library = NULL;
  if (dladdr1(address, &info, (void **)&symbol, RTLD_DL_SYMENT) &&
      !(symbol && symbol->st_shndx == SHN_UNDEF))
    dladdr1(address, &info, (void **)&library, RTLD_DL_LINKMAP);
  return library;
}

static const struct link_map *own_library(void) {
  return library_of((void *)own_library);
}

static const char *name_of(const struct link_map *library) {
  return *library->l_name ? library->l_name : "the program";
}

/* Searches the library and its dependencies. */
static void *find_from(const struct link_map *library, const char *name) {
  void *handle = library ? dlopen(library->l_name, RTLD_LAZY | RTLD_NOLOAD) : NULL;
  if (!handle)
    return NULL;
  void *address = dlsym(handle, name);
  dlclose(handle);
  return address;
}

/* ---- MPI ---- */

static void exit_if_other_mpi(const void *mpi) {
  const struct link_map *expected = library_of(find_from(own_library(), MPI_LIBRARY_SYMBOL));
  const struct link_map *found = library_of(mpi);
  if (!expected || !found || expected == found)
    return;
  bridge_log(ecclLogError,
             "the MPI bridge was built for %s, but the program uses %s; build the bridge with the "
             "program's MPI",
             name_of(expected), name_of(found));
  exit(EXIT_FAILURE);
}

/* The default search misses an MPI that a module such as mpi4py has loaded, so search from the
 * caller too. Another MPI that is loaded but never initialized does no harm. */
void symbols_reject_other_mpi(const void *caller) {
  exit_if_other_mpi(dlsym(RTLD_DEFAULT, MPI_LIBRARY_SYMBOL));
  exit_if_other_mpi(find_from(library_of(caller), MPI_LIBRARY_SYMBOL));
}

/* RTLD_NEXT misses MPI's Fortran library if a module, such as Python's, has loaded it. */
void *symbols_next(const char *name, void *_Atomic *cache) {
  void *next = *cache;
  if (next)
    return next;
  next = dlsym(RTLD_NEXT, name);
  for (const struct link_map *later = own_library()->l_next; !next && later; later = later->l_next)
    next = find_from(later, name);
  *cache = next;
  return next;
}

/* ---- Tools ---- */

/* The bridge must intercept these functions on all ranks or on none, with each suffix below. */
static const char *const functions[] = {"Bcast",
                                        "Gather",
                                        "Gatherv",
                                        "Scatter",
                                        "Scatterv",
                                        "Allgather",
                                        "Allgatherv",
                                        "Alltoall",
                                        "Alltoallv",
                                        "Allreduce",
                                        "Reduce",
                                        "Barrier",
                                        "Reduce_scatter",
                                        "Reduce_scatter_block",
                                        "Comm_free",
                                        "Comm_disconnect",
                                        "Comm_set_errhandler",
                                        "Init",
                                        "Init_thread"};
static const char *const suffixes[] = {"", "_c", "_", "_f08_"};

enum { FIRST_FORTRAN_SUFFIX = 2, SYMBOLS = LENGTH(functions) * LENGTH(suffixes) };

struct symbol {
  char profiling_name[40]; /* such as PMPI_Bcast; the MPI name starts at index 1 */
};

/* Writes the name of symbol `index`. Returns false if the bridge does not define that symbol. */
static bool format_symbol(size_t index, struct symbol *symbol) {
  size_t suffix = index % LENGTH(suffixes);
  snprintf(symbol->profiling_name, sizeof symbol->profiling_name, "PMPI_%s%s",
           functions[index / LENGTH(suffixes)], suffixes[suffix]);
  for (char *letter = symbol->profiling_name; suffix >= FIRST_FORTRAN_SUFFIX && *letter; letter++)
    *letter = (char)tolower(*letter);
  return library_of(find_from(own_library(), symbol->profiling_name + 1)) == own_library();
}

/* Returns the library before the bridge that also defines the symbol, or NULL. */
static const struct link_map *find_shadowing(size_t index, struct symbol *symbol) {
  if (!format_symbol(index, symbol))
    return NULL;
  const struct link_map *first = library_of(dlsym(RTLD_DEFAULT, symbol->profiling_name + 1));
  return first == own_library() ? NULL : first;
}

uint64_t symbols_hash_shadowed(void) {
  struct symbol symbol;
  uint64_t hash = 0;
  for (size_t i = 0; i < SYMBOLS; i++)
    hash = hash * 3 + (find_shadowing(i, &symbol) != NULL);
  return hash;
}

/* Runs at load time, because the bridge may never run again if an earlier tool defines MPI_Init. */
__attribute__((constructor)) static void warn_of_earlier_tool(void) {
  struct symbol symbol;
  for (size_t i = SYMBOLS; i-- > 0;) {
    const struct link_map *tool = find_shadowing(i, &symbol);
    if (tool) {
      bridge_log(
          ecclLogWarn,
          "%s defines %s and comes before the MPI bridge, so the calls that it passes to PMPI "
          "bypass ECCL, and all calls do if it passes MPI_Init; put the bridge first in "
          "LD_PRELOAD, before any profiling tool",
          name_of(tool), symbol.profiling_name + 1);
      return;
    }
  }
}

void symbols_warn_of_later_tool(void) {
  struct symbol symbol;
  for (size_t i = 0; i < SYMBOLS; i++) {
    if (!format_symbol(i, &symbol))
      continue;
    const struct link_map *next = library_of(dlsym(RTLD_NEXT, symbol.profiling_name + 1));
    const struct link_map *mpi = library_of(dlsym(RTLD_NEXT, symbol.profiling_name));
    if (next && mpi && next != mpi) {
      bridge_log(ecclLogWarn,
                 "%s comes after the MPI bridge in LD_PRELOAD or link order, so it sees every MPI "
                 "call except the collectives that ECCL serves",
                 name_of(next));
      return;
    }
  }
}
