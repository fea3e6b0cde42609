#include "stream/device_job.h"

#include "base/lock.h"
#include "device/registry.h"

#include <stdlib.h>

/* How long a failed job waits for a copy before it lets the native queue go on regardless. */
#define GRACE_MS 1000
#define INSPECTION_INTERVAL (20 * MILLISECOND)

/* A thread that waits for the jobs of native queues that cannot be held. */
struct issuer {
  struct wait wait;
  struct list passages;
  struct error *error;
};

struct passage {
  struct device_stream *device;
  struct job *job;
  void (*begin)(struct job *job); /* the job's own */
  enum passage_needs needs;
  uint64_t number;
  struct list issued, marked, ended;
  struct issuer *issuer; /* if it waits for the job */
  struct chore chore;

  struct list legs;
  size_t running_legs;
  int timeout_ms; /* the shortest of its communicators' */

  void *mark, *hold;
  bool is_staged, has_mark, has_hold;
  bool is_placed, is_first, has_entered;
  struct error error; /* of the device, on the way to the mark */
};

/* All its operations have failed, so there is nothing to wait for. */
static bool is_abandoned(const struct passage *passage) {
  return !list_empty(&passage->legs) && !passage->running_legs;
}

/* ---- Entering ---- */

static void begin_job(struct passage *passage) {
  struct job *job = passage->job;
  const struct error *error = &passage->device->queue.error;
  if (passage->error.result)
    error = &passage->error;
  if (error->result)
    legs_fail(&passage->legs, error);
  /* An event or callback reports what its stream knows when it begins. */
  if (passage->error.result && !job->stream->error.result)
    job->stream->error = passage->error;
  passage->begin(job);
  job_settle(job, NULL);
  progress_hand_over();
}

static void begin_when_loaded(struct chore *chore) {
  struct passage *passage = CONTAINER_OF(chore, struct passage, chore);
  struct device_queue *queue = &passage->device->queue;
  while (!queue_is_idle(queue) && !queue->error.result && !is_abandoned(passage) &&
         !queue_inspect(queue, passage->timeout_ms, clock_now()))
    queue_sleep(queue, clock_now() + INSPECTION_INTERVAL);
  begin_job(passage);
}

static void free_ended(struct device_stream *device) {
  if (!queue_is_idle(&device->queue))
    return;
  LIST_FOR_EACH(struct passage, passage, &device->ended, ended) {
    if (passage->has_mark)
      return;
    list_remove(&passage->ended);
    passage_discard(passage);
  }
}

static void try_to_enter(struct passage *passage) {
  if (passage->has_entered || !passage->is_placed || !passage->is_first ||
      (passage->has_mark && !is_abandoned(passage)))
    return;
  passage->has_entered = true;
  struct device_queue *queue = &passage->device->queue;
  /* Only a copy that was given up on can still be running, and its error lasts as long. */
  if (queue_is_idle(queue))
    queue->error.result = ecclSuccess;
  if (passage->error.result)
    queue_fail(queue, &passage->error);
  progress_count_staging(passage->is_staged);
  legs_load(&passage->legs, &passage->device->depot);
  if (queue_is_idle(queue)) {
    begin_job(passage);
  } else {
    passage->chore.run = begin_when_loaded;
    crew_assign(&passage->chore);
  }
}

static void come_first(struct job *job) {
  job->passage->is_first = true;
  try_to_enter(job->passage);
}

static void keep_first_error(struct passage *passage, const struct error *error) {
  if (!passage->error.result)
    passage->error = *error;
}

static void watch_marks(struct chore *chore) {
  struct device_stream *device = CONTAINER_OF(chore, struct device_stream, watch);
  const ecclDeviceAdaptor_t *adaptor = device->queue.adaptor;
  for (struct passage *passage; (passage = LIST_POP(&device->marked, struct passage, marked));) {
    struct error error;
    library_unlock();
    ecclResult_t result = adaptor_check(adaptor, "finish the work before this call",
                                        adaptor->wait(device->queue.state, passage->mark), &error);
    library_lock();
    if (result)
      keep_first_error(passage, &error);
    passage->has_mark = false;
    try_to_enter(passage);
    free_ended(device);
  }
  device->is_watching = false;
  library_wake_sleepers();
}

