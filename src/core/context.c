#include "core/context.h"

#include "comm/agreement/state.h"
#include "core/progress.h"
#include "core/trace.h"
#include "fault/fault.h"
#include "p2p/unmatched.h"

#include <stdlib.h>

static struct list families = LIST_INITIALIZER(families);

static void forget_in_child(void) {
  list_init(&families);
}

__attribute__((constructor)) static void prepare_for_forks(void) {
  pthread_atfork(NULL, NULL, forget_in_child);
}

static ecclResult_t open_mailbox(struct family *family, const struct settings *settings,
                                 bool may_span_hosts, struct error *error) {
  TRY(progress_acquire(error));
  ecclResult_t result =
      mailbox_open(&family->mailbox, &failure_events, settings, may_span_hosts, error);
  if (result != ecclSuccess)
    progress_release();
  return result;
}

ecclResult_t family_open(const struct settings *settings, bool may_span_hosts,
                         struct family **family, struct error *error) {
  struct family *made = calloc(1, sizeof *made);
  if (!made)
    return error_no_memory(error);
  made->references = 1;
  made->watches_neighbours = settings->watches_neighbours;
  made->parent.family = made;
  executor_init(&made->parent);
  post_init(made);
  departures_init(made);
  if (trace_open(made, settings->trace_file, error) ||
      open_mailbox(made, settings, may_span_hosts, error)) {
    trace_close(made);
    free(made);
    return error->result;
  }
  list_append(&families, &made->link);
  *family = made;
  return ecclSuccess;
}

ecclResult_t family_bind(struct family *family, int rank, int size, const struct card *cards,
                         struct error *error) {
  family->pairs = calloc((size_t)size, sizeof(struct context *));
  family->departures.fates = calloc((size_t)size, 1);
  if (!family->pairs || !family->departures.fates || !post_reserve(&family->post, size) ||
      !executor_reserve(&family->parent.executor, size))
    return error_no_memory(error);
  TRY(mailbox_bind(&family->mailbox, rank, size, cards, error));
  family->parent.rank = rank;
  family->parent.size = size;
  return ecclSuccess;
}

static void await_neighbour(struct family *family, int peer) {
  struct context *parent = &family->parent;
  int64_t deadline = clock_deadline(clock_now(), parent->timeout_ms);
  struct idle_timer timer = {0};
  while (!parent->error.result && mailbox_is_dialing(&family->mailbox, peer)) {
    if (clock_now() >= deadline) {
      struct error error;
      char who[PEER_TEXT_SIZE];
      error_describe(&error, ecclTimeout, "timed out connecting to %s",
                     family_peer_text(family, peer, who));
      failure_raise(parent, &error);
    }
    progress_nap(parent, &timer);
  }
  enum absence absence = family->mailbox.peers[peer].absence;
  if (absence == ABSENCE_ENDED)
    failure_declare_dead(family, peer);
  else if (absence == ABSENCE_UNREACHABLE)
    failure_disconnected(family, peer);
}

/* No rank goes on before these links are open, so one that has ended has not left normally. */
ecclResult_t family_launch(struct family *family, struct error *error) {
  const struct context *parent = &family->parent;
  int peers[] = {family_rank_beyond(family, parent->rank, 1),
                 family_rank_beyond(family, parent->rank, -1)};
  size_t count = family->watches_neighbours && parent->size > 1 ? ARRAY_LENGTH(peers) : 0;
  for (size_t i = 0; i < count; i++)
    mailbox_connect(&family->mailbox, peers[i]);
  for (size_t i = 0; i < count; i++)
    await_neighbour(family, peers[i]);
  progress_hand_over();
  ecclResult_t result = parent->error.result;
  bool was_cancelled = result == ecclInvalidUsage && parent->peers_result != result;
  if (result != ecclSystemError && result != ecclTimeout && !was_cancelled)
    return ecclSuccess;
  *error = parent->error;
  return result;
}

static void audit(struct family *family) {
  failure_audit(&family->parent);
  for (int peer = 0; peer < family->parent.size; peer++)
    if (family->pairs[peer])
      failure_audit(family->pairs[peer]);
}

void families_audit(void) {
  LIST_FOR_EACH(struct family, family, &families, link) {
    audit(family);
  }
}

const char *family_peer_text(const struct family *family, int peer, char text[PEER_TEXT_SIZE]) {
  if (peer == ECCL_ANY_SOURCE)
    return "any rank";
  return host_name_rank(&family->mailbox.cards[peer].host, peer, text);
}

struct context *family_pair(struct family *family, int peer) {
  if (family->pairs[peer])
    return family->pairs[peer];
  const struct context *parent = &family->parent;
  struct context *pair = malloc(sizeof *pair);
  if (!pair)
    return NULL;
  bool is_lower = parent->rank <= peer;
  *pair = (struct context){
      .family = family,
      .rank = !is_lower,
      .size = peer == parent->rank ? 1 : 2,
      .is_pair = true,
      .members = {is_lower ? parent->rank : peer, is_lower ? peer : parent->rank},
      .timeout_ms = parent->timeout_ms,
      .error = family->ending,
      .peers_result = ecclRemoteError,
  };
  executor_init(pair);
  if (!executor_reserve(&pair->executor, pair->size)) {
    free(pair);
    return NULL;
  }
  return family->pairs[peer] = pair;
}

struct flush {
  struct wait wait;
  struct context *context;
};

static struct context *flushed_context(const struct wait *wait) {
  return CONTAINER_OF(wait, struct flush, wait)->context;
}

static bool is_flushed(const struct wait *wait) {
  const struct context *context = flushed_context(wait);
  const struct family *family = context->family;
  if (context->is_pair)
    return !context->pending;
  return !family->pending && !(family->closing && family->running);
}

void context_flush(struct context *context) {
  struct flush flush = {{is_flushed, flushed_context, .deadline = NEVER}, context};
  context->flushes++;
  /* A wait may release the lock after it has ended. */
  while (!is_flushed(&flush.wait))
    progress_wait(&flush.wait);
  context->flushes--;
  if (!context->family->closed)
    failure_audit(context);
}

void family_finalize(struct family *family) {
  family->finalized = true;
  /* Otherwise the peers have little to wait for, and ask if they do. */
  if (family->pending && !family->ending.result)
    unmatched_decline_all(&family->post);
}

void family_close(struct family *family) {
  family_finalize(family);
  family->closing = true;
  context_flush(&family->parent);
  family->closed = true;
  list_remove(&family->link);
  int size = family->mailbox.size;
  mailbox_close(&family->mailbox);
  for (int peer = 0; peer < size; peer++)
    if (family->pairs[peer])
      task_retire(&family->pairs[peer]->executor.task);
  task_retire(&family->parent.executor.task);
  task_retire(&family->post.task);
  task_retire(&family->departures.task);
  family_drop(family);
  progress_release();
}

void family_drop(struct family *family) {
  if (--family->references)
    return;
  for (int peer = 0; peer < family->parent.size; peer++) {
    if (family->pairs[peer])
      executor_free(&family->pairs[peer]->executor);
    free(family->pairs[peer]);
  }
  free(family->pairs);
  free(family->departures.fates);
  free(family->inquiries);
  shrink_state_free(family->shrinks);
  executor_free(&family->parent.executor);
  post_free(&family->post);
  trace_close(family);
  free(family);
}
