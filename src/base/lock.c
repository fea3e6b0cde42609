/* The library lock is a mutex whose holder has also disabled the arenas' locks. The next thread to
 * need an arena enables it again under the mutex. So only the arenas that have been used since the
 * library lock was last held add to its cost. */
#include "base/lock.h"

#include "base/wait.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

/* A thread of higher priority than an arena's holder must sleep to let that one run. */
#define YIELDS_BEFORE_SLEEPING 100

unsigned library_generation;

/* What the holder of the mutex has. While it is not SCOPE_ARENA, no arena's holder is running, so
 * any thread with a lock can tell from this which one it has. */
static _Alignas(SHARING_DISTANCE) enum scope { SCOPE_ARENA, SCOPE_WIDENED, SCOPE_WHOLE } scope;

static _Alignas(SHARING_DISTANCE) pthread_mutex_t mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
static struct arena *listed; /* the arenas that are enabled or may be held; guarded by the mutex */
static struct list sleepers = LIST_INITIALIZER(sleepers);
static struct list deferred = LIST_INITIALIZER(deferred);

static _Thread_local struct arena *own_arena; /* meaningless under the library lock */
static _Thread_local bool is_held;

static void note_held(bool value) {
#ifndef NDEBUG
  assert(is_held != value);
  is_held = value;
#endif
  (void)value;
}

bool library_lock_is_held(void) {
  return is_held && scope != SCOPE_ARENA;
}

bool arena_lock_is_held(const struct arena *arena) {
  return is_held && (scope != SCOPE_ARENA || !arena || arena == own_arena);
}

bool library_lock_is_whole(void) {
  ASSERT_ARENA_LOCKED(NULL);
  return scope == SCOPE_WHOLE;
}

/* ---- Keeping out the arenas' threads ---- */

/* Returns the arena's next state, or `state` if the deadline came first. */
static enum arena_state await_change(const struct arena *arena, enum arena_state state,
                                     int64_t deadline) {
  struct backoff backoff = {0};
  for (enum arena_state now;;) {
    if ((now = atomic_load(&arena->state)) != state)
      return now;
    if (backoff_spin(&backoff))
      continue;
    if (clock_now() >= deadline)
      return state;
    if (backoff.yields++ < YIELDS_BEFORE_SLEEPING)
      sched_yield();
    else
      usleep(50);
  }
}

/* With the mutex: waits until no arena's holder is running. The arenas that stay listed are those
 * that are widening, or still held at the deadline.
 *
 * This clears the flag and then reads the state, and arena_lock sets the state and then reads the
 * flag. All four are sequentially consistent, so at least one side sees the other. */
static void disable_arenas(int64_t deadline) {
  for (struct arena *arena = listed; arena; arena = arena->next)
    atomic_store(&arena->is_enabled, false);
  for (struct arena **link = &listed, *arena; (arena = *link);) {
    arena->is_listed = await_change(arena, ARENA_HELD, deadline) != ARENA_FREE;
    if (arena->is_listed)
      link = &arena->next;
    else
      *link = arena->next;
  }
}

/* With the mutex. A thread that is widening must have it first, to finish its turn. */
__attribute__((noinline)) static bool exclude_arenas(int64_t deadline) {
  for (disable_arenas(deadline); listed; disable_arenas(deadline)) {
    if (deadline != NEVER && clock_now() >= deadline)
      return false;
    const struct arena *widening = listed;
    pthread_mutex_unlock(&mutex);
    await_change(widening, ARENA_WIDENING, deadline);
    pthread_mutex_lock(&mutex);
  }
  return true;
}

static void become_whole(void) {
  if (listed)
    exclude_arenas(NEVER);
  scope = SCOPE_WHOLE;
}

/* ---- Taking and releasing ---- */

void library_lock(void) {
  note_held(true);
  pthread_mutex_lock(&mutex);
  become_whole();
}

bool library_lock_until(int64_t deadline) {
  while (pthread_mutex_trylock(&mutex) != 0) {
    if (clock_now() >= deadline)
      return false;
    usleep(100);
  }
  if (!exclude_arenas(deadline)) {
    pthread_mutex_unlock(&mutex);
    return false;
  }
  note_held(true);
  scope = SCOPE_WHOLE;
  return true;
}

static bool try_to_hold(struct arena *arena) {
  enum arena_state expected = ARENA_FREE;
  return atomic_compare_exchange_strong(&arena->state, &expected, ARENA_HELD);
}

static void set_free(struct arena *arena) {
  atomic_store_explicit(&arena->state, ARENA_FREE, memory_order_release);
}

/* With the mutex, which the caller must release if this succeeds. */
static bool enable_and_hold(struct arena *arena) {
  if (arena->bans || !try_to_hold(arena))
    return false;
  own_arena = arena;
  if (!arena->is_listed) {
    arena->is_listed = true;
    arena->next = listed;
    listed = arena;
  }
  atomic_store_explicit(&arena->is_enabled, true, memory_order_release);
  return true;
}

