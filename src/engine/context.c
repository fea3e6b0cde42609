#include "engine/context.h"

#include "engine/failure.h"
#include "engine/progress.h"

#include <stdlib.h>

static ecclResult_t open_mailbox(struct family *family, const struct settings *settings,
                                 struct error *error) {
  TRY(progress_acquire(error));
  ecclResult_t result = mailbox_open(&family->mailbox, &failure_events, settings, error);
  if (result != ecclSuccess)
    progress_release();
  return result;
}

ecclResult_t family_open(const struct settings *settings, struct family **family,
                         struct error *error) {
  struct family *made = calloc(1, sizeof *made);
  if (!made)
    return error_no_memory(error);
  made->references = 1;
  made->parent.family = made;
  executor_init(&made->parent);
  post_init(made);
  failure_init(made);
  if (open_mailbox(made, settings, error) != ecclSuccess) {
    free(made);
    return error->result;
  }
  *family = made;
  return ecclSuccess;
}

ecclResult_t family_bind(struct family *family, int rank, int size, const struct card *cards,
                         struct error *error) {
  family->pairs = calloc((size_t)size, sizeof(struct context *));
  if (!family->pairs || !post_reserve(&family->post, size) ||
      !executor_reserve(&family->parent.executor, size))
    return error_no_memory(error);
  TRY(mailbox_bind(&family->mailbox, rank, size, cards, error));
  family->parent.rank = rank;
  family->parent.size = size;
  return ecclSuccess;
}

/* A ring of links, so that a neighbour notices any rank's death and the news can reach everyone. */
void family_launch(struct family *family) {
  const struct context *parent = &family->parent;
  if (parent->size > 1) {
    mailbox_connect(&family->mailbox, (parent->rank + 1) % parent->size);
    mailbox_connect(&family->mailbox, (parent->rank + parent->size - 1) % parent->size);
  }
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
      .idle = parent->idle,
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
  /* A wait may release the lock after it has ended. */
  while (!is_flushed(&flush.wait))
    progress_wait(&flush.wait);
}

void family_close(struct family *family) {
  family->closing = true;
  context_flush(&family->parent);
  family->closed = true;
  int size = family->mailbox.size;
  mailbox_close(&family->mailbox);
  for (int peer = 0; peer < size; peer++)
    if (family->pairs[peer])
      task_retire(&family->pairs[peer]->executor.task);
  task_retire(&family->parent.executor.task);
  task_retire(&family->post.task);
  task_retire(&family->mourning);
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
  executor_free(&family->parent.executor);
  post_free(&family->post);
  free(family);
}
