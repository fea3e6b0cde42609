#include "engine/failure.h"

#include <stdio.h>
#include <string.h>

#define PROBE_AFTER (200 * MILLISECOND)
#define PROBE_INTERVAL SECOND
#define WARN_AFTER (60 * SECOND)
/* A rank that ends without a goodbye, as _exit does, may have sent all that its peers still need.
 * Calls that do need more fail at once. */
#define MOURNING_TIME (300 * MILLISECOND)

enum notice_kind { NOTICE_FAILED, NOTICE_REVOKED, NOTICE_PROBE, NOTICE_WITHDRAWN };

struct notice {
  uint8_t kind;
  uint8_t of_pair;
  uint8_t by_sender; /* NOTICE_WITHDRAWN */
  uint8_t has_call;  /* NOTICE_PROBE */
  uint32_t message_id;
  struct signature call;
  struct error error; /* not sent with a probe */
};

static struct family *family_of(struct mailbox *mailbox) {
  return CONTAINER_OF(mailbox, struct family, mailbox);
}

static int own_rank(const struct context *context) {
  return context->family->parent.rank;
}

/* ---- Failing, and spreading the news ---- */

static struct notice notice_of(const struct context *context, enum notice_kind kind) {
  struct notice notice = {.kind = kind, .of_pair = context->is_pair};
  error_describe(&notice.error, context->peers_result, "%s",
                 context->error.text + context->error_prefix_length);
  return notice;
}

static void spread(const struct context *context, const struct notice *notice) {
  struct mailbox *mailbox = &context->family->mailbox;
  for (int rank = 0; rank < context->size; rank++) {
    int peer = context_family_rank(context, rank);
    if (rank != context->rank && (context->is_pair || mailbox_is_linked(mailbox, peer)))
      mailbox_notify(mailbox, peer, notice, sizeof *notice);
  }
}

/* False if the context had already failed. */
static bool record(struct context *context, const struct error *error, ecclResult_t peers_result) {
  struct family *family = context->family;
  if (context->error.result)
    return false;
  char prefix[CONTEXT_NAME_SIZE + 32] = "";
  if (*family->name)
    snprintf(prefix, sizeof prefix, "communicator \"%s\": ", family->name);
  error_describe(&context->error, error->result, "%s%s", prefix, error->text);
  context->error_prefix_length = strlen(prefix);
  context->peers_result = peers_result;
  task_schedule(&context->executor.task);
  post_sweep(&family->post);
  return true;
}

static void fail(struct context *context, const struct error *error, ecclResult_t peers_result) {
  if (!record(context, error, peers_result))
    return;
  LOG(LOG_ERROR, "rank %d: %s", own_rank(context), context->error.text);
  struct notice notice = notice_of(context, NOTICE_FAILED);
  spread(context, &notice);
}

void failure_raise(struct context *context, const struct error *error) {
  fail(context, error, error->result);
}

/* False if the family had already ended. */
static bool end_family(struct family *family, const struct error *error) {
  if (family->ending.result)
    return false;
  family->ending = *error;
  record(&family->parent, error, ecclRemoteError);
  for (int peer = 0; peer < family->parent.size; peer++)
    if (family->pairs[peer])
      record(family->pairs[peer], error, ecclRemoteError);
  return true;
}

static void end_everywhere(struct family *family, const struct error *error, enum log_level level) {
  if (!end_family(family, error))
    return;
  LOG(level, "rank %d: %s", family->parent.rank, error->text);
  struct notice notice = {.kind = NOTICE_REVOKED, .error = *error};
  notice.error.result = ecclRemoteError;
  spread(&family->parent, &notice);
}

void failure_revoke(struct context *context, const char *deed) {
  struct error error;
  error_describe(&error, ecclInvalidUsage, "rank %d %s", own_rank(context), deed);
  if (context->is_pair)
    fail(context, &error, ecclRemoteError);
  else
    end_everywhere(context->family, &error, LOG_INFO);
}

void failure_abort(struct family *family) {
  struct error error;
  error_describe(&error, ecclInvalidUsage, "rank %d aborted the communicator", family->parent.rank);
  end_family(family, &error);
}

