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
  sem_t summons;
};

static struct workers {
  int users;
  bool stopping;
  struct list chores;
  struct worker *workers;
  struct worker *idle; /* the last to finish comes first, being the warmest */
} workers = {.chores = LIST_INITIALIZER(workers.chores)};

AFTER_FORK_IN_CHILD() {
  workers = (struct workers){.chores = LIST_INITIALIZER(workers.chores)};
}

static void rest(struct worker *worker) {
  worker->next_idle = workers.idle;
  workers.idle = worker;
  library_unlock();
  while (sem_wait(&worker->summons) != 0)
    continue;
  library_lock();
}

static bool summon(void) {
  struct worker *worker = workers.idle;
  if (worker) {
    workers.idle = worker->next_idle;
    sem_post(&worker->summons);
  }
  return worker != NULL;
}

static void *work(void *worker) {
  library_lock();
  while (!workers.stopping) {
    struct work_item *work = LIST_POP(&workers.chores, struct work_item, link);
    if (work)
      work->run(work);
    else
      rest(worker);
  }
  library_unlock();
  return NULL;
}

static ecclResult_t hire(struct error *error) {
  struct worker *worker = malloc(sizeof *worker);
  if (!worker)
    return error_no_memory(error);
  sem_init(&worker->summons, 0, 0);
  if (thread_start(&worker->thread, "eccl-device", work, worker, error)) {
    free(worker);
    return error->result;
  }
  worker->next = workers.workers;
  workers.workers = worker;
  return ecclSuccess;
}

void worker_pool_submit(struct work_item *work) {
  list_append(&workers.chores, &work->link);
  struct error error;
  if (!summon() && hire(&error))
    LOG(LOG_WARN, "a device stream has to wait for a free thread: %s", error.text);
}

ecclResult_t worker_pool_acquire(struct error *error) {
  while (workers.stopping)
    library_sleep(clock_now() + SECOND);
  if (!workers.users)
    TRY(hire(error));
  workers.users++;
  return ecclSuccess;
}

void worker_pool_release(void) {
  if (--workers.users)
    return;
  workers.stopping = true;
  while (summon())
    continue;
  library_unlock();
  for (struct worker *worker; (worker = workers.workers);) {
    workers.workers = worker->next;
    pthread_join(worker->thread, NULL);
    sem_destroy(&worker->summons);
    free(worker);
  }
  library_lock();
  workers.stopping = false;
  library_wake_sleepers();
}
