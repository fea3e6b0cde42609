#include "stream/launch.h"

#include "fault/fault.h"
#include "p2p/p2p.h"
#include "stream/fusion.h"
#include "stream/stream.h"

#include <stdlib.h>

#define CALL_NEEDS (DEVICE_JOB_MARK | DEVICE_JOB_HOLD)

static inline ecclResult_t check_call(const struct ecclComm *comm, const struct ecclStream *stream,
                                      struct error *error) {
  TRY(comm_check_usable(comm, error));
  return stream ? stream_check_job(stream, CALL_NEEDS, error) : progress_check_may_block(error);
}

/* ---- Messages that need no request ---- */

/* A message cannot be taken back, so all calls of a group are checked before the first is tried. */
static bool pass_checks(const struct group_entry *entries, const struct group_entry *end) {
  struct error error;
  for (const struct group_entry *entry = entries; entry < end; entry++) {
    bool is_checked =
        entry > entries && entry->comm == entry[-1].comm && entry->stream == entry[-1].stream;
    if (!is_checked && check_call(entry->comm, entry->stream, &error))
      return false;
  }
  return true;
}

static bool try_entry(struct group_entry *entry) {
  entry->is_consumed = (!entry->stream || stream_is_idle(entry->stream)) &&
                       p2p_try(entry->comm->context, &entry->p2p);
  return entry->is_consumed;
}

/* Returns how many entries it has completed. To keep the order of matching, it stops at the first
 * send, and at the first receive, that it cannot complete. */
static size_t try_messages(struct group_entry *entries, const struct group_entry *end) {
  size_t completed = 0;
  bool has_only_blocking_receives = true;
  for (struct group_entry *entry = entries; entry < end; entry++) {
    if (entry->kind != ENTRY_P2P || !entry->p2p.sends)
      has_only_blocking_receives &= entry->kind == ENTRY_P2P && !entry->stream;
    else if (try_entry(entry))
      completed++;
    else
      return completed;
  }
  /* A receive spins for its message, which must not delay a call that is still to be started. */
  for (struct group_entry *entry = entries; has_only_blocking_receives && entry < end; entry++) {
    if (entry->is_consumed)
      continue;
    if (!try_entry(entry))
      break;
    completed++;
  }
  return completed;
}

/* ---- Entries become operations ---- */

/* Builds the operations of all collectives on the communicator of `entry`, which is the first of
 * them. Returns how many calls those are, or 0 if memory ran out. */
static size_t build_collectives(struct group_entry *entry, const struct group_entry *end,
                                struct list *operations) {
  struct list *last_before = operations->previous;
  while (entry && entry < end) {
    if (entry->kind == ENTRY_ALL_REDUCE) {
      entry = fusion_build(entry, end, operations);
    } else {
      group_entry_consume(entry, entry->operation, operations);
      entry = group_next_collective(entry, end);
    }
  }
  if (!entry)
    return 0;
  size_t calls = 0;
  for (struct list *link = last_before->next; link != operations; link = link->next)
    calls += CONTAINER_OF(link, struct operation, link)->call_count;
  /* Ranks that group their calls differently then get an error, even if nothing is fused. */
  for (struct list *link = last_before->next; calls > 1 && link != operations; link = link->next)
    CONTAINER_OF(link, struct operation, link)->leader->request.call.signature.group_size =
        (uint32_t)calls;
  return calls;
}

static size_t build_p2p(struct group_entry *entry, struct list *operations) {
  struct operation *operation = operation_for_p2p(&entry->p2p);
  if (operation)
    group_entry_consume(entry, operation, operations);
  return operation != NULL;
}

/* `left` counts the entries that are not consumed yet. */
static ecclResult_t build_operations(struct group_entry *entry, const struct group_entry *end,
                                     size_t left, struct list *operations, struct error *error) {
  for (; left; entry++) {
    if (entry->is_consumed)
      continue;
    size_t built = entry->kind == ENTRY_P2P ? build_p2p(entry, operations)
                                            : build_collectives(entry, end, operations);
    if (!built)
      return error_no_memory(error);
    left -= built;
  }
  return ecclSuccess;
}

/* ---- The job that runs a group's operations on one stream ---- */

struct operations_job {
  struct job job;
  struct list operations; /* that are pending */
  /* Of operations that failed before the job began. The stream gets them only when the job begins,
   * since an earlier job that writes the same memory would remove them again. */
  struct failed_outputs failed_outputs;
};

