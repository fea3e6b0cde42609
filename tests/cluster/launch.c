#include "cluster/launch.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

static struct {
  ecclUniqueId id;
  atomic_bool has_id;
} * shared;

void *allocate_shared(size_t bytes) {
  void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  CHECK(memory != MAP_FAILED);
  return memory;
}

ecclUniqueId launched_id(void) {
  return shared->id;
}

static _Noreturn void run_rank(void (*body)(int rank), int rank) {
  if (!shared->has_id) {
    SUCCEEDS(ecclGetUniqueId(&shared->id));
    shared->has_id = true;
  }
  body(rank);
  exit(EXIT_SUCCESS);
}

void launch(void (*body)(int rank), struct launch job) {
  shared = allocate_shared(sizeof *shared);
  CHECK_EQUAL(setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, 1024}), 0);
  if (fork_dependent() == 0)
    run_rank(body, job.id_creator);
  EVENTUALLY(shared->has_id);
  for (int rank = 0; rank < job.ranks; rank++)
    if (rank != job.id_creator && fork_dependent() == 0)
      run_rank(body, rank);
  for (int ended = 0; ended < job.ranks - (job.victim != NOBODY);) {
    int status;
    CHECK(wait(&status) > 0);
    if (WIFEXITED(status))
      CHECK_EQUAL(WEXITSTATUS(status), EXIT_SUCCESS);
    else if (job.victim == NOBODY || WTERMSIG(status) != SIGKILL)
      FAIL("a rank was ended by signal %d", WTERMSIG(status));
    ended += WIFEXITED(status);
  }
}
