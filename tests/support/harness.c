#include "support/harness.h"

#include "support/job_state.h"
#include "support/tables.h"

#include <fcntl.h>
#include <glob.h>
#include <malloc.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
  MAX_RUNS = 512,
  TIME_LIMIT_SECONDS = SANITIZED ? 120 : 60,
  MAX_SWEPT_RANKS = SANITIZED ? 5 : MAX_RANKS
};

/* The host of each rank in a mixed run. The hosts differ in size and their ranks are interleaved,
 * so that no code can rely on either. */
static const char mixed_hosts[MAX_RANKS + 1] = "abaacbaab";

struct run {
  char name[128];
  const struct test_case *test;
  const char *transport; /* NULL leaves the choice to the library */
  int ranks;
  bool mixed;
};

static struct run runs[MAX_RUNS];
static size_t run_count;

static int running_threads(void) {
  glob_t files;
  int count = 0;
  CHECK_EQUAL(glob("/proc/self/task/*/stat", 0, NULL, &files), 0);
  for (size_t i = 0; i < files.gl_pathc; i++) {
    FILE *file = fopen(files.gl_pathv[i], "r");
    char state = 0;
    count += file && fscanf(file, "%*s (%*[^)]) %c", &state) == 1 && state != 'S';
    if (file)
      fclose(file);
  }
  globfree(&files);
  return count;
}

pid_t fork_dependent(void) {
  /* A sanitizer's allocator stays locked in the child if another thread was inside it. */
  EVENTUALLY(!SANITIZED || running_threads() <= 1);
  pid_t parent = getpid();
  fflush(NULL);
  pid_t child = fork();
  CHECK(child >= 0);
  if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent))
    _exit(EXIT_FAILURE);
  return child;
}

static void clear_settings(void) {
  for (char **entry = environ; *entry;) {
    if (strncmp(*entry, "ECCL_", strlen("ECCL_")) != 0) {
      entry++;
      continue;
    }
    char *name = strndup(*entry, strcspn(*entry, "="));
    unsetenv(name);
    free(name);
    entry = environ;
  }
}

static _Noreturn void run_rank(const struct run *run, int rank, int output, int log) {
  dup2(output, STDOUT_FILENO);
  dup2(log, STDERR_FILENO);
  my_rank = rank;
  rank_count = run->ranks;
  set_variable("ECCL_SOCKET_IFNAME", "lo");
  set_variable("ECCL_TRANSPORT", run->transport);
  set_variable("ECCL_OFI_PROVIDER", table_fabric());
  if (run->mixed)
    set_variable("ECCL_HOSTID", (char[]){mixed_hosts[rank], '\0'});
  run->test->body();
  exit(EXIT_SUCCESS);
}

static bool ended_well(int rank, int status) {
  if (WIFEXITED(status) ? WEXITSTATUS(status) == 0 : job_state->meant_to_die[rank])
    return true;
  if (WIFEXITED(status))
    fprintf(stderr, "rank %d exited with status %d\n", rank, WEXITSTATUS(status));
  else
    fprintf(stderr, "rank %d: %s\n", rank, strsignal(WTERMSIG(status)));
  return false;
}

/* Stops at the first rank that fails. The ranks that have ended become 0 in `pids`. */
static bool reap_ranks(pid_t *pids, int ranks) {
  const char *wanted = getenv("TEST_TIME_LIMIT");
  double limit = wanted ? strtod(wanted, NULL) : TIME_LIMIT_SECONDS;
  double deadline = seconds_now() + limit;
  for (int running = ranks; running > 0; sleep_ms(2)) {
    for (int rank = 0; rank < ranks; rank++) {
      int status;
      if (!pids[rank] || waitpid(pids[rank], &status, WNOHANG) <= 0)
        continue;
      pids[rank] = 0;
      running--;
      if (!ended_well(rank, status))
        return false;
    }
    if (seconds_now() > deadline) {
      fprintf(stderr, "not finished after %g s\n", limit);
      return false;
    }
  }
  return true;
}

static void kill_ranks(const pid_t *pids, int ranks) {
  for (int rank = 0; rank < ranks; rank++)
    if (pids[rank])
      kill(pids[rank], SIGKILL);
  for (int rank = 0; rank < ranks; rank++) {
    if (pids[rank])
      waitpid(pids[rank], NULL, 0);
    if (job_state->activity[rank][0])
      fprintf(stderr, "rank %d was last at: %s\n", rank, job_state->activity[rank]);
  }
}

/* libfabric's shm provider names a file after each process, and a kill leaves that behind. */
static void remove_fabric_files(pid_t pid) {
  char pattern[64];
  snprintf(pattern, sizeof pattern, "/dev/shm/eccl-%d:%d:*", pid, getuid());
  glob_t files;
  for (size_t i = 0, found = glob(pattern, 0, NULL, &files) == 0; found && i < files.gl_pathc; i++)
    unlink(files.gl_pathv[i]);
  globfree(&files);
}

