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
  uint64_t kind; /* FI_SEND, FI_RECV, FI_READ, FI_WRITE or FI_REMOTE_WRITE */
  enum stage stage;
  struct fi_context2 *context; /* NULL if this process gets no completion for it */
  const struct registration *registration;
  void *buffer;
  size_t bytes;
  fi_addr_t peer;
  uint64_t address, key, data, flags;
  int error;
  char copy[]; /* of a message or a write */
};

static struct endpoint {
  struct fid_ep *real;
  struct fid_cq *queue;
  struct list work;
  struct work *failed; /* what fi_cq_readerr will report */
  bool has_lost_memory, has_event_queue;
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
    depth += work->kind != FI_REMOTE_WRITE && (work->kind == FI_RECV) == (kind == FI_RECV);
  }
  if ((strict_controls.fault == STRICT_NEVER_CONNECT && kind != FI_RECV) ||
      (strict_controls.fault == STRICT_REFUSE_READS && kind == FI_READ))
    return false;
  return depth < (kind == FI_RECV ? RECEIVE_DEPTH : SEND_DEPTH) && !one_in(REFUSALS);
}

static bool has_copy(const struct work *work) {
  return work->kind == FI_SEND || work->kind == FI_WRITE;
}

static struct work *add_work(struct endpoint *endpoint, const struct work *wanted) {
  struct work *work = malloc(sizeof *work + (has_copy(wanted) ? wanted->bytes : 0));
  RULE(work, "memory must last");
  *work = *wanted;
  if (has_copy(work))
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
  RULE(endpoint->has_event_queue, "efa aborts on some errors unless there is an event queue");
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
  strict_controls.writes += wanted.kind == FI_WRITE;
  strict_controls.reads_held +=
      wanted.kind == FI_READ && strict_controls.fault == STRICT_HOLD_READS;
  return 0;
}

static ssize_t send_message(struct fid_ep *ep, const struct fi_msg *message, uint64_t flags) {
  RULE(message->iov_count == 1 && flags & FI_COMPLETION, "a message has one part and a completion");
  RULE(!(flags & FI_INJECT) || message->msg_iov->iov_len <= INJECT_BYTES,
       "an injected message must not exceed inject_size");
  struct work work = {.kind = FI_SEND,
                      .context = message->context,
                      .buffer = message->msg_iov->iov_base,
                      .bytes = message->msg_iov->iov_len,
                      .peer = message->addr};
  ssize_t status = accept_work(ep, work, *message->desc);
  strict_controls.injects += status == 0 && flags & FI_INJECT;
  return status;
}

static ssize_t write_message(struct fid_ep *ep, const struct fi_msg_rma *message, uint64_t flags) {
  RULE(message->iov_count == 1 && message->rma_iov_count == 1 &&
           message->rma_iov->len == message->msg_iov->iov_len,
       "a write has one part");
  RULE(flags & (FI_REMOTE_CQ_DATA | FI_DELIVERY_COMPLETE),
       "a write's arrival must be known to one of the two sides");
  RULE(message->data <= UINT32_MAX, "completion data has 32 bits");
  struct work work = {.kind = FI_WRITE,
                      .context = message->context,
                      .buffer = message->msg_iov->iov_base,
                      .bytes = message->msg_iov->iov_len,
                      .peer = message->addr,
                      .address = message->rma_iov->addr,
                      .key = message->rma_iov->key,
                      .data = message->data,
                      .flags = flags};
  return accept_work(ep, work, *message->desc);
}

static ssize_t write_with_data(struct fid_ep *ep, const void *buffer, size_t bytes,
                               void *descriptor, uint64_t data, fi_addr_t peer, uint64_t address,
                               uint64_t key, void *context) {
  if (strict_controls.lacks_write_data)
    return -FI_ENOSYS;
  struct fi_msg_rma message = {
      &(struct iovec){(void *)buffer, bytes},    &descriptor, 1,       peer,
      &(struct fi_rma_iov){address, bytes, key}, 1,           context, data};
  return write_message(ep, &message, FI_COMPLETION | FI_REMOTE_CQ_DATA);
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
  if (work->kind == FI_SEND)
    return real.messages.send(ep, work->buffer, work->bytes, NULL, work->peer, work);
  struct fi_msg_rma message = {&(struct iovec){work->buffer, work->bytes},
                               NULL,
                               1,
                               work->peer,
                               &(struct fi_rma_iov){work->address, work->bytes, work->key},
                               1,
                               work,
                               work->data};
  return real.rma.writemsg(ep, &message, work->flags);
}