__attribute__((noinline)) static void lock_through_mutex(struct arena *arena, bool was_held) {
  pthread_mutex_lock(&mutex);
  if (!was_held && enable_and_hold(arena)) {
    pthread_mutex_unlock(&mutex);
    return;
  }
  become_whole();
  arena->is_contended |= !arena->bans;
}

void arena_lock(struct arena *arena) {
  note_held(true);
  bool holds = try_to_hold(arena);
  if (holds && atomic_load(&arena->is_enabled)) {
    own_arena = arena;
    return;
  }
  if (holds)
    set_free(arena);
  lock_through_mutex(arena, !holds);
}

void library_unlock_briefly(void) {
  ASSERT_LOCKED();
  note_held(false);
  if (scope == SCOPE_WIDENED)
    set_free(own_arena);
  scope = SCOPE_ARENA;
  pthread_mutex_unlock(&mutex);
}

void library_unlock(void) {
  if (scope == SCOPE_ARENA) {
    note_held(false);
    set_free(own_arena);
    return;
  }
  library_run_deferred();
  library_unlock_briefly();
}

void arena_unlock(struct arena *arena) {
  if (scope != SCOPE_ARENA) {
    library_unlock();
    return;
  }
  assert(arena == own_arena);
  note_held(false);
  set_free(arena);
}

struct arena *library_suspend(void) {
  struct arena *arena = scope == SCOPE_WHOLE ? NULL : own_arena;
  library_unlock();
  return arena;
}

void library_resume(struct arena *suspended) {
  if (suspended)
    arena_lock(suspended);
  else
    library_lock();
}

/* ---- Changing the lock ---- */

void library_make_whole(void) {
  if (library_lock_is_whole())
    return;
  library_unlock();
  library_lock();
}

void library_widen(void) {
  ASSERT_ARENA_LOCKED(NULL);
  if (scope != SCOPE_ARENA)
    return;
  atomic_store(&own_arena->state, ARENA_WIDENING);
  pthread_mutex_lock(&mutex);
  disable_arenas(NEVER);
  scope = SCOPE_WIDENED;
}

void library_narrow(struct arena *arena) {
  if (!library_lock_is_whole() || !list_empty(&deferred) || !enable_and_hold(arena))
    return;
  scope = SCOPE_ARENA;
  pthread_mutex_unlock(&mutex);
}

/* ---- Deferred work ---- */

void library_defer(struct work_item *work) {
  ASSERT_LOCKED();
  list_append(&deferred, &work->link);
}

bool library_run_deferred(void) {
  if (__builtin_expect(list_empty(&deferred), true))
    return false;
  work_items_run(&deferred);
  return true;
}

/* ---- Sleeping ---- */

struct sleeper {
  struct list link;
  pthread_cond_t woken;
  bool (*is_due)(const void *argument); /* NULL means always */
  const void *argument;
};

void library_sleep_until(bool (*is_due)(const void *argument), const void *argument,
                         int64_t deadline) {
  assert(library_lock_is_whole());
  /* That work releases the lock, so the caller's condition may have changed. */
  if (library_run_deferred())
    return;
  struct sleeper sleeper = {.is_due = is_due, .argument = argument};
  pthread_condattr_t attributes;
  pthread_condattr_init(&attributes);
  pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
  pthread_cond_init(&sleeper.woken, &attributes);
  pthread_condattr_destroy(&attributes);
  list_append(&sleepers, &sleeper.link);
  scope = SCOPE_ARENA;
  pthread_cond_timedwait(&sleeper.woken, &mutex,
                         &(struct timespec){deadline / SECOND, deadline % SECOND});
  list_remove(&sleeper.link);
  pthread_cond_destroy(&sleeper.woken);
  become_whole();
}

void library_sleep(int64_t deadline) {
  library_sleep_until(NULL, NULL, deadline);
}

void library_wake_sleepers(void) {
  if (scope == SCOPE_ARENA)
    return;
  LIST_FOR_EACH(struct sleeper, sleeper, &sleepers, link) {
    if (!sleeper->is_due || sleeper->is_due(sleeper->argument)) {
      list_remove(&sleeper->link);
      pthread_cond_signal(&sleeper->woken);
    }
  }
}

/* ---- Forking ---- */

static void reset_in_child(void) {
  library_generation++;
  memset(arenas, 0, sizeof arenas);
  list_init(&sleepers);
  list_init(&deferred);
  library_unlock();
}

/* Runs early, so that a program's own constructors can use a statically linked ECCL. */
__attribute__((constructor(LOCK_CONSTRUCTOR_PRIORITY))) static void prepare_lock(void) {
  pthread_atfork(library_lock, library_unlock_briefly, reset_in_child);
}
