/* Starts a job's ranks, injects faults, and checks that the ranks recover from each. */
#include "soak/soak.h"
#include "support/harness.h"
#include "support/hosts.h"
#include "support/job_state.h"
#include "support/many_cores.h"
#include "support/random.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { HANG_SECONDS = 60, FEWEST_RANKS = 3, MOST_RANKS = SANITIZED ? 5 : 8 };

/* An outage can cost a lost SYN or ARP request, each of which is repeated after a second. */
#define HOST_TIMEOUT "3"
#define LONGEST_OUTAGE_US 500000

struct job {
  struct shared_state *shared;
  struct totals *totals;
  uint64_t random;
  pid_t pids[MAX_RANKS];
  int hosts[MAX_RANKS]; /* with a network */
  unsigned hosts_cut_off;
  unsigned running;      /* not yet reaped */
  unsigned members;      /* not killed, frozen or cut off */
  int errors[MAX_RANKS]; /* as in the reports, before the latest fault */
  bool has_failed;
};

static void *map_shared(size_t bytes) {
  void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  CHECK(memory != MAP_FAILED);
  return memory;
}

static void start_rank(struct job *job, const struct configuration *configuration, int rank) {
  char host[] = {(char)('a' + draw_below(&job->random, 3)), '\0'};
  job->hosts[rank] = (int)draw_below(&job->random, HOSTS);
  if ((job->pids[rank] = fork_dependent()))
    return;
  my_rank = rank;
  set_variable("ECCL_SOCKET_IFNAME", "lo");
  set_variable("ECCL_TRANSPORT", configuration->transport);
  set_variable("ECCL_OFI_PROVIDER", configuration->provider);
  set_variable("ECCL_HOSTID", configuration->has_host_ids ? host : NULL);
  if (configuration->has_network) {
    enter_host(job->hosts[rank]);
    set_variable("ECCL_HOST_TIMEOUT", HOST_TIMEOUT);
  }
  if (configuration->has_cards)
    set_variable("FI_VERBS_IFACE", rank % 2 ? "roce1" : "roce0");
  if (configuration->has_threads) {
    make_up_cores(0, 64);
    set_variable("ECCL_THREADS", rank % 2 ? "3" : "4");
  }
  setenv("ECCL_DEBUG_FILE", "/dev/null", false);
  exit(run_rank(job->shared, configuration->has_threads));
}

/* ---- Watching ---- */

