/* A task runs requests, in short turns that never block. There is one for each context's
 * collectives (schedule/executor.h) and one for each communicator's sends and receives (p2p/p2p.h).
 * The failure detector is a task too, without requests.
 *
 * core/progress.h decides which thread gives the turns. A task gets one turn at a time, and keeps
 * its channels to itself during that turn. All of this is guarded by the library lock. */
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
};

struct task {
  struct list link;
  const struct task_operations *operations;
  struct comm_shared *shared;
  int waiters; /* threads that are waiting for this very task; other threads leave it to them */
  bool running;
  int64_t busy_time; /* spent in turns that made progress; counted only while tracing */
};

void task_init(struct task *task, const struct task_operations *operations,
               struct comm_shared *shared);

/* A task gets turns while it is scheduled. It unschedules itself when it has nothing left to do. */
void task_schedule(struct task *task);
void task_unschedule(struct task *task);

static inline bool task_is_scheduled(const struct task *task) {
  return !list_empty(&task->link);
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

/* Whether any task of the process is scheduled. */
bool tasks_are_scheduled(void);
/* Gives one turn to `own`, which may be NULL, and to every scheduled task that has no waiters.
 * Then serves the connections that they wait for. Returns whether there was any progress. */
bool tasks_advance(struct task *own);
void tasks_inspect(int64_t now);

#endif
