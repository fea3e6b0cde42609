#include "core/team.h"

#include "base/array.h"
#include "base/fork.h"
#include "base/lock.h"
#include "base/settings.h"
#include "base/system.h"
#include "base/wait.h"
#include "topology/host.h"

#include <sched.h>
#include <semaphore.h>

/* Long calls tend to come in a row, so a thread polls for this long before it sleeps. */
#define POLLING_TIME (200 * MICROSECOND)

struct member {
  _Alignas(SHARING_DISTANCE) sem_t start;
  struct team *team;
  pthread_t thread;
};

struct team {
  atomic_int unfinished;
  int size;
  /* Of the current run. */
  ecclWork_t work; /* NULL ends the threads */
  void *job;
  int threads;
  struct member members[MAX_THREADS]; /* the first stands for the caller, and is unused */
};

static struct { _Alignas(SHARING_DISTANCE) struct team *team; } idle[MAX_ARENAS];

AFTER_FORK_IN_CHILD() {
  for (int number = 0; number < MAX_ARENAS; number++) {
    if (idle[number].team) {
      free(idle[number].team);
      idle[number].team = NULL;
    }
  }
}

/* Waking a thread takes microseconds, so each one wakes two more. */
static void start_children(struct team *team, int number) {
  for (int child = 2 * number + 1; child <= 2 * number + 2 && child < team->threads; child++)
    sem_post(&team->members[child].start);
}

static void await_start(struct member *member) {
  int64_t until = clock_now() + POLLING_TIME;
  for (struct backoff backoff = {0}; backoff_may_spin() && clock_now() < until;) {
    if (sem_trywait(&member->start) == 0)
      return;
    if (!backoff_spin(&backoff))
      sched_yield();
  }
  while (sem_wait(&member->start) != 0) {
  }
}

/* OpenMP's runtimes may bind the program's thread to one of the rank's cores. */
static void widen_affinity(int number) {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0 && CPU_COUNT(&cores) <= number) {
    host_cores_of_process(&cores);
    sched_setaffinity(0, sizeof cores, &cores);
  }
}

static void *member_main(void *argument) {
  struct member *member = argument;
  struct team *team = member->team;
  int number = (int)(member - team->members);
  widen_affinity(number);
  for (;;) {
    await_start(member);
    start_children(team, number);
    if (!team->work)
      return NULL;
    team->work(team->job, number, team->threads);
    atomic_fetch_sub_explicit(&team->unfinished, 1, memory_order_release);
  }
}

static void grow(struct team *team, int size) {
  for (struct error error; team->size < size; team->size++) {
    struct member *member = &team->members[team->size];
    member->team = team;
    sem_init(&member->start, 0, 0);
    if (team->size && thread_start(&member->thread, "eccl-stripe", member_main, member, &error))
      return;
  }
}

static void run(struct team *team, ecclWork_t work, void *job, int most) {
  grow(team, most);
  team->work = work;
  team->job = job;
  team->threads = most < team->size ? most : team->size;
  atomic_store_explicit(&team->unfinished, team->threads - 1, memory_order_relaxed);
  start_children(team, 0);
  work(job, 0, team->threads);
  for (struct backoff backoff = {0}; atomic_load_explicit(&team->unfinished, memory_order_acquire);)
    if (!backoff_spin(&backoff))
      sched_yield();
}

static void team_free(struct team *team) {
  if (!team)
    return;
  team->work = NULL;
  team->threads = team->size;
  start_children(team, 0);
  for (int number = 1; number < team->size; number++)
    pthread_join(team->members[number].thread, NULL);
  free(team);
}

static struct team *exchange_idle(const struct arena *arena, struct team *team) {
  ASSERT_ARENA_LOCKED(arena);
  struct team *previous = idle[arena_number(arena)].team;
  idle[arena_number(arena)].team = team;
  return previous;
}

void team_run(const struct arena *arena, ecclWork_t work, void *job, int most) {
  struct team *team = exchange_idle(arena, NULL);
  struct arena *suspended = library_suspend();
  if (team || (team = calloc_apart(1, sizeof *team)))
    run(team, work, job, most);
  else
    work(job, 0, 1);
  library_resume(suspended);
  team_free(exchange_idle(arena, team));
}

void teams_trim(void) {
  for (int number = 0; number < MAX_ARENAS; number++)
    if (idle[number].team)
      team_free(exchange_idle(&arenas[number], NULL));
}
