#include "schedule/staging_batch.h"

#include <stdlib.h>
#include <string.h>

/* Steps mostly reuse what the last few touched. Missing a reuse costs room, or a needless fetch. */
#define LOOK_BACK 4

static uintptr_t start_of(const ecclDeviceCopy_t *copy) {
  return (uintptr_t)copy->device;
}

static uintptr_t end_of(const ecclDeviceCopy_t *copy) {
  return start_of(copy) + copy->bytes;
}

/* ---- Filling ---- */

/* No bytes for a span that is not on the device. */
static ecclDeviceCopy_t access_of(const struct plan *plan, struct span span) {
  size_t bytes = plan_is_scratch(plan, span) ? 0 : span_bytes(plan->call, span);
  return (ecclDeviceCopy_t){NULL, disguise(span.data), bytes};
}

static ecclDeviceCopy_t read_by(const struct plan *plan, const struct step *step) {
  return step->kind == STEP_RECEIVE ? (ecclDeviceCopy_t){0} : access_of(plan, step->from);
}

static ecclDeviceCopy_t written_by(const struct plan *plan, const struct step *step) {
  return step_sends(step) ? (ecclDeviceCopy_t){0} : access_of(plan, step->to);
}

static bool covers(const ecclDeviceCopy_t *whole, const ecclDeviceCopy_t *part) {
  return start_of(whole) <= start_of(part) && end_of(part) <= end_of(whole);
}

static bool is_recent(const struct copies *copies, const ecclDeviceCopy_t *access) {
  for (size_t back = 1; back <= size_min(copies->count, LOOK_BACK); back++)
    if (covers(&copies->list[copies->count - back], access))
      return true;
  return false;
}

static bool has_place(const struct window *window, const ecclDeviceCopy_t *access) {
  return !access->bytes || is_recent(&window->stores, access) ||
         is_recent(&window->fetches, access);
}

static size_t room_for(ecclDeviceCopy_t access) {
  return round_up(access.bytes, CACHE_LINE);
}

void window_open(struct window *window, size_t room) {
  window->room = room;
  window->step_count = 0;
  window->fetches.count = window->stores.count = 0;
}

bool window_has_room(const struct window *window, const struct plan *plan) {
  size_t bytes = 0;
  for (const struct step *step = plan->steps; step < plan->steps + plan->count; step++)
    bytes += room_for(read_by(plan, step)) + room_for(written_by(plan, step));
  return bytes <= window->room && window->step_count + plan->count <= WINDOW_STEPS;
}

bool window_add(struct window *window, const struct plan *plan, const struct step *step) {
  if (step->kind == STEP_COPY && step->from.data == step->to.data)
    return true;
  ecclDeviceCopy_t read = read_by(plan, step);
  ecclDeviceCopy_t written = written_by(plan, step);
  bool fetches = !has_place(window, &read);
  size_t bytes = fetches ? room_for(read) : 0;
  if (!has_place(window, &written) && !covers(&read, &written))
    bytes += room_for(written);
  if (bytes > window->room || window->step_count == WINDOW_STEPS)
    return false;
  window->room -= bytes;
  window->steps[window->step_count++] = *step;
  if (fetches)
    window->fetches.list[window->fetches.count++] = read;
  if (written.bytes)
    window->stores.list[window->stores.count++] = written;
  return true;
}

/* ---- Sealing ---- */

static int compare_starts(const void *a, const void *b) {
  return (start_of(a) > start_of(b)) - (start_of(a) < start_of(b));
}

static void join(struct copies *copies) {
  qsort(copies->list, copies->count, sizeof *copies->list, compare_starts);
  size_t count = 0;
  for (const ecclDeviceCopy_t *next = copies->list; next < copies->list + copies->count; next++) {
    ecclDeviceCopy_t *last = count ? &copies->list[count - 1] : NULL;
    if (last && start_of(next) <= end_of(last))
      last->bytes = size_max(last->bytes, end_of(next) - start_of(last));
    else
      copies->list[count++] = *next;
  }
  copies->count = count;
}

static char *place_of(const struct copies *places, const ecclDeviceCopy_t *access) {
  size_t low = 0;
  for (size_t high = places->count; high - low > 1;) {
    size_t middle = (low + high) / 2;
    *(start_of(&places->list[middle]) <= start_of(access) ? &low : &high) = middle;
  }
  return (char *)places->list[low].host + (start_of(access) - start_of(&places->list[low]));
}

static void place_copies(struct copies *copies, const struct copies *places) {
  join(copies);
  for (size_t i = 0; i < copies->count; i++)
    copies->list[i].host = place_of(places, &copies->list[i]);
}

static void place_step(struct step *step, const struct plan *plan, const struct copies *places,
                       char *memory) {
  /* An answer must not be written straight to the device. */
  if (step->kind == STEP_SEND_FOR_REPLY) {
    step->kind = STEP_SEND;
    step->to = step->from;
  }
  struct span *spans[] = {&step->from, &step->to};
  for (size_t i = 0; i < ARRAY_LENGTH(spans); i++) {
    ecclDeviceCopy_t access = access_of(plan, *spans[i]);
    if (!plan_is_scratch(plan, *spans[i]))
      spans[i]->data = access.bytes ? place_of(places, &access) : memory;
  }
}

void window_seal(struct window *window, const struct plan *plan, char *memory) {
  struct copies *places = &window->places;
  places->count = window->fetches.count + window->stores.count;
  memcpy(places->list, window->fetches.list, window->fetches.count * sizeof *places->list);
  memcpy(places->list + window->fetches.count, window->stores.list,
         window->stores.count * sizeof *places->list);
  join(places);
  size_t used = 0;
  for (size_t i = 0; i < places->count; i++) {
    places->list[i].host = memory + used;
    used += room_for(places->list[i]);
  }
  place_copies(&window->fetches, places);
  place_copies(&window->stores, places);
  for (int i = 0; i < window->step_count; i++)
    place_step(&window->steps[i], plan, places, memory);
}

bool window_depends_on(const struct window *later, const struct window *earlier) {
  const ecclDeviceCopy_t *place = later->places.list;
  const ecclDeviceCopy_t *store = earlier->stores.list;
  while (place < later->places.list + later->places.count &&
         store < earlier->stores.list + earlier->stores.count) {
    if (end_of(place) <= start_of(store))
      place++;
    else if (end_of(store) <= start_of(place))
      store++;
    else
      return true;
  }
  return false;
}
