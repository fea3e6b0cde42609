/* An arena is a set of communicators that have a lock of their own (base/lock.h), and their own
 * part of the process's buffers. As with malloc, all start in the first arena, and a thread that
 * finds its arena locked moves to another. So memory grows with the threads that run side by side,
 * and not with the communicators.
 *
 * Arenas are chosen with the library lock held. Modules index their state by an arena's number. */
#ifndef ECCL_BASE_ARENA_H
#define ECCL_BASE_ARENA_H

#include "base/numbers.h"

#include <stdatomic.h>

#define MAX_ARENAS 256

enum arena_state { ARENA_FREE, ARENA_HELD, ARENA_WIDENING };

struct arena {
  /* For base/lock.c. */
  _Alignas(SHARING_DISTANCE) _Atomic enum arena_state state;
  atomic_bool is_enabled; /* its lock may be taken without the library's mutex */
  bool is_listed;
  struct arena *next;

  /* Written with the library lock. */
  bool is_contended; /* a thread has found it locked */
  int comms;
  int bans; /* while there are any, its threads get the library lock instead */
};

extern struct arena arenas[MAX_ARENAS];

static inline int arena_number(const struct arena *arena) {
  return (int)(arena - arenas);
}

/* Where the calling thread should take a communicator from an arena that is contended. */
struct arena *arena_to_move_to(const struct arena *from);

#endif
