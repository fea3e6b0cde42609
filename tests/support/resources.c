#include "support/resources.h"

#include "base/system.h"
#include "support/check.h"
#include "support/job.h"

#include <dirent.h>
#include <glob.h>

int count_entries(const char *directory) {
  DIR *entries = opendir(directory);
  CHECK(entries);
  int count = 0;
  while (readdir(entries))
    count++;
  closedir(entries);
  return count - 2;
}

size_t status_bytes(const char *field) {
  FILE *status = fopen("/proc/self/status", "re");
  CHECK(status);
  char line[256];
  do
    CHECK(fgets(line, sizeof line, status));
  while (strncmp(line, field, strlen(field)) != 0);
  fclose(status);
  return strtoul(line + strlen(field), NULL, 10) * KIB;
}

/* Consecutive mappings of one file count once. */
static int count_shared_files(void) {
  FILE *maps = fopen("/proc/self/maps", "re");
  CHECK(maps);
  char line[512];
  char last_inode[32] = "";
  int count = 0;
  while (fgets(line, sizeof line, maps)) {
    char permissions[8];
    char inode[32];
    if (sscanf(line, "%*s %7s %*s %*s %31s", permissions, inode) == 2 && permissions[3] == 's') {
      count += strcmp(inode, last_inode) != 0;
      memcpy(last_inode, inode, sizeof inode);
    }
  }
  fclose(maps);
  return count;
}

struct resources resources_in_use(void) {
  return (struct resources){count_entries("/proc/self/fd"), count_entries("/proc/self/task"),
                            count_shared_files()};
}

static bool has_progress_thread(void) {
  glob_t names = {0};
  bool has = false;
  glob("/proc/self/task/*/comm", 0, NULL, &names);
  for (size_t i = 0; i < names.gl_pathc; i++) {
    char name[32];
    has |= strcmp(file_read("", names.gl_pathv[i], name, sizeof name), "eccl-progress\n") == 0;
  }
  globfree(&names);
  return has;
}

struct resources resources_when_idle(void) {
  ecclComm_t comm;
  SUCCEEDS(ecclCommInitAll(&comm, 1));
  leave(comm);
  /* A thread is listed for a moment after it has been joined. */
  EVENTUALLY(!has_progress_thread());
  return resources_in_use();
}

bool resources_return_to(struct resources before) {
  struct resources now = {0};
  for (double deadline = seconds_now() + 5; seconds_now() < deadline; sleep_ms(1)) {
    now = resources_in_use();
    if (now.descriptors == before.descriptors && now.threads <= before.threads &&
        now.shared_files == before.shared_files)
      return true;
  }
  fprintf(stderr, "rank %d holds %+d descriptors, %+d threads and %+d shared mappings\n", my_rank,
          now.descriptors - before.descriptors, now.threads - before.threads,
          now.shared_files - before.shared_files);
  return false;
}
