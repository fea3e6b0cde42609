#include "sequence.h"

#include "replay_log.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

/* Copying an input of this size costs next to nothing. */
#define SHORT_INPUT_BYTES 256

/* Above these sizes, a barrier at the end of a call costs less than logging its input. MPI's
 * rendezvous protocol also makes such a sender wait for its receivers, so no program relies on
 * running ahead. */
#define BARRIER_BYTES_ON_ONE_HOST ((size_t)16 << 10)
#define BARRIER_BYTES_BETWEEN_HOSTS ((size_t)512 << 10)

/* Consecutive calls that do not synchronize overlap in time, and a barrier prevents that. So a run
 * of such calls has a barrier only after this many bytes. The inputs that are logged between two
 * barriers then still fit the cache. */
#define BYTES_BETWEEN_BARRIERS ((size_t)200 << 10)

#define MONITOR_INTERVAL_US 50000

struct sequence {
  atomic_bool is_busy; /* a lock on the fields below, shared with the bridge's threads */
  ecclComm_t comm;
  MPI_Comm mpi;
  uint64_t returned_calls;     /* calls that the program has returned from */
  uint64_t next_call;          /* the number of the next call to run on `comm` */
  uint64_t lockstep_end;       /* calls with a lower number run in lockstep */
  bool may_be_ahead;           /* a peer may not yet have made the program's latest call */
  bool is_unrecoverable;       /* a rank has died, or no new communicator could be made */
  bool peer_survives_errors;   /* decided at the first call, and equal on all ranks */
  bool survives_errors;        /* the program's error handler returns, here or on a peer */
  unsigned errhandler_changes; /* the global count when `survives_errors` was computed */
  size_t barrier_bytes;        /* a longer call may end with a barrier; the same on all ranks */
  struct replay_log log;
  LIST_ENTRY(sequence) link;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, sequence) monitored;
static bool has_monitor;
static atomic_int sequence_count;
static atomic_uint errhandler_changes = 1;

static bool try_acquire(struct sequence *sequence) {
  return !atomic_exchange_explicit(&sequence->is_busy, true, memory_order_acquire);
}

static void acquire(struct sequence *sequence) {
  while (!try_acquire(sequence))
    bridge_pause();
}

static void release(struct sequence *sequence) {
  atomic_store_explicit(&sequence->is_busy, false, memory_order_release);
}

/* ---- Recovering ---- */

/* Sets `next_call` to the earliest call that any rank has not completed, and extends the lockstep
 * past the latest one.
 *
 * If the earliest call was already in lockstep, no other call was under way. That call has then
 * either failed itself or completed on all ranks, so it is skipped. Otherwise another call's
 * failure may have interrupted it, so it is repeated. */
static bool agree_on_next_call(struct sequence *sequence) {
  uint64_t maxima[] = {~sequence->next_call, sequence->next_call, sequence->lockstep_end};
  if (ecclAllReduce(maxima, maxima, LENGTH(maxima), ecclUint64, ecclMax, sequence->comm, NULL))
    return false;
  uint64_t earliest = ~maxima[0];
  sequence->next_call = earliest < maxima[2] ? earliest + 1 : earliest;
  sequence->lockstep_end = maxima[1] < maxima[2] ? maxima[2] : maxima[1] + 1;
  return true;
}

/* Replaces the failed ECCL communicator by a shrink that excludes no rank. A failure reaches all
 * ranks, so all ranks call this. The shrink fails if a rank has died. */
COLD static void rebuild_comm(struct sequence *sequence) {
  bool has_agreed = false;
  do {
    ecclComm_t failed = sequence->comm;
    ecclComm_t rebuilt = NULL;
    ecclCommRevoke(failed, 0);
    if (ecclCommShrink(failed, NULL, 0, &rebuilt, NULL, ECCL_SHRINK_ABORT) != ecclSuccess) {
      sequence->is_unrecoverable = true;
      return;
    }
    sequence->comm = rebuilt;
    has_agreed = agree_on_next_call(sequence);
    ecclCommAbort(failed);
  } while (!has_agreed || ecclBarrier(sequence->comm, NULL) != ecclSuccess);
}

/* Repeats a call that has already returned to the program, and discards the output. */
COLD static ecclResult_t replay(const struct sequence *sequence) {
  struct call call;
  if (!replay_log_find(&sequence->log, sequence->next_call, &call))
    return ecclInvalidUsage;
  call.recv.data = malloc(call_bytes(&call, &call.recv) + 1);
  ecclResult_t result = call.recv.data ? call_issue(&call, sequence->comm) : ecclSystemError;
  free(call.recv.data);
  return result;
}

/* Repeats, in lockstep, the returned calls that a peer has not completed. */
static void replay_returned_calls(struct sequence *sequence) {
  while (sequence->next_call < sequence->returned_calls && !sequence->is_unrecoverable) {
    if (replay(sequence) == ecclSuccess && ecclBarrier(sequence->comm, NULL) == ecclSuccess)
      sequence->next_call++;
    else
      rebuild_comm(sequence);
  }
}

