/* A task is work that advances in short, non-blocking turns: one context's collectives, or one
 * family's messages or search for its dead. Any thread may give it a turn, but only one at a time.
 * Called with the library lock. */
#ifndef ECCL_CORE_TASK_H
#define ECCL_CORE_TASK_H

#include "core/request.h"

struct task {
  struct list link;
  struct comm_shared *shared;
  /* Returns whether anything moved. It may release the lock, but only if something does. */
  bool (*advance)(struct task *task);
  /* Called at each tick while the task is scheduled, to look for stalls. */
  void (*inspect)(struct task *task, int64_t now);
  int waiters; /* threads that wait for this task itself; others leave it to them */
  bool running;
  int64_t busy; /* the time of the turns in which it moved, if it is traced */
};

void task_schedule(struct task *task);
void task_retire(struct task *task);
bool tasks_exist(void);

/* Between these a thread has the task's channels to itself, even while it releases the lock. */
void task_enter(struct task *task);
void task_leave(struct task *task);

/* Ends a request, with its own error or else its context's if `failed`. Its owner hears after the
 * turn. */
void task_finish(struct request *request, bool failed);

/* Gives a turn to `own`, which may be NULL, and to each task that nobody attends. */
bool tasks_advance(struct task *own);
void tasks_inspect(int64_t now);

#endif
