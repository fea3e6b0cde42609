/* Endpoints and completion queues. This checks contexts and limits, and at random refuses, reorders
 * and fails operations. */
#include "strict.h"

#include <stdlib.h>
#include <string.h>

#define MAX_ENDPOINTS 2
#define POISON 0x5a
/* One operation in this many is refused, and one read in this many fails. */
#define REFUSALS 8
#define READ_FAILURES 100

enum stage { STAGE_HELD, STAGE_STARTED, STAGE_DONE };

struct work {
  struct fi_context2 own_context;
  struct list link;
  uint64_t kind; /* FI_SEND, FI_RECV or FI_READ */
  enum stage stage;
  struct fi_context2 *context; /* NULL for a forged message */
  const struct registration *registration;
  void *buffer;
  size_t bytes;
  fi_addr_t peer;
  uint64_t address, key;
  int error;
  char copy[]; /* of a message */
};

static struct endpoint {
  struct fid_ep *real;
  struct fid_cq *queue;
  struct list work;
  struct work *failed; /* what fi_cq_readerr will report */
  bool has_lost_memory;
} endpoints[MAX_ENDPOINTS];

static struct fi_info *underlying_info;
static struct {
  struct fi_ops_domain domain;
  struct fi_ops endpoint;
  struct fi_ops_msg messages;
  struct fi_ops_rma rma;
  struct fi_ops_cq queue;
} own, real;

static bool one_in(int chances) {
  static unsigned seed = 1;
  return rand_r(&seed) / 16 % chances == 0;
}

static struct endpoint *find(const void *object) {
  for (struct endpoint *endpoint = endpoints; endpoint < endpoints + MAX_ENDPOINTS; endpoint++)
    if (endpoint->real == object || (object && endpoint->queue == object))
      return endpoint;
  strict_abort("an endpoint must be open, and there are at most two");
}

static void free_work(struct work *work) {
  list_remove(&work->link);
  free(work);
}

void transfers_lose(const struct registration *registration) {
  if (!registration->endpoint)
    return;
  struct endpoint *endpoint = find(registration->endpoint);
  LIST_FOR_EACH(struct work, work, &endpoint->work, link) {
    endpoint->has_lost_memory |= work->registration == registration;
  }
}

/* ---- Starting ---- */

static bool has_room(struct endpoint *endpoint, uint64_t kind, const void *context) {
  int depth = 0;
  LIST_FOR_EACH(struct work, work, &endpoint->work, link) {
    RULE(work->context != context, "a context serves one transfer at a time");
    depth += (work->kind == FI_RECV) == (kind == FI_RECV);
  }
  return depth < (kind == FI_RECV ? RECEIVE_DEPTH : SEND_DEPTH) && !one_in(REFUSALS);
}

static struct work *add_work(struct endpoint *endpoint, const struct work *wanted) {
  struct work *work = malloc(sizeof *work + (wanted->kind == FI_SEND ? wanted->bytes : 0));
  RULE(work, "memory must last");
  *work = *wanted;
  if (work->kind == FI_SEND)
    memcpy(work->copy, work->buffer, work->bytes);
  list_append(&endpoint->work, &work->link);
  return work;
}

/* The real transfer starts only in a later fi_cq_read: progress is manual. */
static ssize_t accept_work(struct fid_ep *ep, struct work wanted, void *descriptor) {
  SERIALISED;
  struct endpoint *endpoint = find(ep);
  RULE(!endpoint->has_lost_memory, "memory must stay registered while a transfer uses it");
  RULE(wanted.bytes <= MAX_MESSAGE_BYTES, "a transfer must not exceed max_msg_size");
  RULE(wanted.context, "a transfer needs a context");
  wanted.registration = memory_check(descriptor, ep, wanted.buffer, wanted.bytes, wanted.kind);
  if (!has_room(endpoint, wanted.kind, wanted.context))
    return -FI_EAGAIN;
  memset(wanted.context, POISON, sizeof *wanted.context);
  if (wanted.kind == FI_SEND && strict_controls.fault == STRICT_ADD_FORGERY) {
    struct work *forged = add_work(endpoint, &wanted);
    forged->context = NULL;
    forged->copy[0] ^= 1;
    forged->copy[forged->bytes - 1] ^= 1;
    forged->bytes = one_in(4) ? 3 : forged->bytes;
  }
  add_work(endpoint, &wanted);
  strict_controls.reads_held +=
      wanted.kind == FI_READ && strict_controls.fault == STRICT_HOLD_READS;
  return 0;
}

