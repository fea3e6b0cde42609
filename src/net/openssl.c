#include "net/openssl.h"

#include "base/clock.h"
#include "base/fork.h"
#include "base/loader.h"
#include "base/numbers.h"

#include <dlfcn.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

struct openssl openssl;

static struct error load_error;
static void (*_Atomic before_cleanup)(int status);
static int exit_status;
static atomic_int users;
static atomic_bool is_cleaned_up;

AFTER_FORK_IN_CHILD() {
  users = 0;
}

bool openssl_enter(void) {
  users++;
  if (!is_cleaned_up)
    return true;
  users--;
  return false;
}

void openssl_leave(void) {
  users--;
}

void openssl_on_cleanup(void (*last_use)(int status)) {
  before_cleanup = last_use;
}

static void note_exit_status(int status, void *unused) {
  (void)unused;
  exit_status = status;
}

static void stop_using(void) {
  void (*last_use)(int status) = before_cleanup;
  if (last_use)
    last_use(exit_status);
  is_cleaned_up = true;
  for (int64_t deadline = clock_now() + SECOND; users && clock_now() < deadline;)
    sched_yield();
}

/* OpenSSL 4 has no clean-up at exit, and no such function. Exit handlers run in reverse order, so
 * the status is known by the time of the clean-up. */
static void watch_cleanup(const char *library) {
  int (*at_cleanup)(void (*handler)(void)) = NULL;
  struct loader_entry entry = {"OPENSSL_atexit", &at_cleanup};
  if (!loader_load(library, false, &entry, 1, &(struct error){0}) &&
      on_exit(note_exit_status, NULL) == 0)
    at_cleanup(stop_using);
}

static void load(void) {
#define ENTRY(result, name, parameters) LOADER_ENTRY(openssl, name)
  static const struct loader_entry entries[] = {OPENSSL_FUNCTIONS(ENTRY)};
  static const char *const libraries[] = {"libssl.so.3", "libssl.so.4", "libssl.so.1.1"};
  struct error causes[ARRAY_LENGTH(libraries)];
  for (size_t i = 0; i < ARRAY_LENGTH(libraries); i++) {
    if (loader_load(libraries[i], false, entries, ARRAY_LENGTH(entries), &causes[i]))
      continue;
    if (openssl.OPENSSL_init_ssl(ECCL_OPENSSL_INIT_NO_ATEXIT, NULL))
      watch_cleanup(libraries[i]);
    else
      error_describe(&load_error, ecclSystemError, "OpenSSL (%s) cannot initialise", libraries[i]);
    return;
  }
  error_describe(&load_error, ecclSystemError,
                 "OpenSSL 1.1.1 or later is needed between hosts, and cannot be loaded (%.300s)",
                 causes[0].text);
}

ecclResult_t openssl_load(struct error *error) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load);
  if (load_error.result)
    *error = load_error;
  return load_error.result;
}
