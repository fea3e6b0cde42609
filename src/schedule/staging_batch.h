/* A window is a run of a call's steps, with every device byte that they touch given a place in
 * staging memory. Neighbouring chunks join, so the device sees a few long copies. */
#ifndef ECCL_SCHEDULE_STAGING_BATCH_H
#define ECCL_SCHEDULE_STAGING_BATCH_H

#include "schedule/plan.h"

#include <eccl_device.h>

#define WINDOW_STEPS 256

struct copies {
  size_t count;
  ecclDeviceCopy_t list[2 * WINDOW_STEPS];
};

struct window {
  size_t room; /* bytes */
  int step_count;
  struct step steps[WINDOW_STEPS];
  /* Each is ascending and disjoint once the window is sealed. */
  struct copies fetches, stores, places;
  uint64_t ticket; /* for its user */
};

/* A device's addresses may coincide with the host's. Plans are therefore made for a disguise that
 * no host address has, and which this puts on and takes off. */
static inline char *disguise(const void *address) {
  return (char *)((uintptr_t)address ^ (uintptr_t)1 << 62); // NOLINT(performance-no-int-to-ptr)
}

void window_open(struct window *window, size_t room);
/* Whether all the plan's steps are sure to fit. */
bool window_has_room(const struct window *window, const struct plan *plan);
/* False if the step, which is one of the plan's, does not fit. */
bool window_add(struct window *window, const struct plan *plan, const struct step *step);
/* Points the steps and the copies at `memory`. */
void window_seal(struct window *window, const struct plan *plan, char *memory);

/* Whether the later window touches what the earlier one stores. */
bool window_depends_on(const struct window *later, const struct window *earlier);

#endif
