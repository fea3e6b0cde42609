/* The library's own threads for the stripes of a long call (schedule/parallel.h). A team serves one
 * caller at a time, and each arena keeps an idle one under its lock. */
#ifndef ECCL_CORE_TEAM_H
#define ECCL_CORE_TEAM_H

#include "base/arena.h"

#include <eccl.h>

/* Calls `work` on up to `most` threads at once, of which this one is number 0, and returns when all
 * have returned. It uses fewer if threads cannot be started. The caller holds the arena's lock or
 * the library's, which is released meanwhile. */
void team_run(const struct arena *arena, ecclWork_t work, void *job, int most);
/* Ends the threads of all idle teams. Needs the library lock. */
void teams_trim(void);

#endif
