/* A task runs requests, in short turns that never block. There is one for each context's
 * collectives (schedule/executor.h) and one for each communicator's sends and receives (p2p/p2p.h).
 * The failure detector is a task too, without requests.
 *
 * core/drivers.h decides which thread gives the turns. A task gets one turn at a time, and keeps
 * its channels to itself during that turn.
 *
 * A waiting thread may claim a task. It alone then gives the turns, and needs only the lock of the
 * task's arena for them. A request that is submitted under that lock to an idle communicator makes
 * the task private: it is claimed, and is in none of the process's lists, so that the call can run
 * to its end without the library lock. If that call is on a stream, the task stays parked in its
 * arena until a thread waits for it. Everything else here needs the library lock. */
#ifndef ECCL_CORE_TASK_H
#define ECCL_CORE_TASK_H

#include "core/request.h"

struct task_operations {
  /* Takes note of a request that has been started. May be NULL. */
  void (*start)(struct request *request);
  /* Takes one turn, and returns whether it made progress. It may release the lock. */
  bool (*advance)(struct task *task);
  /* Looks for stalls. Called at each tick of the progress thread while the task is scheduled. */
  void (*inspect)(struct task *task, int64_t now);
  /* The peer that held up the last turn, or a negative number. May be NULL. */
  int (*awaited)(const struct task *task);
};

struct task {
  struct list link, parked_link;
  int64_t parked_at;
  const struct task_operations *operations;
  struct comm_shared *shared;
  struct list finished; /* requests that have ended in this turn */
  int waiters; /* threads that are waiting for this very task; other threads leave it to them */
  bool may_be_claimed; /* its channels are all in shared memory; set by its owner */
  bool is_scheduled, is_claimed, is_private, running;
  /* For a waiter that sleeps, and would rather give the turns itself once there is progress. */
  bool has_sleeper, has_moved;
  bool is_blocked;    /* its last turn made no progress */
  int64_t counted_at; /* up to this time, that wait is in `waited_for` */
  int64_t busy_time;  /* spent in turns that made progress; counted only while tracing */
};

void task_init(struct task *task, const struct task_operations *operations,
               struct comm_shared *shared);

/* A task gets turns while it is scheduled. It unschedules itself when it has nothing left to do. */
void task_schedule(struct task *task);
void task_unschedule(struct task *task);

static inline bool task_is_scheduled(const struct task *task) {
  return task->is_scheduled;
}

static inline bool task_is_parked(const struct task *task) {
  return !list_empty(&task->parked_link);
}

/* Keep other threads from giving the task a turn, for a caller that uses its channels directly. */
void task_enter(struct task *task);
void task_leave(struct task *task);

/* Makes the request one of the task's, and appends it to `queue`. */
void task_submit(struct task *task, struct request *request, struct list *queue);
/* For the owner of a submitted request, once its buffers are ready. */
void task_start(struct request *request);
/* For the task, during its turn. A request that has `failed` ends with request_error. The owner's
 * `done` is called after the turn. */
void task_finish(struct request *request, bool failed);

/* For a scheduled task that is not claimed. */
void task_claim(struct task *task);
/* Needs no more than the arena's lock if the task is private. */
void task_unclaim(struct task *task);
/* For a private task whose thread returns to the program without waiting. */
void task_park(struct task *task, int64_t now);
/* Returns whether the task was parked. If so, the caller now has its claim. */
bool task_unpark(struct task *task);
/* Ends the task's privacy, if it has any, because another thread or job now depends on it. */
void task_make_public(struct task *task);
/* Does so for all parked tasks. Returns when the first of them was parked, or 0 for none. */
int64_t tasks_make_parked_public(void);
/* Whether any task has been parked since the previous call. */
bool tasks_were_parked(void);
/* Gives a turn to a task that this thread has claimed. Returns whether there was any progress. It
 * may exchange the arena's lock for the library lock. */
bool task_advance_claimed(struct task *task);

/* Whether any task of the process is scheduled and not private. */
bool tasks_are_scheduled(void);
/* How many of those are not claimed. */
int tasks_unclaimed(void);
/* Gives one turn to `own`, which may be NULL, and to every scheduled task that has no waiters,
 * unless they are claimed. Then serves the connections that they wait for. Returns whether there
 * was any progress. */
bool tasks_advance(struct task *own);
void tasks_inspect(int64_t now);

#endif
