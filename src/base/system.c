#include "base/system.h"

#include "base/fork.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

/* Linux's default ceiling on open files. The bitmap's unused pages take no memory. */
#define DESCRIPTOR_LIMIT (1 << 20)

static _Atomic uint64_t owned[DESCRIPTOR_LIMIT / 64];
static atomic_int owned_end;

static uint64_t bit_of(int descriptor) {
  return UINT64_C(1) << (descriptor % 64);
}

int descriptor_own(int descriptor) {
  if (descriptor < 0 || descriptor >= DESCRIPTOR_LIMIT)
    return descriptor;
  int end = atomic_load(&owned_end);
  while (end <= descriptor && !atomic_compare_exchange_weak(&owned_end, &end, descriptor + 1)) {
  }
  atomic_fetch_or(&owned[descriptor / 64], bit_of(descriptor));
  return descriptor;
}

void descriptor_close(int *descriptor) {
  if (*descriptor < 0)
    return;
  int saved_errno = errno;
  if (*descriptor < DESCRIPTOR_LIMIT)
    atomic_fetch_and(&owned[*descriptor / 64], ~bit_of(*descriptor));
  close(*descriptor);
  *descriptor = -1;
  errno = saved_errno;
}

AFTER_FORK_IN_CHILD() {
  for (int i = 0; i < atomic_load(&owned_end); i++) {
    int descriptor = i;
    if (atomic_load(&owned[i / 64]) & bit_of(i))
      descriptor_close(&descriptor);
  }
}

ecclResult_t thread_start(pthread_t *thread, const char *name, void *(*body)(void *),
                          void *argument, struct error *error) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  int failure = pthread_create(thread, NULL, body, argument);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (failure) {
    errno = failure;
    return error_system(error, "cannot start a thread");
  }
  pthread_setname_np(*thread, name);
  return ecclSuccess;
}

bool file_may_grow_to(size_t bytes) {
  struct rlimit limit;
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || bytes <= limit.rlim_cur)
    return true;
  errno = EFBIG;
  return false;
}

void pages_advise(char *start, size_t bytes, int advice) {
  size_t page = (size_t)getpagesize();
  size_t skipped = -(uintptr_t)start % page;
  if (bytes > skipped)
    madvise(start + skipped, (bytes - skipped) / page * page, advice);
}

const char *file_read(const char *folder, const char *name, char *text, size_t capacity) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  int file = open(path, O_RDONLY | O_CLOEXEC);
  ssize_t length = file < 0 ? 0 : read(file, text, capacity - 1);
  text[length > 0 ? length : 0] = '\0';
  if (file >= 0)
    close(file);
  return text;
}

bool process_go_to_parent(char folder[PROCESS_FOLDER_SIZE]) {
  char text[1024];
  const char *line = strstr(file_read(folder, "status", text, sizeof text), "\nPPid:");
  long parent = line ? strtol(line + strlen("\nPPid:"), NULL, 10) : 0;
  snprintf(folder, PROCESS_FOLDER_SIZE, "/proc/%ld", parent);
  return parent > 0;
}

void path_expand(const char *pattern, char path[PATH_MAX]) {
  struct utsname system;
  uname(&system);
  size_t used = 0;
  *path = '\0';
  for (const char *next = pattern; *next && used < PATH_MAX; next++) {
    char *end = path + used;
    size_t capacity = PATH_MAX - used;
    bool expands = next[0] == '%' && (next[1] == 'h' || next[1] == 'p');
    if (!expands)
      used += (size_t)snprintf(end, capacity, "%c", *next);
    else if (*++next == 'h')
      used += (size_t)snprintf(end, capacity, "%s", system.nodename);
    else
      used += (size_t)snprintf(end, capacity, "%d", getpid());
  }
}

ecclResult_t random_fill(void *data, size_t bytes, struct error *error) {
  while (getrandom(data, bytes, 0) != (ssize_t)bytes)
    if (errno != EINTR)
      return error_system(error, "cannot get random numbers");
  return ecclSuccess;
}

bool any_file_matches(const char *pattern) {
  glob_t files;
  bool is_found = glob(pattern, GLOB_BRACE, NULL, &files) == 0;
  globfree(&files);
  return is_found;
}

bool secret_equal(const struct secret *a, const struct secret *b) {
  volatile unsigned difference = 0;
  for (size_t i = 0; i < sizeof a->bytes; i++)
    difference |= a->bytes[i] ^ b->bytes[i];
  return difference == 0;
}
