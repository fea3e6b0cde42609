#include "base/arena.h"

struct arena arenas[MAX_ARENAS];

/* A thread returns to the arena that it chose before, so that its communicators stay together. */
struct arena *arena_to_move_to(const struct arena *from) {
  static _Thread_local struct arena *home;
  if (home && home != from)
    return home;
  home = arenas;
  for (struct arena *arena = arenas; arena < arenas + MAX_ARENAS; arena++)
    if (arena->comms < home->comms)
      home = arena;
  return home;
}
