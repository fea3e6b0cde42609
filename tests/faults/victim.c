#include "faults/victim.h"

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

/* Sanitizers slow every step of a rank, and leak checks its end. */
#define LENIENCE (SANITIZED ? 4 : 1)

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
  meet();
}

/* As in ps; 'X' once the process is gone. */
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

void stop_rank(int victim) {
  share_pids();
  if (my_rank != victim)
    EVENTUALLY(state_of(victim) == 'T');
  else
    raise(SIGSTOP);
}

void resume_rank(int victim) {
  /* Another rank may have resumed it already, and it may have ended since. */
  CHECK(kill(pids[victim], SIGCONT) == 0 || state_of(victim) == 'X');
}

void meet_without(unsigned absent, int milestone) {
  mark(milestone);
  await_marks(milestone, rank_count - __builtin_popcount(absent));
}

void check_blame(const char *text, int victim) {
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

void start_clock(void) {
  started_at = seconds_now();
}

void check_within(double seconds) {
  double taken = seconds_now() - started_at;
  if (taken > seconds * LENIENCE)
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