static struct operations_job *operations_job_of(const struct job *job) {
  return CONTAINER_OF(job, struct operations_job, job);
}

static void fail_for_input(const struct operation *operation) {
  const struct error *cause = &operation->stream->error;
  struct error error;
  error_describe(&error, cause->result, "a call's input is the output of a call that failed: %s",
                 cause->text);
  fault_raise_own(operation->comm->context, &error);
}

static void start_operations(struct job *job) {
  struct ecclStream *stream = job->stream;
  failed_outputs_merge(&stream->failed_outputs, &operations_job_of(job)->failed_outputs);
  LIST_FOR_EACH(struct operation, operation, &operations_job_of(job)->operations, link) {
    if (stream->error.result && failed_outputs_are_read(&stream->failed_outputs, operation))
      fail_for_input(operation);
    operation_start(operation);
  }
}

static struct comm_context *first_context(const struct job *job) {
  const struct operation *first =
      LIST_FIRST(&operations_job_of(job)->operations, struct operation, link);
  return first ? first->comm->context : NULL;
}

static struct task *first_task(const struct job *job) {
  const struct operation *first =
      LIST_FIRST(&operations_job_of(job)->operations, struct operation, link);
  return first && !job->device_job ? first->leader->request.task : NULL;
}

static enum waiting message_waiting(const struct request *request) {
  return jobs_waiting(CONTAINER_OF(request, struct operation, request)->stream);
}

static void end_operation(struct operation *operation, const struct error *error) {
  struct job *job = operation->job;
  list_remove(&operation->link);
  if (job->device_job) {
    device_job_end_operation(job->device_job, operation, !error);
  } else {
    struct failed_outputs *set =
        job->begun ? &job->stream->failed_outputs : &operations_job_of(job)->failed_outputs;
    if (error || set->count)
      failed_outputs_update(set, operation, error != NULL);
    operation_free(operation);
  }
  job_count_down(job, error);
}

static void on_request_done(struct request *request, const struct error *error) {
  struct operation *leader = CONTAINER_OF(request, struct operation, request);
  size_t members = leader->members;
  /* All results come first, because the end of one member may start the next job of its stream. */
  for (size_t i = 0; !error && i < members; i++)
    operation_copy_results(&leader[i]);
  for (size_t i = 0; i < members; i++)
    end_operation(&leader[i], error);
}

/* ---- Launching ---- */

/* Gives each of the operations' streams an `open_job`, and appends those to `jobs`. */
static ecclResult_t create_jobs(struct list *operations, struct ecclStream *blocking,
                                struct list *jobs, struct error *error) {
  LIST_FOR_EACH(struct operation, operation, operations, link) {
    TRY(check_call(operation->comm, operation->stream, error));
    struct ecclStream *stream = operation->stream ? operation->stream : blocking;
    operation->stream = stream;
    if (stream->open_job)
      continue;
    struct job *job = stream_new_job(stream, sizeof(struct operations_job), CALL_NEEDS, error);
    if (!job)
      return error->result;
    job->begin = start_operations;
    job->context = first_context;
    job->task = first_task;
    list_init(&operations_job_of(job)->operations);
    operations_job_of(job)->failed_outputs.count = 0;
    list_append(jobs, &job->link);
    stream->open_job = job;
  }
  return ecclSuccess;
}

static void discard(struct list *operations, struct list *jobs) {
  for (struct operation *operation; (operation = LIST_POP(operations, struct operation, link));)
    operation_free(operation);
  for (struct job *job; (job = LIST_POP(jobs, struct job, link));) {
    job->stream->open_job = NULL;
    device_job_free(job->device_job);
    free(job);
  }
}

static void submit(struct operation *operation, const struct ecclStream *blocking) {
  struct request *request = &operation->leader->request;
  if (operation == operation->leader) {
    request->done = on_request_done;
    comm_submit(operation->comm, request);
    request->stream = operation->stream == blocking ? NULL : operation->stream;
    if (request->kind != REQUEST_COLLECTIVE)
      request->waiting = message_waiting;
    else if (operation->stream == blocking)
      request_note_caller(request);
  }
  /* A fused request ends up with the timeout of its last call. */
  request->timeout_ms = operation->timeout_ms;
  struct job *job = operation->job = operation->stream->open_job;
  job->pending++;
  list_append(&operations_job_of(job)->operations, &operation->link);
  if (job->device_job)
    device_job_add_operation(job->device_job, operation);
}

