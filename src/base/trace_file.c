#include "base/trace_file.h"

#include "base/clock.h"
#include "base/escape.h"
#include "base/fork.h"
#include "base/list.h"
#include "base/log.h"
#include "base/numbers.h"
#include "base/system.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

/* A multiple of the page size, so that two hosts of a network file system never write to one
 * page. */
#define REGION_BYTES ((off_t)(64 * KIB))
#define EVENT_MAX_BYTES (8 * KIB)
#define FILE_HEADER "[{\"name\":\"trace\",\"ph\":\"M\",\"pid\":0,\"tid\":0,\"ts\":0,\"args\":{}}"
#define FILE_TRAILER "]\n"

/* The wait for the file lock is short, because its holder may have been stopped, and a process
 * cannot detect failures while it waits. */
#define LOCK_TIMEOUT (500 * MILLISECOND)
/* Opening waits longer, since all ranks do it at once. */
#define OPEN_LOCK_TIMEOUT (5 * SECOND)
#define LOCK_RETRY_MICROSECONDS 50

/* Events carry wall-clock time, so that hosts line up. It is taken modulo this period, which is
 * short enough for a viewer's doubles to keep the nanoseconds. */
#define TIME_PERIOD (7889238 * SECOND)

/* The offsets of two byte-range locks. Every process that uses the file holds a read lock on the
 * first. The second is held exclusively while a region is appended. */
enum { LOCK_IN_USE, LOCK_APPEND };

struct trace_file {
  struct list link;
  int descriptor;
  struct stat identity;
  int users;
  bool is_private; /* the path contains the pid, so locks are optional */
  bool has_failed;
  off_t next, end; /* the unused part of this process's region */
  int process, tracks;
  int64_t clock_offset;
};

/* A file stays open while it has no users. Otherwise the process's next communicator would truncate
 * it. */
static struct list files = LIST_INITIALIZER(files);

AFTER_FORK_IN_CHILD() {
  list_init(&files);
}

/* ---- Regions. On failure these functions return false and set errno. ---- */

static bool set_lock(const struct trace_file *file, int byte, short type) {
  struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
  return fcntl(file->descriptor, F_OFD_SETLK, &lock) == 0 || (errno != EAGAIN && file->is_private);
}

static bool lock_for_append(const struct trace_file *file) {
  int64_t deadline = clock_now() + (file->end ? LOCK_TIMEOUT : OPEN_LOCK_TIMEOUT);
  while (!set_lock(file, LOCK_APPEND, F_WRLCK)) {
    if (errno != EAGAIN || clock_now() > deadline)
      return false;
    usleep(LOCK_RETRY_MICROSECONDS);
  }
  return true;
}

static bool write_at(const struct trace_file *file, const char *data, size_t bytes, off_t offset) {
  for (size_t done = 0; done < bytes;) {
    ssize_t written = pwrite(file->descriptor, data + done, bytes - done, offset + (off_t)done);
    if (written < 0 && errno != EINTR)
      return false;
    done += written > 0 ? (size_t)written : 0;
  }
  return true;
}

static bool append_region(struct trace_file *file) {
  static char region[REGION_BYTES + sizeof FILE_TRAILER];
  const size_t bytes = sizeof region - 1;
  struct stat status;
  if (fstat(file->descriptor, &status) != 0)
    return false;
  off_t start = status.st_size - status.st_size % REGION_BYTES;
  size_t header_bytes = start == 0 ? sizeof FILE_HEADER - 1 : 0;
  memset(region, ' ', REGION_BYTES);
  memcpy(region, FILE_HEADER, header_bytes);
  memcpy(region + REGION_BYTES, FILE_TRAILER, sizeof FILE_TRAILER);
  if (!file_may_grow_to((size_t)start + bytes))
    return false;
  if (!write_at(file, region, bytes, start)) {
    int cause = errno;
    if (start > 0 && ftruncate(file->descriptor, start + (off_t)strlen(FILE_TRAILER)) == 0)
      write_at(file, FILE_TRAILER, strlen(FILE_TRAILER), start);
    errno = cause;
    return false;
  }
  file->next = start + (off_t)header_bytes;
  file->end = start + REGION_BYTES;
  return true;
}

static bool attach(struct trace_file *file) {
  bool is_alone = set_lock(file, LOCK_IN_USE, F_WRLCK);
  return (!is_alone || ftruncate(file->descriptor, 0) == 0) &&
         set_lock(file, LOCK_IN_USE, F_RDLCK) && append_region(file);
}

static bool with_append_lock(struct trace_file *file, bool (*action)(struct trace_file *file)) {
  if (!lock_for_append(file))
    return false;
  bool done = action(file);
  int cause = errno;
  set_lock(file, LOCK_APPEND, F_UNLCK);
  errno = cause;
  return done;
}

/* ---- Opening ---- */

static void discard(struct trace_file *file) {
  list_remove(&file->link);
  descriptor_close(&file->descriptor);
  free(file);
}

