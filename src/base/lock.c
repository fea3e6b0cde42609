#include "base/lock.h"

#include "base/clock.h"

#include <pthread.h>
#include <unistd.h>

unsigned library_generation;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed;
static int sleepers;
static struct list deferred = LIST_INITIALIZER(deferred);
static _Thread_local bool is_held;

static void note_held(bool value) {
#ifndef NDEBUG
  assert(is_held != value);
  is_held = value;
#endif
  (void)value;
}

bool library_lock_is_held(void) {
  return is_held;
}

void library_lock(void) {
  note_held(true);
  pthread_mutex_lock(&mutex);
}

void library_unlock_briefly(void) {
  note_held(false);
  pthread_mutex_unlock(&mutex);
}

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

void library_unlock(void) {
  library_run_deferred();
  library_unlock_briefly();
}

bool library_lock_until(int64_t deadline) {
  while (pthread_mutex_trylock(&mutex) != 0) {
    if (clock_now() >= deadline)
      return false;
    usleep(100);
  }
  note_held(true);
  return true;
}

void library_sleep(int64_t deadline) {
  /* That work releases the lock, so the caller's condition may have changed. */
  if (library_run_deferred())
    return;
  struct timespec until = {deadline / SECOND, deadline % SECOND};
  sleepers++;
  pthread_cond_timedwait(&changed, &mutex, &until);
  sleepers--;
}

void library_wake_sleepers(void) {
  if (sleepers)
    pthread_cond_broadcast(&changed);
}

static void init_condition(void) {
  pthread_condattr_t attributes;
  pthread_condattr_init(&attributes);
  pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
  pthread_cond_init(&changed, &attributes);
  pthread_condattr_destroy(&attributes);
}

static void reset_in_child(void) {
  library_generation++;
  sleepers = 0;
  list_init(&deferred);
  init_condition();
  library_unlock();
}

/* Runs early, so that a program's own constructors can use a statically linked ECCL. */
__attribute__((constructor(LOCK_CONSTRUCTOR_PRIORITY))) static void prepare_lock(void) {
  init_condition();
  pthread_atfork(library_lock, library_unlock_briefly, reset_in_child);
}
