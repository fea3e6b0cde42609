#include "stream/group.h"

#include "base/lock.h"
#include "core/order.h"

#include <stdlib.h>

#define FIRST_CAPACITY 16

static _Thread_local struct group thread_group;

/* Until some thread has opened a group, calls skip the look-up of `thread_group`. */
static atomic_bool has_opened_any;

struct group *group_current(void) {
  bool any = atomic_load_explicit(&has_opened_any, memory_order_relaxed);
  return any && thread_group.depth ? &thread_group : NULL;
}

void group_open(void) {
  struct group *group = &thread_group;
  if (group->depth++)
    return;
  if (!atomic_load_explicit(&has_opened_any, memory_order_relaxed))
    atomic_store_explicit(&has_opened_any, true, memory_order_relaxed);
  group->count = 0;
  group->has_p2p = false;
  group->creates = NULL;
  group->error.result = ecclSuccess;
}

bool group_close(struct group *group) {
  return --group->depth == 0;
}

/* ---- The array, which is freed when its thread exits ---- */

static pthread_key_t exit_key;
static bool has_exit_key;

static void free_entries(void *argument) {
  struct group *group = argument;
  free(group->entries);
  group->entries = NULL;
  group->count = group->capacity = 0;
}

static void create_exit_key(void) {
  has_exit_key = pthread_key_create(&exit_key, free_entries) == 0;
}

bool group_grow(struct group *group) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, create_exit_key);
  if (!has_exit_key || pthread_setspecific(exit_key, group))
    return false;
  size_t capacity = size_max(2 * group->capacity, FIRST_CAPACITY);
  struct group_entry *entries = realloc(group->entries, capacity * sizeof *entries);
  if (!entries)
    return false;
  group->entries = entries;
  group->capacity = capacity;
  return true;
}

/* ---- Entries ---- */

void group_entry_consume(struct group_entry *entry, struct operation *operation,
                         struct list *operations) {
  assert(!entry->is_consumed);
  entry->is_consumed = true;
  operation->comm = entry->comm;
  operation->stream = entry->stream;
  operation->timeout_ms = entry->timeout_ms;
  list_append(operations, &operation->link);
}

void group_entries_reject(const struct group_entry *entries, size_t count) {
  ASSERT_ARENA_LOCKED(NULL);
  for (size_t i = 0; i < count; i++) {
    if (entries[i].kind != ENTRY_P2P)
      order_skip(entries[i].comm->context);
    if (entries[i].kind == ENTRY_COLLECTIVE && !entries[i].is_consumed)
      operation_free(entries[i].operation);
  }
}