static void check_exit(struct job *job, int rank, int status) {
  bool was_killed =
      job->shared->victims & ~job->shared->frozen & ~job->shared->cut_off & RANK(rank);
  if (was_killed ? WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL : status == 0)
    return;
  fprintf(stderr, "rank %d ended with %s %d\n", rank, WIFEXITED(status) ? "status" : "signal",
          WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
  bool leaked = WIFEXITED(status) && WEXITSTATUS(status) == EXIT_LEAKED;
  ++*(leaked ? &job->totals->leaks : &job->totals->wrong_results);
  job->has_failed = true;
}

static void reap(struct job *job) {
  for (int rank = 0, status; rank < rank_count; rank++) {
    if (job->running & RANK(rank) && waitpid(job->pids[rank], &status, WNOHANG) > 0) {
      job->running &= ~RANK(rank);
      check_exit(job, rank, status);
    }
  }
}

static bool members_are_working(const struct job *job) {
  for (int rank = 0; rank < rank_count; rank++)
    if (job->members & RANK(rank) && job->shared->reports[rank].members != job->members)
      return false;
  return true;
}

static bool only_members_run(const struct job *job) {
  return job->running == job->members;
}

static bool none_runs(const struct job *job) {
  return !job->running;
}

static void await(struct job *job, bool (*condition)(const struct job *job)) {
  double deadline = seconds_now() + HANG_SECONDS;
  for (reap(job); !job->has_failed && !condition(job); reap(job)) {
    sleep_ms(1);
    if (seconds_now() > deadline) {
      fprintf(stderr, "no end after %d s\n", HANG_SECONDS);
      job->totals->hangs++;
      job->has_failed = true;
    }
  }
}

static void reconnect(struct job *job) {
  if (job->hosts_cut_off)
    reconnect_hosts(job->hosts_cut_off);
  job->hosts_cut_off = 0;
}

/* Frozen ranks and lost hosts return only after the others have recovered, so that any late write
 * shows. */
static void await_recovery(struct job *job) {
  for (int rank = 0; rank < rank_count; rank++)
    job->shared->reports[rank].members = 0;
  await(job, members_are_working);
  if (job->hosts_cut_off && draw_below(&job->random, 2))
    reconnect(job);
  for (int rank = 0; rank < rank_count; rank++)
    if (job->running & job->shared->frozen & RANK(rank))
      kill(job->pids[rank], SIGCONT);
  await(job, only_members_run);
  reconnect(job);
}

/* ---- Faults ---- */

static void sleep_up_to(struct job *job, int log2_microseconds) {
  usleep(draw_below(&job->random, (uint64_t)2 << draw_below(&job->random, log2_microseconds)));
}

static int draw_member(struct job *job) {
  int rank = 0;
  do
    rank = (int)draw_below(&job->random, rank_count);
  while (!(job->members & RANK(rank)));
  return rank;
}

static void pause_rank(struct job *job) {
  pid_t pid = job->pids[draw_member(job)];
  kill(pid, SIGSTOP);
  usleep(draw_below(&job->random, 400000));
  kill(pid, SIGCONT);
  job->totals->pauses++;
}

static void kill_or_freeze(struct job *job, bool is_sole) {
  int rank = draw_member(job);
  bool freezes = draw_below(&job->random, 3) == 0;
  job->members &= ~RANK(rank);
  /* With so short a timeout, a rank that is not being scheduled may be blamed instead of the frozen
   * rank. */
  job->shared->sole_victim = is_sole && !freezes ? job->pids[rank] : 0;
  job->shared->victims |= RANK(rank);
  kill(job->pids[rank], freezes ? SIGSTOP : SIGKILL);
  /* The rank is marked as frozen only once it has stopped. Otherwise it could see the mark and
   * exit. */
  if (freezes && waitid(P_PID, job->pids[rank], &(siginfo_t){0}, WSTOPPED | WEXITED | WNOWAIT) == 0)
    job->shared->frozen |= RANK(rank);
  ++*(freezes ? &job->totals->freezes : &job->totals->kills);
}

static bool breaks_are_done(const struct job *job) {
  for (int rank = 0; rank < rank_count; rank++)
    if (job->shared->reports[rank].to_break)
      return false;
  return true;
}

/* Until a rank has had an error, its report may date from before the break. */
static bool members_have_had_errors(const struct job *job) {
  for (int rank = 0; rank < rank_count; rank++)
    if (job->members & RANK(rank) && job->shared->reports[rank].errors == job->errors[rank])
      return false;
  return true;
}

/* Returns false if the two ranks that were drawn have no connection. */
static bool break_connection(struct job *job) {
  int rank = draw_member(job);
  int peer = draw_member(job);
  struct report *report = &job->shared->reports[rank];
  if (peer == rank)
    return false;
  job->shared->sole_victim = 0;
  job->shared->has_breaks = true;
  report->to_break = job->shared->reports[peer].process;
  await(job, breaks_are_done);
  job->totals->breaks += report->has_broken;
  return report->has_broken;
}

/* With `may_double`, a second fault may follow while the ranks recover from the first.
 * KILL_DUPLICATE makes a single kill twice as likely. */
static void inject_faults(struct job *job, bool may_double) {
  enum { PAUSE, KILL, KILL_DUPLICATE, BREAK, BREAK_AND_KILL, KILL_AND_BREAK, KILL_TWICE, CHOICES };
  uint64_t choice = draw_below(&job->random, may_double ? CHOICES : BREAK_AND_KILL);
  for (int rank = 0; rank < rank_count; rank++)
    job->errors[rank] = job->shared->reports[rank].errors;
  sleep_up_to(job, 15);
  if (choice == PAUSE)
    pause_rank(job);
  else if (choice != BREAK && choice != BREAK_AND_KILL)
    kill_or_freeze(job, choice < BREAK);
  else if (break_connection(job) && choice == BREAK)
    await(job, members_have_had_errors);
  if (choice < BREAK_AND_KILL)
    return;
  sleep_up_to(job, 15);
  if (choice == KILL_AND_BREAK)
    break_connection(job);
  else
    kill_or_freeze(job, false);
}

static unsigned members_on(const struct job *job, unsigned hosts) {
  unsigned ranks = 0;
  for (int rank = 0; rank < rank_count; rank++)
    ranks |= hosts >> job->hosts[rank] & 1 ? RANK(rank) : 0;
  return ranks & job->members;
}

/* Returns false if the hosts that were drawn would leave no majority. */
static bool inject_network_fault(struct job *job) {
  enum { OUTAGE, OUTAGE_AFTER_KILL, LOSS, PARTITION, CHOICES };
  uint64_t choice = draw_below(&job->random, CHOICES);
  unsigned hosts = 1 + (unsigned)draw_below(&job->random, (1U << HOSTS) - 2);
  unsigned ranks = members_on(job, hosts);
  bool is_lasting = choice == LOSS || choice == PARTITION;
  if (!ranks || ranks == job->members ||
      (is_lasting && 2 * __builtin_popcount(ranks) >= __builtin_popcount(job->members)))
    return false;
  if (choice == OUTAGE_AFTER_KILL)
    kill_or_freeze(job, false);
  if (is_lasting) {
    job->shared->sole_victim = 0;
    job->shared->victims |= ranks;
    job->shared->cut_off |= choice == PARTITION ? ranks : 0;
    job->members &= ~ranks;
  }
  sleep_up_to(job, 15);
  cut_off_hosts(job->hosts_cut_off = hosts);
  for (int rank = 0; choice == LOSS && rank < rank_count; rank++)
    if (ranks & RANK(rank))
      kill(job->pids[rank], SIGKILL);
  if (!is_lasting) {
    usleep(draw_below(&job->random, LONGEST_OUTAGE_US));
    reconnect(job);
  }
  job->totals->outages += !is_lasting;
  job->totals->losses += choice == LOSS;
  job->totals->partitions += choice == PARTITION;
  return true;
}

static void clean_up(struct job *job) {
  for (int rank = 0; rank < rank_count; rank++)
    if (job->running & RANK(rank))
      kill(job->pids[rank], SIGKILL);
  for (int rank = 0; rank < rank_count; rank++) {
    if (job->running & RANK(rank)) {
      waitpid(job->pids[rank], NULL, 0);
      fprintf(stderr, "rank %d was last at: %s\n", rank, job_state->activity[rank]);
    }
    job->totals->calls += job->shared->reports[rank].calls;
  }
  job->totals->misblamed += job->shared->misblamed;
}

void run_job(const struct configuration *configuration, uint64_t seed, long faults,
             struct totals *totals) {
  struct job job = {map_shared(sizeof *job.shared), totals, .random = seed};
  job_state = map_shared(sizeof *job_state);
  job.shared->seed = seed;
  rank_count = FEWEST_RANKS + (int)draw_below(&job.random, MOST_RANKS - FEWEST_RANKS + 1);
  job.running = job.members = RANK(rank_count) - 1;
  for (int rank = 0; rank < rank_count; rank++)
    start_rank(&job, configuration, rank);
  await_recovery(&job);
  while (!job.has_failed && faults_in(totals) < faults && __builtin_popcount(job.members) > 1) {
    if (!configuration->has_network || !draw_below(&job.random, 4) || !inject_network_fault(&job))
      inject_faults(&job, __builtin_popcount(job.members) > 2 && faults_in(totals) + 1 < faults);
    await_recovery(&job);
  }
  job.shared->is_over = true;
  await(&job, none_runs);
  clean_up(&job);
  munmap(job.shared, sizeof *job.shared);
  munmap(job_state, sizeof *job_state);
}