void passage_end_operation(struct passage *passage, struct operation *operation, bool succeeded) {
  operation->leg->operation = NULL;
  operation->leg->has_succeeded = succeeded;
  passage->running_legs--;
  try_to_enter(passage);
}

/* ---- Leaving ---- */

/* No copy may touch the buffers once the job is over. */
static void await_copies(struct passage *passage) {
  struct device_queue *queue = &passage->device->queue;
  int limit_ms = passage->job->error.result ? GRACE_MS : passage->timeout_ms;
  while (!queue_is_idle(queue) && !queue_inspect(queue, limit_ms, clock_now()))
    queue_sleep(queue, clock_now() + INSPECTION_INTERVAL);
}

static void end_passage(struct passage *passage) {
  progress_count_staging(-passage->is_staged);
  list_append(&passage->device->ended, &passage->ended);
  free_ended(passage->device);
}

static void depart(struct chore *chore) {
  struct passage *passage = CONTAINER_OF(chore, struct passage, chore);
  struct device_queue *queue = &passage->device->queue;
  struct error error = {ecclSuccess, ""};
  if (!list_empty(&passage->legs)) {
    await_copies(passage);
    error = queue->error;
  }
  if (passage->has_hold) {
    library_unlock();
    ecclDeviceFailure_t failure = queue->adaptor->release(queue->state, passage->hold);
    if (!error.result)
      (void)adaptor_check(queue->adaptor, "release the native stream", failure, &error);
    library_lock();
  }
  struct job *job = passage->job;
  if (passage->issuer) {
    list_remove(&passage->issued);
    if (!passage->issuer->error->result)
      *passage->issuer->error = job->error.result ? job->error : error;
  }
  end_passage(passage);
  job_settle(job, error.result ? &error : NULL);
  progress_hand_over();
}

bool passage_leave(struct job *job) {
  struct passage *passage = job->passage;
  if (!passage)
    return true;
  job->passage = NULL;
  if (!(passage->needs & PASSAGE_HOLD)) {
    end_passage(passage);
    return true;
  }
  legs_unload(&passage->legs, &passage->device->queue);
  job->pending = 1;
  passage->chore.run = depart;
  crew_assign(&passage->chore);
  return false;
}

/* ---- Going onto the native queue ---- */

void passage_enlist(struct passage *passage, struct list *issued) {
  struct job *job = passage->job;
  passage->begin = job->begin;
  job->begin = come_first;
  job->pending++;
  passage->number = passage->device->passages_made++;
  list_append(issued, &passage->issued);
}

/* Without the lock, like the next. Until a passage is placed, no other thread uses what they set.
 */
static void place_mark(struct passage *passage) {
  struct device_stream *device = passage->device;
  struct device_queue *queue = &device->queue;
  passage->is_staged = legs_survey(&passage->legs, queue, device->always_stages);
  /* Before the hold, since some runtimes wait for the device when they pin memory. */
  if (passage->is_staged && !queue->staging &&
      queue_allocate_staging(queue, STAGING_BYTES, &passage->error))
    return;
  if (passage->needs & PASSAGE_MARK)
    passage->has_mark =
        !adaptor_check(queue->adaptor, "mark the native stream",
                       queue->adaptor->mark(queue->state, &passage->mark), &passage->error);
}

static void place_hold(struct passage *passage) {
  const struct device_queue *queue = &passage->device->queue;
  if (passage->needs & PASSAGE_HOLD && queue->adaptor->hold && !passage->error.result)
    passage->has_hold =
        !adaptor_check(queue->adaptor, "hold the native stream",
                       queue->adaptor->hold(queue->state, &passage->hold), &passage->error);
}