static ecclResult_t launch_jobs(struct group_entry *entries, size_t count, size_t left,
                                struct error *error) {
  struct ecclStream blocking; /* takes the calls that have no stream */
  stream_init(&blocking);
  struct list operations = LIST_INITIALIZER(operations);
  struct list jobs = LIST_INITIALIZER(jobs);
  if (build_operations(entries, entries + count, left, &operations, error) ||
      create_jobs(&operations, &blocking, &jobs, error)) {
    discard(&operations, &jobs);
    group_entries_reject(entries, count);
    return error->result;
  }
  for (struct operation *operation; (operation = LIST_POP(&operations, struct operation, link));)
    submit(operation, &blocking);
  struct task *task =
      library_lock_is_whole() ? NULL : first_task(LIST_FIRST(&jobs, struct job, link));
  bool has_devices = false;
  LIST_FOR_EACH(struct job, job, &jobs, link) {
    job->stream->open_job = NULL;
    has_devices |= job->device_job != NULL;
  }
  ecclResult_t result = stream_issue_all(&jobs, error);
  if (blocking.jobs_queued)
    TRY(stream_synchronize(&blocking, NEVER, error));
  else if (!has_devices)
    progress_hand_over_issued(task);
  return result;
}

/* A single blocking message needs no job, and its request can be on the stack. */
static ecclResult_t run_message(const struct group_entry *entry, struct error *error) {
  struct message message;
  message.request.kind = entry->p2p.sends ? REQUEST_SEND : REQUEST_RECEIVE;
  message.request.args = entry->p2p;
  return comm_run(entry->comm, &message.request, error);
}

/* The context whose task gets all the entries, if there is one and they have one stream. */
static const struct comm_context *only_context(const struct group_entry *entries, size_t count,
                                               bool has_p2p) {
  for (const struct group_entry *entry = entries; entry < entries + count; entry++)
    if (entry->stream != entries->stream || entry->comm != entries->comm ||
        (entry->kind == ENTRY_P2P) != has_p2p)
      return NULL;
  if (!count)
    return NULL;
  return has_p2p ? &entries->comm->context->shared->parent : entries->comm->context;
}

/* A thread that waits for a stream may read it under the lock of another arena. */
static bool is_unused_in(const struct ecclStream *stream, const struct arena *arena) {
  if (stream_arena(stream) != arena || !stream_is_idle(stream))
    return false;
  return !stream->waiters.counts[WAITING_TIMED] && !stream->waiters.counts[WAITING_UNTIMED];
}

static ecclResult_t launch_locked(struct group_entry *entries, size_t count, bool has_p2p,
                                  struct error *error) {
  size_t left = count;
  if (has_p2p && pass_checks(entries, entries + count))
    left -= try_messages(entries, entries + count);
  if (!left)
    return ecclSuccess;
  const struct group_entry *first = entries;
  while (first->is_consumed)
    first++;
  if (left == 1 && first->kind == ENTRY_P2P && !first->stream)
    return run_message(first, error);
  /* Trying the messages may have released the lock. */
  if (has_p2p && first->stream && !library_lock_is_whole() &&
      !is_unused_in(first->stream, comm_shared_arena(first->comm->context->shared)))
    library_make_whole();
  return launch_jobs(entries, count, left, error);
}

static void lock_for(const struct group_entry *entries, size_t count, bool has_p2p) {
  const struct comm_context *context = only_context(entries, count, has_p2p);
  struct ecclStream *stream = context ? entries->stream : NULL;
  if (!context || (stream && stream->device)) {
    library_lock();
    return;
  }
  comm_lock(context);
  if (stream && !is_unused_in(stream, comm_shared_arena(context->shared))) {
    library_make_whole();
    /* A task that is parked in the stream's previous arena must not stay there. */
    if (jobs_task(stream))
      task_make_public(jobs_task(stream));
    struct arena *arena = context->uses_arena ? comm_shared_arena(context->shared) : NULL;
    atomic_store_explicit(&stream->arena, arena, memory_order_relaxed);
  }
}

ecclResult_t launch_entries(struct group_entry *entries, size_t count, bool has_p2p,
                            struct error *error) {
  lock_for(entries, count, has_p2p);
  ecclResult_t result = launch_locked(entries, count, has_p2p, error);
  library_unlock();
  return result;
}
