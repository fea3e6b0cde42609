#include "faults/victim.h"

#include "support/job_state.h"

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

/* Time limits are longer under sanitizers, which slow every step and check for leaks at exit. */
#define TIME_FACTOR (SANITIZED ? 4 : 1)

static pid_t *pids;
static double started_at;
static int log_file = -1;

__attribute__((constructor)) static void map_pids(void) {
  pids = mmap(NULL, MAX_RANKS * sizeof *pids, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
              -1, 0);
  CHECK(pids != MAP_FAILED);
}

void share_pids(void) {
  pids[my_rank] = getpid();
  job_barrier();
}

/* The state letter that ps shows, or 'X' once the process is gone. */
static char state_of(int rank) {
  char text[256];
  snprintf(text, sizeof text, "/proc/%d/stat", pids[rank]);
  FILE *file = fopen(text, "re");
  bool exists = file && fgets(text, sizeof text, file);
  if (file)
    fclose(file);
  return *(exists ? strrchr(text, ')') + 2 : "X");
}

void kill_ranks(unsigned victims) {
  share_pids();
  if (victims & RANK(my_rank))
    die();
  for (int rank = 0; rank < rank_count; rank++)
    EVENTUALLY(!(victims & RANK(rank)) || state_of(rank) == 'X');
  start_clock();
}

void kill_ranks_at_once(unsigned victims, int milestone) {
  if (victims & RANK(my_rank)) {
    job_state->meant_to_die[my_rank] = true;
    raise(SIGSTOP);
  }
  for (int rank = 0; rank < rank_count; rank++)
    EVENTUALLY(!(victims & RANK(rank)) || strchr("TX", state_of(rank)));
  job_barrier_without(victims, milestone);
  for (int rank = 0; my_rank == __builtin_ctz(~victims) && rank < rank_count; rank++)
    if (victims & RANK(rank) && state_of(rank) == 'T')
      kill(pids[rank], SIGKILL);
}

int die_after_idle_calls(void *calls_left) {
  int *left = calls_left;
  if (*left > 0 && --*left == 0)
    die();
  return 0;
}

void await_stop(int victim) {
  EVENTUALLY(state_of(victim) == 'T');
}

void stop_rank(int victim) {
  share_pids();
  if (my_rank != victim)
    await_stop(victim);
  else
    raise(SIGSTOP);
}

void job_barrier_without(unsigned absent, int milestone) {
  mark(milestone);
  await_marks(milestone, rank_count - __builtin_popcount(absent));
}

/* Only one rank sends SIGCONT. A second signal could arrive while the victim exits, and cancel the
 * stop that LeakSanitizer needs for its check. */
void resume_when_done(int victim, int milestone) {
  job_barrier_without(RANK(victim), milestone);
  if (my_rank == (victim + 1) % rank_count)
    CHECK_EQUAL(kill(pids[victim], SIGCONT), 0);
}

void check_names_rank(const char *text, int victim) {
  char host[48] = "";
  char who[128];
  /* With ECCL_HOSTID, each rank has a name of its own for its host. */
  if (!getenv("ECCL_HOSTID"))
    gethostname(host, sizeof host - 1);
  snprintf(who, sizeof who, "rank %d (pid %d on %s", victim, pids[victim], host);
  CHECK_CONTAINS(text, who);
  if (strstr(strstr(text, "(pid") + 1, "(pid"))
    FAIL("\"%s\" blames another rank too", text);
}

unsigned failed_ranks(ecclComm_t comm) {
  int ranks[MAX_RANKS];
  int count = -1;
  unsigned set = 0;
  SUCCEEDS(ecclCommGetFailedRanks(comm, ranks, MAX_RANKS, &count));
  for (int i = 0; i < count; i++) {
    CHECK(RANK(ranks[i]) > set);
    set |= RANK(ranks[i]);
  }
  return set;
}

ecclResult_t shrink_without(unsigned excluded, ecclComm_t comm, ecclComm_t *smaller,
                            const ecclConfig_t *config, int flags) {
  int ranks[MAX_RANKS];
  int count = 0;
  for (int rank = MAX_RANKS - 1; rank >= 0; rank--)
    if (excluded & RANK(rank))
      ranks[count++] = rank;
  *smaller = comm;
  ecclResult_t result = ecclCommShrink(comm, ranks, count, smaller, config, flags);
  CHECK_EQUAL(*smaller != NULL, result == ecclSuccess);
  return result;
}

ecclComm_t recover(ecclComm_t comm) {
  ecclComm_t smaller = NULL;
  ecclResult_t result = ecclRemoteError;
  for (int tries = 0; result == ecclRemoteError && tries < rank_count; tries++)
    result = shrink_without(failed_ranks(comm), comm, &smaller, NULL, ECCL_SHRINK_ABORT);
  SUCCEEDS(result);
  leave(comm);
  return smaller;
}

unsigned members_of(ecclComm_t comm) {
  unsigned members = RANK(my_rank);
  return ecclAllReduce(&members, &members, 1, ecclUint32, ecclSum, comm, NULL) ? 0 : members;
}

void start_clock(void) {
  started_at = seconds_now();
}

void check_within(double seconds) {
  double taken = seconds_now() - started_at;
  if (taken > seconds * TIME_FACTOR)
    FAIL("it took %.2f s, and may take %g", taken, seconds);
}

void capture_log(void) {
  char path[32];
  log_file = memfd_create("log", MFD_CLOEXEC);
  snprintf(path, sizeof path, "/proc/self/fd/%d", log_file);
  set_variable("ECCL_DEBUG_FILE", path);
}

const char *captured_log(void) {
  static char text[16 * KIB];
  ssize_t length = pread(log_file, text, sizeof text - 1, 0);
  CHECK(length >= 0);
  text[length] = '\0';
  return text;
}