static void on_broken(struct mailbox *mailbox, const struct error *cause) {
  struct error error;
  error_describe(&error, cause->result, "rank %d failed: %s", mailbox->rank, cause->text);
  end_everywhere(family_of(mailbox), &error, LOG_ERROR);
}

void failure_no_memory(struct context *context) {
  on_broken(&context->family->mailbox, &(struct error){ecclSystemError, "out of memory"});
}

/* ---- Ranks that disagree ---- */

void failure_foreign_frame(struct context *context, const struct signature *expected, int peer,
                           const struct signature *found) {
  struct error error;
  char text[SIGNATURE_TEXT_SIZE];
  char found_text[SIGNATURE_TEXT_SIZE];
  bool peer_is_behind = (int32_t)(found->sequence - expected->sequence) < 0;
  const struct signature *own =
      peer_is_behind ? executor_recall(&context->executor, found->sequence) : expected;
  if (own && own->sequence == found->sequence)
    signature_describe_mismatch(&error, own_rank(context), own, peer, found);
  else
    error_describe(
        &error, ecclInvalidUsage,
        "collective %u: rank %d called %s, but got data that rank %d sent for collective "
        "%u, %s; an earlier call differed, or was rejected on only some ranks",
        expected->sequence, own_rank(context), signature_text(expected, text), peer,
        found->sequence, signature_text(found, found_text));
  failure_raise(context, &error);
}

static void answer_probe(struct context *context, int peer, const struct notice *probe) {
  if (context->error.result) {
    struct notice notice = notice_of(context, NOTICE_FAILED);
    mailbox_notify(&context->family->mailbox, peer, &notice, sizeof notice);
    return;
  }
  const struct signature *own = executor_recall(&context->executor, probe->call.sequence);
  if (probe->has_call && own && memcmp(own, &probe->call, sizeof *own) != 0) {
    struct error error;
    signature_describe_mismatch(&error, own_rank(context), own, peer, &probe->call);
    failure_raise(context, &error);
  }
}

/* ---- Ranks that are gone or behind ---- */

#define REQUEST_TEXT_SIZE (SIGNATURE_TEXT_SIZE + 32)

static const char *request_text(const struct request *request, char text[REQUEST_TEXT_SIZE]) {
  char call[SIGNATURE_TEXT_SIZE];
  if (request->kind != REQUEST_COLLECTIVE)
    return post_text(request, text, REQUEST_TEXT_SIZE);
  snprintf(text, REQUEST_TEXT_SIZE, "collective %u, %s", request->call.signature.sequence,
           signature_text(&request->call.signature, call));
  return text;
}

#define PEER_TEXT_SIZE 96

static const char *peer_text(const struct family *family, int peer, char text[PEER_TEXT_SIZE]) {
  if (peer == ECCL_ANY_SOURCE)
    return "any rank";
  const struct host *host = &family->mailbox.cards[peer].host;
  snprintf(text, PEER_TEXT_SIZE, "rank %d (pid %d on %s)", peer, host->pid, host->name);
  return text;
}

static const char *const absence_texts[] = {
    [ABSENCE_LEFT] = "has left: it destroyed the communicator or exited",
    [ABSENCE_UNREACHABLE] = "cannot be reached: it has ended, or the network is in the way (see "
                            "ECCL_SOCKET_IFNAME)",
    [ABSENCE_LOST] = "died, or its connection broke",
};

void failure_peer_absent(const struct request *request, int peer) {
  const struct family *family = request->context->family;
  struct error error;
  char call[REQUEST_TEXT_SIZE];
  char who[PEER_TEXT_SIZE];
  error_describe(&error, ecclRemoteError, "%s: %s %s", request_text(request, call),
                 peer_text(family, peer, who), absence_texts[family->mailbox.peers[peer].absence]);
  failure_raise(request->context, &error);
}

static void on_lost(struct mailbox *mailbox, int peer) {
  struct family *family = family_of(mailbox);
  if (!list_empty(&family->mourning.link))
    return;
  family->first_lost = peer;
  family->lost_at = clock_now();
  task_schedule(&family->mourning);
}

static void raise_loss(struct context *context, int peer) {
  struct error error;
  char who[PEER_TEXT_SIZE];
  error_describe(&error, ecclRemoteError, "%s %s", peer_text(context->family, peer, who),
                 absence_texts[ABSENCE_LOST]);
  failure_raise(context, &error);
}