static ssize_t send_message(struct fid_ep *ep, const void *buffer, size_t bytes, void *descriptor,
                            fi_addr_t peer, void *context) {
  struct work work = {
      .kind = FI_SEND, .context = context, .buffer = (void *)buffer, .bytes = bytes, .peer = peer};
  return accept_work(ep, work, descriptor);
}

static ssize_t receive_message(struct fid_ep *ep, void *buffer, size_t bytes, void *descriptor,
                               fi_addr_t peer, void *context) {
  struct work work = {
      .kind = FI_RECV, .context = context, .buffer = buffer, .bytes = bytes, .peer = peer};
  return accept_work(ep, work, descriptor);
}

static ssize_t read_memory(struct fid_ep *ep, void *buffer, size_t bytes, void *descriptor,
                           fi_addr_t peer, uint64_t address, uint64_t key, void *context) {
  RULE(key != FI_KEY_NOTAVAIL, "a key is taken after fi_mr_enable");
  struct work work = {.kind = FI_READ, .context = context, .buffer = buffer, .bytes = bytes};
  work.peer = peer;
  work.address = address;
  work.key = key;
  return accept_work(ep, work, descriptor);
}

static ssize_t start_send(struct fid_ep *ep, struct work *work, enum strict_fault fault) {
  if (fault == STRICT_FAIL_SENDS)
    return -FI_EIO;
  bool corrupts =
      fault == STRICT_CORRUPT_BYTE && (size_t)strict_controls.corrupt_offset < work->bytes;
  if (corrupts)
    work->copy[strict_controls.corrupt_offset] = (char)0xff;
  if (corrupts || !work->context)
    work->buffer = work->copy;
  return real.messages.send(ep, work->buffer, work->bytes, NULL, work->peer, work);
}

static ssize_t start_read(struct fid_ep *ep, struct work *work, enum strict_fault fault) {
  if (fault == STRICT_HOLD_READS)
    return -FI_EAGAIN;
  if (fault != STRICT_FAIL_READS && !one_in(READ_FAILURES))
    return real.rma.read(ep, work->buffer, work->bytes, NULL, work->peer, work->address, work->key,
                         work);
  memset(work->buffer, POISON, work->bytes);
  return -FI_EIO;
}

static void start_held_work(struct endpoint *endpoint) {
  enum strict_fault fault = strict_controls.fault;
  LIST_FOR_EACH(struct work, work, &endpoint->work, link) {
    if (work->stage != STAGE_HELD)
      continue;
    ssize_t status = 0;
    if (work->kind == FI_RECV)
      status =
          real.messages.recv(endpoint->real, work->buffer, work->bytes, NULL, work->peer, work);
    else
      status = (work->kind == FI_SEND ? start_send : start_read)(endpoint->real, work, fault);
    if (status != -FI_EAGAIN) {
      work->stage = status ? STAGE_DONE : STAGE_STARTED;
      work->error = (int)-status;
    }
  }
}

/* ---- Finishing ---- */

static void collect(struct endpoint *endpoint) {
  for (;;) {
    struct fi_cq_err_entry entry = {0};
    ssize_t count = real.queue.read(endpoint->queue, &entry, 1);
    if (count == -FI_EAVAIL)
      count = real.queue.readerr(endpoint->queue, &entry, 0);
    if (count <= 0)
      return;
    struct work *work = entry.op_context;
    if (!work)
      continue;
    work->stage = STAGE_DONE;
    work->error = entry.err;
    if (work->kind == FI_RECV)
      work->bytes = entry.len;
  }
}

static struct fi_cq_msg_entry finish(struct work *work) {
  struct fi_context2 poisoned;
  memset(&poisoned, POISON, sizeof poisoned);
  RULE(memcmp(work->context, &poisoned, sizeof poisoned) == 0,
       "a context must be left alone until its transfer completes");
  RULE(work->kind != FI_SEND || memcmp(work->buffer, work->copy, work->bytes) == 0,
       "a message must be left alone until it completes");
  if (!work->error && work->kind != FI_RECV)
    *(work->kind == FI_SEND ? &strict_controls.bytes_sent : &strict_controls.bytes_read) +=
        work->bytes;
  /* Only a receive's entry has a length. */
  struct fi_cq_msg_entry entry = {work->context, work->kind,
                                  work->kind == FI_RECV ? work->bytes : SIZE_MAX};
  free_work(work);
  return entry;
}