static void recover(void *argument) {
  struct sequence *sequence = argument;
  rebuild_comm(sequence);
  replay_returned_calls(sequence);
  release(sequence);
}

static bool has_failed(const struct sequence *sequence) {
  ecclResult_t error = ecclSuccess;
  ecclCommGetAsyncError(sequence->comm, &error);
  return error != ecclSuccess;
}

/* Starts recovery on idle communicators. The program may be blocked in MPI, waiting for the very
 * rank that needs this rank to recover. Each recovery gets its own thread, because it may wait for
 * a long time for the peers' programs. */
static void monitor_failures(void *unused) {
  (void)unused;
  for (bool continues = true; continues;) {
    usleep(MONITOR_INTERVAL_US);
    pthread_mutex_lock(&mutex);
    for (struct sequence *each = LIST_FIRST(&monitored); each; each = LIST_NEXT(each, link))
      if (try_acquire(each) &&
          (each->is_unrecoverable || !has_failed(each) || !bridge_start_thread(recover, each)))
        release(each);
    continues = has_monitor = !LIST_EMPTY(&monitored);
    pthread_mutex_unlock(&mutex);
  }
}

/* ---- Running ---- */

void sequences_note_errhandler_change(void) {
  errhandler_changes++;
}

COLD static void read_errhandler(struct sequence *sequence) {
  sequence->errhandler_changes = errhandler_changes;
  sequence->survives_errors =
      sequence->peer_survives_errors || !bridge_errors_are_fatal(sequence->mpi);
}

/* A call that ends with a barrier needs no log entry, because all peers have completed it before it
 * returns. */
static bool ends_with_barrier(const struct sequence *sequence, const struct call *call) {
  size_t bytes = call_agreed_bytes(call);
  /* A synchronizing call cannot overlap the next call anyway, so a barrier pays at a smaller
   * size. */
  if (call_synchronizes(call))
    return bytes > sequence->barrier_bytes / 2;
  return bytes > sequence->barrier_bytes &&
         sequence->returned_calls % (BYTES_BETWEEN_BARRIERS / bytes + 1) == 0;
}

/* A barrier before a long in-place call keeps earlier failures from interrupting it, so its input
 * need not be logged either. The barrier is needless after a call in lockstep, when no rank is
 * ahead. */
static bool begins_with_barrier(const struct sequence *sequence, const struct call *call) {
  return call_agreed_bytes(call) > BYTES_BETWEEN_BARRIERS && ends_with_barrier(sequence, call) &&
         sequence->may_be_ahead && sequence->returned_calls > sequence->lockstep_end &&
         !sequence->is_unrecoverable;
}

/* This barrier is an average, which the bridge never serves, so it cannot match a call of the
 * program on a peer. */
COLD static void await_earlier_calls(struct sequence *sequence) {
  uint8_t unused = 0;
  if (ecclAllReduce(&unused, &unused, 1, ecclUint8, ecclAvg, sequence->comm, NULL)) {
    rebuild_comm(sequence);
    replay_returned_calls(sequence);
  }
  sequence->may_be_ahead = false;
}

static bool is_long_input_needed(const struct sequence *sequence, const struct call *call,
                                 size_t bytes) {
  /* A peer's failure in an earlier call may interrupt this call after it has overwritten its
   * input. */
  if (call->overwrites_input &&
      (sequence->may_be_ahead || sequence->returned_calls < sequence->lockstep_end))
    return true;
  return !ends_with_barrier(sequence, call) &&
         bytes <= REPLAY_LOG_WINDOW_BYTES * (size_t)call->send.number;
}

/* Short inputs are logged even while errors are fatal. This rank may change its handler and then
 * fail while a peer is still inside the short call. */
static void log_input(struct sequence *sequence, const struct call *call) {
  size_t bytes = call_bytes(call, &call->send);
  if (call->local_error == ecclSuccess && (!bytes || call->send.data) &&
      (bytes <= SHORT_INPUT_BYTES ||
       (sequence->survives_errors && is_long_input_needed(sequence, call, bytes))))
    replay_log_append(&sequence->log, sequence->returned_calls, call);
}

/* The first attempt may have overwritten the input. */
static ecclResult_t retry(const struct sequence *sequence, const struct call *call) {
  struct call again = *call;
  if (call->overwrites_input && !replay_log_find(&sequence->log, sequence->returned_calls, &again))
    return ecclInvalidUsage;
  again.recv = call->recv;
  return call_issue(&again, sequence->comm);
}

/* Returns `failure` if the ranks come to skip the call. */
COLD static ecclResult_t recover_and_retry(struct sequence *sequence, struct call call,
                                           ecclResult_t failure) {
  do {
    rebuild_comm(sequence);
    replay_returned_calls(sequence);
    if (sequence->is_unrecoverable || sequence->next_call > sequence->returned_calls)
      return failure;
  } while (retry(sequence, &call) != ecclSuccess);
  return ecclSuccess;
}