static void announce(struct passage *passage) {
  struct device_stream *device = passage->device;
  device->passages_placed++;
  passage->is_placed = true;
  if (passage->has_mark) {
    list_append(&device->marked, &passage->marked);
    if (!device->is_watching)
      crew_assign(&device->watch);
    device->is_watching = true;
  }
  try_to_enter(passage);
}

static bool blocks_issuer(const struct device_stream *device, enum passage_needs needs) {
  return needs & PASSAGE_HOLD && !device->queue.adaptor->hold;
}

static const struct passage *first_awaited(const struct wait *wait) {
  return LIST_FIRST(&CONTAINER_OF(wait, struct issuer, wait)->passages, struct passage, issued);
}

static bool is_issuer_free(const struct wait *wait) {
  return !first_awaited(wait);
}

static struct context *issuer_context(const struct wait *wait) {
  const struct passage *first = first_awaited(wait);
  return first ? stream_context(first->job->stream) : NULL;
}

ecclResult_t passages_place(struct list *issued, struct error *error) {
  LIST_FOR_EACH(struct passage, passage, issued, issued) {
    while (passage->device->passages_placed != passage->number)
      library_sleep(clock_now() + SECOND);
  }
  library_unlock();
  /* All marks come first: two of the streams may wrap one native queue. */
  LIST_FOR_EACH(struct passage, passage, issued, issued) {
    place_mark(passage);
  }
  LIST_FOR_EACH(struct passage, passage, issued, issued) {
    place_hold(passage);
  }
  library_lock();
  error->result = ecclSuccess;
  struct issuer issuer = {{is_issuer_free, issuer_context, NULL, NEVER}, .error = error};
  list_init(&issuer.passages);
  for (struct passage *passage; (passage = LIST_POP(issued, struct passage, issued));) {
    if (passage->error.result && !error->result)
      *error = passage->error;
    if (blocks_issuer(passage->device, passage->needs)) {
      passage->issuer = &issuer;
      list_append(&issuer.passages, &passage->issued);
    }
    announce(passage);
  }
  library_wake_sleepers();
  if (!is_issuer_free(&issuer.wait))
    progress_wait(&issuer.wait);
  return error->result;
}

/* ---- A passage's life ---- */

ecclResult_t passage_create(struct job *job, enum passage_needs needs, struct error *error) {
  struct device_stream *device = job->stream->device;
  if (blocks_issuer(device, needs))
    TRY(progress_check_may_block(error));
  struct passage *passage = calloc(1, sizeof *passage);
  if (!passage)
    return error_no_memory(error);
  job->passage = passage;
  passage->device = device;
  passage->job = job;
  passage->needs = needs;
  list_init(&passage->legs);
  return ecclSuccess;
}

ecclResult_t passage_add_operation(struct passage *passage, struct operation *operation,
                                   struct error *error) {
  TRY(legs_add(&passage->legs, operation, error));
  passage->running_legs++;
  int timeout_ms = operation->timeout_ms;
  if (timeout_ms == ECCL_CONFIG_UNDEF_INT)
    timeout_ms = operation->comm->context->timeout_ms;
  if (timeout_ms && (!passage->timeout_ms || timeout_ms < passage->timeout_ms))
    passage->timeout_ms = timeout_ms;
  return ecclSuccess;
}

void passage_discard(struct passage *passage) {
  if (passage)
    legs_free(&passage->legs);
  free(passage);
}

void passages_init(struct device_stream *device) {
  device->depot.queue = &device->queue;
  device->watch.run = watch_marks;
  list_init(&device->marked);
  list_init(&device->ended);
}

void passages_finish(struct device_stream *device) {
  while (device->is_watching || !queue_is_idle(&device->queue))
    queue_sleep(&device->queue, NEVER);
  free_ended(device);
}