static void mourn(struct task *task, int64_t now) {
  struct family *family = task->family;
  if (now - family->lost_at < MOURNING_TIME)
    return;
  task_retire(task);
  raise_loss(&family->parent, family->first_lost);
  for (int peer = 0; peer < family->parent.size; peer++)
    if (family->pairs[peer] && family->mailbox.peers[peer].absence == ABSENCE_LOST)
      raise_loss(family->pairs[peer], peer);
}

static void probe(const struct request *request, int peer) {
  struct notice notice = {.kind = NOTICE_PROBE, .of_pair = request->context->is_pair};
  if (request->kind == REQUEST_COLLECTIVE) {
    notice.has_call = true;
    notice.call = request->call.signature;
  }
  struct mailbox *mailbox = &request->context->family->mailbox;
  struct link *link = mailbox_connect(mailbox, peer);
  /* Probes would only pile up behind those that a stopped peer has not read. */
  if (link && !link->backlog)
    mailbox_notify(mailbox, peer, &notice, offsetof(struct notice, error));
}

void failure_inspect(struct request *request, int peer, int64_t *next_probe, int64_t now) {
  struct context *context = request->context;
  if (!request->stalled_since)
    request->stalled_since = now;
  int64_t stalled = now - request->stalled_since;
  char call[REQUEST_TEXT_SIZE];
  char who[PEER_TEXT_SIZE];
  if (now >= clock_deadline(request->stalled_since, context->timeout_ms)) {
    struct error error;
    error_describe(&error, ecclTimeout, "%s: rank %d timed out after %g s, waiting for %s",
                   request_text(request, call), own_rank(context), context->timeout_ms / 1e3,
                   peer_text(context->family, peer, who));
    failure_raise(context, &error);
    return;
  }
  if (stalled >= WARN_AFTER && !request->warned) {
    request->warned = true;
    LOG(LOG_WARN, "%s: rank %d has waited %d s for %s", request_text(request, call),
        own_rank(context), (int)(stalled / SECOND), peer_text(context->family, peer, who));
  }
  if (stalled >= PROBE_AFTER && peer != ECCL_ANY_SOURCE && now >= *next_probe) {
    *next_probe = now + PROBE_INTERVAL;
    probe(request, peer);
  }
}

void failure_withdraw(const struct request *request, int peer) {
  struct notice notice = notice_of(request->context, NOTICE_WITHDRAWN);
  notice.by_sender = request->kind == REQUEST_SEND;
  notice.message_id = request->message.id;
  mailbox_notify(&request->context->family->mailbox, peer, &notice, sizeof notice);
}

/* ---- What the mailbox reports ---- */

static void on_notice(struct mailbox *mailbox, int peer, const void *data, size_t bytes) {
  struct family *family = family_of(mailbox);
  struct notice notice = {0};
  memcpy(&notice, data, size_min(bytes, sizeof notice - 1));
  if (notice.error.result != ecclInvalidUsage && notice.error.result != ecclTimeout)
    notice.error.result = ecclRemoteError;
  struct context *context = notice.of_pair ? family_pair(family, peer) : &family->parent;
  if (!context)
    failure_no_memory(&family->parent);
  else if (notice.kind == NOTICE_FAILED)
    failure_raise(context, &notice.error);
  else if (notice.kind == NOTICE_REVOKED)
    end_everywhere(family, &notice.error, LOG_INFO);
  else if (notice.kind == NOTICE_PROBE)
    answer_probe(context, peer, &notice);
  else if (notice.kind == NOTICE_WITHDRAWN)
    post_withdrawn(&family->post, peer, notice.message_id, notice.by_sender, &notice.error);
}

static void on_messaged(struct mailbox *mailbox, int peer, bool full) {
  post_contacted(&family_of(mailbox)->post, peer, full);
}

const struct mailbox_events failure_events = {on_notice, on_messaged, on_lost, on_broken};

static bool stand_still(struct task *task) {
  (void)task;
  return false;
}

void failure_init(struct family *family) {
  family->mourning = (struct task){.family = family, .advance = stand_still, .inspect = mourn};
  list_init(&family->mourning.link);
}