static ssize_t start_read(struct fid_ep *ep, struct work *work, enum strict_fault fault) {
  if (fault == STRICT_HOLD_READS)
    return -FI_EAGAIN;
  if (fault != STRICT_FAIL_READS && (strict_controls.has_reliable_reads || !one_in(READ_FAILURES)))
    return real.rma.read(ep, work->buffer, work->bytes, NULL, work->peer, work->address, work->key,
                         work);
  memset(work->buffer, POISON, work->bytes);
  return -FI_EIO;
}

static void start_held_work(struct endpoint *endpoint) {
  enum strict_fault fault = strict_controls.fault;
  LIST_FOR_EACH(struct work, work, &endpoint->work, link) {
    if (work->stage != STAGE_HELD || (fault == STRICT_HOLD_ALL && work->kind != FI_RECV))
      continue;
    ssize_t status = 0;
    if (work->kind == FI_RECV)
      status =
          real.messages.recv(endpoint->real, work->buffer, work->bytes, NULL, work->peer, work);
    else
      status = (has_copy(work) ? start_send : start_read)(endpoint->real, work, fault);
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
    if (entry.flags & FI_REMOTE_WRITE && !entry.err)
      add_work(endpoint,
               &(struct work){.kind = FI_REMOTE_WRITE, .stage = STAGE_DONE, .data = entry.data});
    struct work *work = entry.op_context;
    if (!work || entry.flags & FI_REMOTE_WRITE)
      continue;
    work->stage = STAGE_DONE;
    work->error = entry.err;
    if (work->kind == FI_RECV)
      work->bytes = entry.len;
  }
}

static void check_and_count(const struct work *work) {
  struct fi_context2 poisoned;
  memset(&poisoned, POISON, sizeof poisoned);
  RULE(memcmp(work->context, &poisoned, sizeof poisoned) == 0,
       "a context must be left alone until its transfer completes");
  RULE(!has_copy(work) || memcmp(work->buffer, work->copy, work->bytes) == 0,
       "a message must be left alone until it completes");
  size_t bytes = work->error ? 0 : work->bytes;
  strict_controls.bytes_sent += work->kind == FI_SEND ? bytes : 0;
  strict_controls.bytes_written += work->kind == FI_WRITE ? bytes : 0;
  strict_controls.bytes_read += work->kind == FI_READ ? bytes : 0;
}

/* Only a receive's entry has a length. */
static struct fi_cq_data_entry finish(struct work *work) {
  if (work->context)
    check_and_count(work);
  struct fi_cq_data_entry entry = {
      work->context, work->kind, work->kind == FI_RECV ? work->bytes : SIZE_MAX, NULL, work->data};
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
    bool is_held = work->kind == FI_RECV && strict_controls.fault == STRICT_HOLD_ARRIVALS;
    if (work->stage != STAGE_DONE || is_held || count == capacity || endpoint->failed || one_in(3))
      continue;
    if (!work->context && work->kind == FI_SEND)
      free_work(work);
    else if (work->error)
      endpoint->failed = work;
    else
      ((struct fi_cq_data_entry *)entries)[count++] = finish(work);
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
  if (other->fclass == FI_CLASS_EQ)
    find(fid)->has_event_queue = true;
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
  if (info->ep_attr->type == FI_EP_MSG) /* the real provider's own, for a connection */
    return real.domain.endpoint(domain, info, ep, context);
  SERIALISED;
  if (strict_controls.fault == STRICT_FAIL_ENDPOINTS)
    return -FI_EBUSY;
  strict_controls.endpoints++;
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
      (struct fi_ops_msg){sizeof own.messages, .sendmsg = send_message, .recv = receive_message};
  real.rma = *(*ep)->rma;
  own.rma = (struct fi_ops_rma){sizeof own.rma, .read = read_memory, .writemsg = write_message,
                                .writedata = write_with_data};
  (*ep)->fid.ops = &own.endpoint;
  (*ep)->msg = &own.messages;
  (*ep)->rma = &own.rma;
  return 0;
}

/* As on efa, there is nothing to sleep on. */
static int open_queue(struct fid_domain *domain, struct fi_cq_attr *attributes,
                      struct fid_cq **queue, void *context) {
  SERIALISED;
  RULE(attributes->format == FI_CQ_FORMAT_DATA, "only FI_CQ_FORMAT_DATA is implemented");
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