/* The ranks' standard error is shown only for a failed case, since passing cases provoke many
 * errors. */
static void show_log(int log) {
  char text[4 * KIB];
  lseek(log, 0, SEEK_SET);
  for (ssize_t length; (length = read(log, text, sizeof text)) > 0;)
    fwrite(text, 1, (size_t)length, stderr);
}

/* Returns whether it passed. */
static bool run_job(const struct run *run) {
  memset(job_state, 0, sizeof *job_state);
  int output = memfd_create("standard output", MFD_CLOEXEC);
  int log = memfd_create("standard error", MFD_CLOEXEC);
  CHECK(output >= 0 && log >= 0 && fcntl(log, F_SETFL, O_APPEND) == 0);

  pid_t pids[RANK_CAPACITY] = {0};
  for (int rank = 0; rank < run->ranks; rank++) {
    pids[rank] = fork_dependent();
    if (pids[rank] == 0)
      run_rank(run, rank, output, log);
  }
  pid_t started[RANK_CAPACITY];
  memcpy(started, pids, sizeof pids);
  bool passed = reap_ranks(pids, run->ranks);
  if (!passed) {
    kill_ranks(pids, run->ranks);
    show_log(log);
  }
  close(log);
  for (int rank = 0; table_fabric() && rank < run->ranks; rank++)
    remove_fabric_files(started[rank]);

  off_t bytes_on_standard_output = lseek(output, 0, SEEK_END);
  close(output);
  if (bytes_on_standard_output)
    fputs("a rank has written to its standard output\n", stderr);
  return passed && !bytes_on_standard_output;
}

static void add_run(const struct test_case *test, int ranks, const char *transport, bool mixed) {
  CHECK(run_count < MAX_RUNS);
  struct run *run = &runs[run_count++];
  *run = (struct run){.test = test, .ranks = ranks, .transport = transport, .mixed = mixed};
  const char *unforced = mixed ? "mixed" : "default";
  snprintf(run->name, sizeof run->name, "%s/%s/%d", test->name, transport ? transport : unforced,
           ranks);
}

static void add_runs(const struct test_case *test) {
  int ranks = test->ranks;
  do {
    if (!test->everywhere || ranks == 1) {
      add_run(test, ranks, NULL, false);
      continue;
    }
    for (int i = 0; table_transport(i); i++)
      add_run(test, ranks, table_transport(i), false);
    if (ranks >= 3)
      add_run(test, ranks, NULL, true);
  } while (++ranks <= test->up_to && ranks <= MAX_SWEPT_RANKS);
}

static bool has_all_words(const char *name, int argc, char **argv) {
  for (int i = 1; i < argc; i++)
    if (!strstr(name, argv[i]))
      return false;
  return true;
}

static bool is_software(const char *provider) {
  return strncmp(provider, "tcp", strlen("tcp")) == 0 || strcmp(provider, "shm") == 0 ||
         strcmp(provider, "strict") == 0;
}

static void ignore_item(const ecclInfo_t *item, void *unused) {
  (void)item;
  (void)unused;
}

int run_cases(const struct test_case *cases, size_t count, int argc, char **argv) {
  clear_settings();
  /* Reuse freed memory: page faults on every new buffer would take longer than most calls do. */
  mallopt(M_MMAP_THRESHOLD, 32 * MIB);
  mallopt(M_TRIM_THRESHOLD, 256 * MIB);
  /* Load libfabric before forking, since that would take each rank longer than most cases do.
   * A card's provider must not be, because the ranks would then share its descriptors. */
  if (table_fabric() && is_software(table_fabric()))
    SUCCEEDS(ecclGetInfo(ecclInfoFabricProviders, ignore_item, NULL));
  job_state =
      mmap(NULL, sizeof *job_state, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  CHECK(job_state != MAP_FAILED);
  for (size_t i = 0; i < count; i++)
    add_runs(&cases[i]);

  int selected = 0;
  int failed = 0;
  for (const struct run *run = runs; run < runs + run_count; run++) {
    if (!has_all_words(run->name, argc, argv))
      continue;
    selected++;
    if (run->test->skip) {
      printf("[  SKIPPED ] %s\n", run->name);
      continue;
    }
    printf("[ RUN      ] %s\n", run->name);
    bool passed = run_job(run);
    printf("%s %s\n", passed ? "[       OK ]" : "[  FAILED  ]", run->name);
    failed += !passed;
  }
  if (selected == 0)
    fputs("no case has all of those words in its name\n", stderr);
  printf("%d of %d cases failed\n", failed, selected);
  return selected && !failed ? EXIT_SUCCESS : EXIT_FAILURE;
}
