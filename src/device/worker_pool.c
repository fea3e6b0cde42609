#include "device/worker_pool.h"

#include "base/clock.h"
#include "base/fork.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/system.h"

#include <semaphore.h>
#include <stdlib.h>

struct worker {
  struct worker *next, *next_idle;
  pthread_t thread;
  sem_t wakeup;
};

static struct worker_pool {
  int users, unfinished;
  bool stopping;
  struct list items;
  struct worker *workers;
  struct worker *idle; /* a stack, so that the thread with the warmest cache runs next */
} pool = {.items = LIST_INITIALIZER(pool.items)};

AFTER_FORK_IN_CHILD() {
  pool = (struct worker_pool){.items = LIST_INITIALIZER(pool.items)};
}

static void wait_for_work(struct worker *worker) {
  worker->next_idle = pool.idle;
  pool.idle = worker;
  library_unlock();
  while (sem_wait(&worker->wakeup) != 0)
    continue;
  library_lock();
}

static bool wake_idle_worker(void) {
  struct worker *worker = pool.idle;
  if (worker) {
    pool.idle = worker->next_idle;
    sem_post(&worker->wakeup);
  }
  return worker != NULL;
}

static void *worker_main(void *worker) {
  library_lock();
  while (!pool.stopping) {
    struct work_item *work = LIST_POP(&pool.items, struct work_item, link);
    if (work) {
      work->run(work);
      pool.unfinished--;
    } else {
      wait_for_work(worker);
    }
  }
  library_unlock();
  return NULL;
}

static ecclResult_t spawn_worker(struct error *error) {
  struct worker *worker = malloc(sizeof *worker);
  if (!worker)
    return error_no_memory(error);
  sem_init(&worker->wakeup, 0, 0);
  if (thread_start(&worker->thread, "eccl-device", worker_main, worker, error)) {
    free(worker);
    return error->result;
  }
  worker->next = pool.workers;
  pool.workers = worker;
  return ecclSuccess;
}

void worker_pool_submit(struct work_item *work) {
  ASSERT_LOCKED();
  list_append(&pool.items, &work->link);
  pool.unfinished++;
  struct error error;
  if (!wake_idle_worker() && spawn_worker(&error))
    LOG(LOG_WARN, "a device stream must wait until a worker thread is free: %s", error.text);
}

bool worker_pool_is_busy(void) {
  return pool.unfinished > 0;
}

ecclResult_t worker_pool_acquire(struct error *error) {
  while (pool.stopping)
    library_sleep(clock_now() + SECOND);
  if (!pool.users)
    TRY(spawn_worker(error));
  pool.users++;
  return ecclSuccess;
}

void worker_pool_release(void) {
  assert(pool.users > 0);
  if (--pool.users)
    return;
  pool.stopping = true;
  while (wake_idle_worker())
    continue;
  library_unlock();
  for (struct worker *worker; (worker = pool.workers);) {
    pool.workers = worker->next;
    pthread_join(worker->thread, NULL);
    sem_destroy(&worker->wakeup);
    free(worker);
  }
  library_lock();
  pool.stopping = false;
  library_wake_sleepers();
}
