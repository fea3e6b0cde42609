#include "device/worker_pool.h"

#include "base/clock.h"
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

static struct crew {
  int users;
  bool stopping;
  struct list chores;
  struct worker *workers;
  struct worker *idle; /* the last to finish comes first, being the warmest */
} crew = {.chores = LIST_INITIALIZER(crew.chores)};

static void forget_in_child(void) {
  crew = (struct crew){.chores = LIST_INITIALIZER(crew.chores)};
}

__attribute__((constructor)) static void prepare_for_forks(void) {
  pthread_atfork(NULL, NULL, forget_in_child);
}

static void rest(struct worker *worker) {
  worker->next_idle = crew.idle;
  crew.idle = worker;
  library_unlock();
  while (sem_wait(&worker->summons) != 0)
    continue;
  library_lock();
}

static bool summon(void) {
  struct worker *worker = crew.idle;
  if (worker) {
    crew.idle = worker->next_idle;
    sem_post(&worker->summons);
  }
  return worker != NULL;
}

static void *work(void *worker) {
  library_lock();
  while (!crew.stopping) {
    struct chore *chore = LIST_POP(&crew.chores, struct chore, link);
    if (chore)
      chore->run(chore);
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
  worker->next = crew.workers;
  crew.workers = worker;
  return ecclSuccess;
}

void crew_assign(struct chore *chore) {
  list_append(&crew.chores, &chore->link);
  struct error error;
  if (!summon() && hire(&error))
    LOG(LOG_WARN, "a device stream has to wait for a free thread: %s", error.text);
}

ecclResult_t crew_acquire(struct error *error) {
  while (crew.stopping)
    library_sleep(clock_now() + SECOND);
  if (!crew.users)
    TRY(hire(error));
  crew.users++;
  return ecclSuccess;
}

void crew_release(void) {
  if (--crew.users)
    return;
  crew.stopping = true;
  while (summon())
    continue;
  library_unlock();
  for (struct worker *worker; (worker = crew.workers);) {
    crew.workers = worker->next;
    pthread_join(worker->thread, NULL);
    sem_destroy(&worker->summons);
    free(worker);
  }
  library_lock();
  crew.stopping = false;
  library_wake_sleepers();
}