/* Runs the barrier after a call that has succeeded on this rank. If the barrier fails, a peer may
 * need the call again, so the input is logged after all. */
COLD static void run_closing_barrier(struct sequence *sequence, struct call call) {
  bool is_in_lockstep = sequence->next_call < sequence->lockstep_end;
  bool has_passed = ecclBarrier(sequence->comm, NULL) == ecclSuccess;
  sequence->next_call += has_passed || !is_in_lockstep;
  if (has_passed) {
    replay_log_clear(&sequence->log);
    return;
  }
  if (!call.overwrites_input)
    replay_log_append(&sequence->log, sequence->returned_calls - 1, &call);
  rebuild_comm(sequence);
  replay_returned_calls(sequence);
}

static ecclResult_t run(struct sequence *sequence, const struct call *call) {
  if (begins_with_barrier(sequence, call))
    await_earlier_calls(sequence);
  ecclResult_t result = ecclRemoteError;
  if (sequence->next_call == sequence->returned_calls || sequence->is_unrecoverable) {
    /* An input that the call leaves intact is logged afterwards, when no peer is waiting. */
    if (call->overwrites_input)
      log_input(sequence, call);
    result = call_issue(call, sequence->comm);
    if (result != ecclSuccess && !sequence->is_unrecoverable)
      result = recover_and_retry(sequence, *call, result);
    if (result == ecclSuccess && !call->overwrites_input)
      log_input(sequence, call);
  }
  bool has_barrier = ends_with_barrier(sequence, call);
  sequence->returned_calls++;
  sequence->may_be_ahead = !has_barrier && !call_synchronizes(call);
  if (result != ecclSuccess)
    return result;
  if (has_barrier || sequence->next_call < sequence->lockstep_end) {
    run_closing_barrier(sequence, *call);
  } else {
    sequence->next_call++;
    if (!sequence->may_be_ahead)
      replay_log_rotate(&sequence->log);
  }
  return ecclSuccess;
}

ecclResult_t sequence_run(struct sequence *sequence, const struct call *call) {
  acquire(sequence);
  if (sequence->errhandler_changes !=
      atomic_load_explicit(&errhandler_changes, memory_order_relaxed))
    read_errhandler(sequence);
  uint64_t number = sequence->returned_calls;
  ecclResult_t result = run(sequence, call);
  release(sequence);
  bridge_end_call(number);
  return result;
}

/* ---- Creating and destroying ---- */

static size_t barrier_bytes_of(ecclComm_t comm) {
  int hosts = 0;
  ecclCommHostCount(comm, &hosts);
  return hosts == 1 ? BARRIER_BYTES_ON_ONE_HOST : BARRIER_BYTES_BETWEEN_HOSTS;
}

struct sequence *sequence_create(ecclComm_t comm, MPI_Comm mpi, bool peer_survives_errors) {
  pthread_mutex_lock(&mutex);
  has_monitor = has_monitor || bridge_start_thread(monitor_failures, NULL);
  struct sequence *sequence = has_monitor ? calloc(1, sizeof *sequence) : NULL;
  if (sequence) {
    sequence->comm = comm;
    sequence->mpi = mpi;
    sequence->peer_survives_errors = peer_survives_errors;
    sequence->barrier_bytes = peer_survives_errors ? barrier_bytes_of(comm) : SIZE_MAX;
    replay_log_init(&sequence->log, comm);
    LIST_INSERT_HEAD(&monitored, sequence, link);
    sequence_count++;
  }
  pthread_mutex_unlock(&mutex);
  return sequence;
}

static void destroy_now(struct sequence *sequence) {
  ecclCommDestroy(sequence->comm);
  replay_log_free(&sequence->log);
  free(sequence);
  sequence_count--;
}

/* Once a barrier has completed, no peer can need an earlier call again. */
static void destroy_after_barrier(void *argument) {
  struct sequence *sequence = argument;
  acquire(sequence);
  if (sequence->may_be_ahead && !sequence->is_unrecoverable)
    run(sequence, &(struct call){.kind = CALL_BARRIER});
  destroy_now(sequence);
}

/* Ranks may free their communicators in different orders, so waiting for peers here could
 * deadlock. */
void sequence_destroy(struct sequence *sequence) {
  bridge_count_served(sequence->returned_calls);
  pthread_mutex_lock(&mutex);
  LIST_REMOVE(sequence, link);
  pthread_mutex_unlock(&mutex);
  if (!sequence->may_be_ahead && try_acquire(sequence))
    destroy_now(sequence);
  else if (!bridge_start_thread(destroy_after_barrier, sequence))
    destroy_after_barrier(sequence);
}

void sequences_finish(void) {
  while (sequence_count)
    bridge_pause();
}
