/* Registrations: FI_MR_LOCAL, FI_MR_ALLOCATED, FI_MR_PROV_KEY and FI_MR_ENDPOINT. */
#include "strict.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define SLOT_BYTES (128 * 1024 + 128)

static struct list registrations = LIST_INITIALIZER(registrations);
static struct fi_ops_mr memory_calls, *real_memory_calls;

static struct registration *find(const void *object) {
  LIST_FOR_EACH(struct registration, registration, &registrations, link) {
    if (registration == object)
      return registration;
  }
  strict_abort("a descriptor must be that of an open registration");
}

struct registration *memory_check(void *descriptor, const struct fid_ep *endpoint,
                                  const void *buffer, size_t bytes, uint64_t access) {
  struct registration *registration = find(descriptor);
  RULE(registration->is_enabled && registration->endpoint == endpoint,
       "memory must be bound to the endpoint that uses it, and enabled");
  RULE(registration->start <= (uintptr_t)buffer && (uintptr_t)buffer + bytes <= registration->end,
       "a buffer must lie within its registration");
  RULE(registration->access & access, "memory must be registered for the way it is used");
  return registration;
}

bool memory_is_bound_to(const struct fid_ep *endpoint) {
  LIST_FOR_EACH(struct registration, registration, &registrations, link) {
    if (registration->endpoint == endpoint)
      return true;
  }
  return false;
}

static size_t pages_of(uintptr_t start, uintptr_t end) {
  size_t page = (size_t)getpagesize();
  return ((end + page - 1) / page - start / page) * page;
}

static int close_registration(struct fid *fid) {
  SERIALISED;
  struct registration *registration = find(fid);
  transfers_lose(registration);
  int status = fi_close(&registration->real->fid);
  list_remove(&registration->link);
  strict_controls.pinned_bytes -= pages_of(registration->start, registration->end);
  free(registration);
  strict_controls.open_registrations--;
  return status;
}

static int bind_registration(struct fid *fid, struct fid *endpoint, uint64_t flags) {
  SERIALISED;
  struct registration *registration = find(fid);
  RULE(!registration->endpoint && endpoint->fclass == FI_CLASS_EP && !flags,
       "memory is bound once, to an endpoint");
  registration->endpoint = CONTAINER_OF(endpoint, struct fid_ep, fid);
  return 0;
}

/* As on cxi, there is no key before this. */
static int enable_registration(struct fid *fid, int command, void *argument) {
  SERIALISED;
  (void)argument;
  struct registration *registration = find(fid);
  RULE(command == FI_ENABLE && registration->endpoint, "memory is bound before it is enabled");
  registration->is_enabled = true;
  registration->mr.key = fi_mr_key(registration->real);
  return 0;
}

static struct fi_ops registration_calls = {.size = sizeof registration_calls,
                                           .close = close_registration,
                                           .bind = bind_registration,
                                           .control = enable_registration};

static bool is_mapped(const char *buffer, size_t bytes) {
  size_t offset = (uintptr_t)buffer % (size_t)getpagesize();
  return msync((char *)buffer - offset, offset + bytes, MS_ASYNC) == 0;
}

/* The kernel refuses to read into memory that is not writable. */
static bool is_writable(const void *buffer) {
  int ends[2];
  RULE(pipe(ends) == 0 && write(ends[1], buffer, 1) == 1, "a pipe must work");
  bool is_read = read(ends[0], (void *)buffer, 1) == 1;
  close(ends[0]);
  close(ends[1]);
  return is_read;
}

static int register_memory(struct fid *domain, const void *buffer, size_t bytes, uint64_t access,
                           uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **mr,
                           void *context) {
  SERIALISED;
  RULE(bytes && !offset, "a registration has a length and no offset");
  RULE(!(access & FI_REMOTE_WRITE) || (access == FI_REMOTE_WRITE && bytes == SLOT_BYTES),
       "a peer may write only to the library's own slots");
  if (!is_mapped(buffer, bytes) || (strict_controls.caches_registrations && !is_writable(buffer)))
    return -FI_EFAULT;
  struct rlimit limit;
  size_t pinned =
      strict_controls.pinned_bytes + pages_of((uintptr_t)buffer, (uintptr_t)buffer + bytes);
  if (strict_controls.fault == STRICT_FAIL_REGISTRATIONS ||
      (strict_controls.obeys_limit && getrlimit(RLIMIT_MEMLOCK, &limit) == 0 &&
       pinned > limit.rlim_cur))
    return -FI_ENOMEM;
  strict_controls.pinned_bytes = pinned;
  if (pinned > strict_controls.most_pinned_bytes)
    strict_controls.most_pinned_bytes = pinned;
  struct registration *made = calloc(1, sizeof *made);
  RULE(made && real_memory_calls->reg(domain, buffer, bytes, access, 0, key, flags, &made->real,
                                      context) == 0,
       "the real provider must register memory");
  made->mr = (struct fid_mr){{FI_CLASS_MR, context, &registration_calls}, made, FI_KEY_NOTAVAIL};
  made->start = (uintptr_t)buffer;
  made->end = made->start + bytes;
  made->access = access;
  list_append(&registrations, &made->link);
  strict_controls.registrations++;
  strict_controls.open_registrations++;
  *mr = &made->mr;
  return 0;
}

void memory_intercept(struct fid_domain *domain) {
  real_memory_calls = domain->mr;
  memory_calls = (struct fi_ops_mr){.size = sizeof memory_calls, .reg = register_memory};
  domain->mr = &memory_calls;
}