static struct trace_file *find_open(const struct stat *identity) {
  LIST_FOR_EACH(struct trace_file, file, &files, link) {
    if (file->identity.st_dev == identity->st_dev && file->identity.st_ino == identity->st_ino)
      return file;
    if (!file->users)
      discard(file);
  }
  return NULL;
}

static ecclResult_t open_path(struct trace_file *file, const char *pattern, struct error *error) {
  char path[PATH_MAX];
  path_expand(pattern, path);
  file->descriptor = descriptor_own(open(path, O_RDWR | O_CREAT | O_NONBLOCK | O_CLOEXEC, 0666));
  if (file->descriptor < 0 || fstat(file->descriptor, &file->identity) != 0)
    return error_system(error, "ECCL_TRACE_FILE=\"%.300s\" cannot be written", pattern);
  if (!S_ISREG(file->identity.st_mode))
    return error_set(error, ecclInvalidArgument, "ECCL_TRACE_FILE=\"%.300s\" is not a regular file",
                     pattern);
  return ecclSuccess;
}

static ecclResult_t start_tracing(struct trace_file *file, const char *pattern,
                                  struct error *error) {
  file->is_private = strstr(pattern, "%p") != NULL;
  if (!with_append_lock(file, attach))
    return error_system(error,
                        "ECCL_TRACE_FILE=\"%.300s\" cannot be locked and written; a path that "
                        "contains %%h and %%p needs no lock",
                        pattern);
  struct timespec wall;
  clock_gettime(CLOCK_REALTIME, &wall);
  file->clock_offset = (wall.tv_sec * SECOND + wall.tv_nsec) % TIME_PERIOD - clock_now();
  /* The process gets a random id, since pids repeat across hosts and containers. */
  TRY(random_fill(&file->process, sizeof file->process, error));
  file->process = (file->process & 0x3fffffff) + 1;
  list_append(&files, &file->link);
  return ecclSuccess;
}

ecclResult_t trace_file_open(const char *pattern, struct trace_file **file, struct error *error) {
  struct trace_file *opened = calloc(1, sizeof *opened);
  if (!opened)
    return error_no_memory(error);
  list_init(&opened->link);
  ecclResult_t result = open_path(opened, pattern, error);
  struct trace_file *known = result == ecclSuccess ? find_open(&opened->identity) : NULL;
  if (result == ecclSuccess && !known)
    result = start_tracing(opened, pattern, error);
  if (result != ecclSuccess) {
    discard(opened);
    return result;
  }
  if (known)
    discard(opened);
  *file = known ? known : opened;
  (*file)->users++;
  return ecclSuccess;
}

void trace_file_close(struct trace_file *file) {
  file->users--;
}

/* ---- Events ---- */

PRINTF_LIKE(3)
static struct trace_location write_event(struct trace_file *file, int track, const char *format,
                                         ...) {
  if (file->has_failed)
    return (struct trace_location){0};
  char event[EVENT_MAX_BYTES];
  int bytes = snprintf(event, sizeof event, ",\n{\"pid\":%d,\"tid\":%d,", file->process, track);
  va_list arguments;
  va_start(arguments, format);
  bytes += vsnprintf(event + bytes, sizeof event - (size_t)bytes, format, arguments);
  va_end(arguments);
  if ((size_t)bytes >= sizeof event)
    return (struct trace_location){0};
  event[bytes++] = '}';

  if ((file->next + bytes > file->end && !with_append_lock(file, append_region)) ||
      !write_at(file, event, (size_t)bytes, file->next)) {
    LOG(LOG_WARN, "ECCL_TRACE_FILE cannot be written, so this process's trace ends here: %s",
        errno == EAGAIN ? "another process keeps it locked" : strerror(errno));
    file->has_failed = true;
    return (struct trace_location){0};
  }
  file->next += bytes;
  return (struct trace_location){file->next - bytes, (size_t)bytes};
}

#define NAME_EVENT(what) "\"ts\":0,\"ph\":\"M\",\"name\":\"" what "_name\",\"args\":{\"name\":"

int trace_file_add_track(struct trace_file *file, const char *name, int rank) {
  if (file->tracks == 0) {
    struct utsname system;
    uname(&system);
    char host[ESCAPED_SIZE(sizeof system.nodename)];
    escape_text(host, system.nodename);
    write_event(file, 0, NAME_EVENT("process") "\"rank %d (pid %d on %s)\"}", rank, getpid(), host);
  }
  write_event(file, ++file->tracks, NAME_EVENT("thread") "\"%s\"}", name);
  return file->tracks;
}

struct trace_location trace_file_add_event(struct trace_file *file, int track, int64_t time,
                                           const char *fields) {
  return write_event(file, track, "\"ts\":" TRACE_TIME_FORMAT ",%s",
                     TRACE_TIME(time + file->clock_offset), fields);
}

void trace_file_erase(struct trace_file *file, struct trace_location location) {
  char blanks[EVENT_MAX_BYTES];
  write_at(file, memset(blanks, ' ', location.bytes), location.bytes, location.offset);
}