/* Each finished transfer may be kept back for a later call, which shuffles them. */
static ssize_t read_queue(struct fid_cq *queue, void *entries, size_t capacity) {
  SERIALISED;
  struct endpoint *endpoint = find(queue);
  RULE(!endpoint->has_lost_memory, "memory must stay registered while a transfer uses it");
  if (strict_controls.fault == STRICT_OVERRUN_QUEUE)
    return -FI_EOVERRUN;
  start_held_work(endpoint);
  collect(endpoint);
  size_t count = 0;
  LIST_FOR_EACH(struct work, work, &endpoint->work, link) {
    if (work->stage != STAGE_DONE || count == capacity || endpoint->failed || one_in(3))
      continue;
    if (!work->context)
      free_work(work);
    else if (work->error)
      endpoint->failed = work;
    else
      ((struct fi_cq_msg_entry *)entries)[count++] = finish(work);
  }
  if (count)
    return (ssize_t)count;
  return endpoint->failed ? -FI_EAVAIL : -FI_EAGAIN;
}

static ssize_t read_error(struct fid_cq *queue, struct fi_cq_err_entry *entry, uint64_t flags) {
  SERIALISED;
  struct endpoint *endpoint = find(queue);
  RULE(!flags && !entry->err_data_size, "an error entry must start as zeros");
  if (!endpoint->failed)
    return -FI_EAGAIN;
  entry->err = endpoint->failed->error;
  entry->op_context = finish(endpoint->failed).op_context;
  endpoint->failed = NULL;
  return 1;
}

/* ---- Opening and closing ---- */

static int close_endpoint(struct fid *fid) {
  SERIALISED;
  struct endpoint *endpoint = find(fid);
  RULE(!memory_is_bound_to(endpoint->real), "an endpoint closes after the memory bound to it");
  int status = real.endpoint.close(fid);
  LIST_FOR_EACH(struct work, work, &endpoint->work, link) {
    free_work(work);
  }
  *endpoint = (struct endpoint){0};
  return status;
}

static int bind_endpoint(struct fid *fid, struct fid *other, uint64_t flags) {
  int status = real.endpoint.bind(fid, other, flags);
  if (other->fclass == FI_CLASS_CQ) {
    struct fid_cq *queue = find(fid)->queue = CONTAINER_OF(other, struct fid_cq, fid);
    own.queue = real.queue = *queue->ops;
    own.queue.read = read_queue;
    own.queue.readerr = read_error;
    queue->ops = &own.queue;
  }
  return status;
}

/* Transfers that are not checked here are NULL, so that none can be used unnoticed. */
static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep,
                         void *context) {
  SERIALISED;
  (void)info;
  struct endpoint *endpoint = find(NULL);
  int status = real.domain.endpoint(domain, underlying_info, ep, context);
  if (status)
    return status;
  endpoint->real = *ep;
  list_init(&endpoint->work);
  own.endpoint = real.endpoint = *(*ep)->fid.ops;
  own.endpoint.close = close_endpoint;
  own.endpoint.bind = bind_endpoint;
  real.messages = *(*ep)->msg;
  own.messages =
      (struct fi_ops_msg){sizeof own.messages, .send = send_message, .recv = receive_message};
  real.rma = *(*ep)->rma;
  own.rma = (struct fi_ops_rma){sizeof own.rma, .read = read_memory};
  (*ep)->fid.ops = &own.endpoint;
  (*ep)->msg = &own.messages;
  (*ep)->rma = &own.rma;
  return 0;
}

/* As on efa, there is nothing to sleep on. */
static int open_queue(struct fid_domain *domain, struct fi_cq_attr *attributes,
                      struct fid_cq **queue, void *context) {
  SERIALISED;
  RULE(attributes->format == FI_CQ_FORMAT_MSG, "only FI_CQ_FORMAT_MSG is implemented");
  if (attributes->wait_obj != FI_WAIT_NONE)
    return -FI_ENOSYS;
  return real.domain.cq_open(domain, attributes, queue, context);
}

void transfers_intercept(struct fid_domain *domain, struct fi_info *underlying) {
  underlying_info = underlying;
  own.domain = real.domain = *domain->ops;
  own.domain.endpoint = open_endpoint;
  own.domain.cq_open = open_queue;
  domain->ops = &own.domain;
}
