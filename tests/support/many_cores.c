#include "support/many_cores.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <stdarg.h>
#include <string.h>

static int first_core, core_count;

void make_up_cores(int first, int count) {
  first_core = first;
  core_count = count;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved. */
int sched_getaffinity(pid_t pid, size_t bytes, cpu_set_t *cores) {
  if (!core_count)
    return ((__typeof__(&sched_getaffinity))dlsym(RTLD_NEXT, __func__))(pid, bytes, cores);
  CPU_ZERO_S(bytes, cores);
  for (int core = first_core; core < first_core + core_count; core++)
    CPU_SET_S(core, bytes, cores);
  return 0;
}

/* The made-up cores must not become the real ones. */
int sched_setaffinity(pid_t pid, size_t bytes, const cpu_set_t *cores) {
  if (!core_count)
    return ((__typeof__(&sched_setaffinity))dlsym(RTLD_NEXT, __func__))(pid, bytes, cores);
  return 0;
}

int open(const char *path, int flags, ...) {
  va_list list;
  va_start(list, flags);
  mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(list, mode_t) : 0;
  va_end(list);
  int is_hidden = core_count && strcmp(path, "/proc/self/cgroup") == 0;
  return openat(AT_FDCWD, is_hidden ? "/dev/null" : path, flags, mode);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
