/* A job of the soak test: ranks that run random calls and recover from each error, and a supervisor
 * process that kills and stops them, has their connections broken and cuts off their hosts. */
#ifndef ECCL_TESTS_SOAK_H
#define ECCL_TESTS_SOAK_H

#include "support/job.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* A set of ranks has a bit for each. */
#define RANK(rank) (1U << (rank))

enum { HOSTS = 4 };

struct configuration {
  const char *name;
  const char *transport, *provider; /* the settings; NULL leaves the choice to the library */
  bool has_host_ids;                /* the ranks are spread over three values of ECCL_HOSTID */
  bool has_network;                 /* they are spread over the hosts of perf/hosts.sh */
  bool has_cards;                   /* they are spread over the cards of scripts/verbs-guest */
  /* Ranks seem to have many cores. They run stripes on them, and two further threads of each are
   * the ranks of a communicator of their own. */
  bool has_threads;
};

/* What the supervisor shares with the ranks. */
struct shared_state {
  uint64_t seed;
  atomic_uint
      victims; /* killed, frozen or cut off; set before the signal, and only used for checks */
  atomic_uint frozen;     /* stopped until the other ranks have shrunk without them */
  atomic_uint cut_off;    /* running, on the smaller side of a partition */
  atomic_int sole_victim; /* the pid that errors must name, or 0 */
  atomic_bool is_over;
  atomic_bool has_breaks; /* a connection has been broken in this job */
  atomic_int misblamed;
  struct report {
    atomic_uint members;       /* of the rank's communicator */
    atomic_long calls;         /* that the rank has verified */
    atomic_int errors;         /* that it has recovered from, or is recovering from */
    _Atomic uint64_t process;  /* see support/connections.h */
    _Atomic uint64_t to_break; /* set by the supervisor, cleared by the rank */
    atomic_bool has_broken;    /* whether there was a connection to `to_break` */
  } reports[MAX_RANKS];
};

/* A rank that fails a check exits with EXIT_FAILURE. */
enum { EXIT_LEAKED = 3 };

/* Returns the rank's exit status. */
int run_rank(struct shared_state *state, bool has_threads);

struct totals {
  long kills, freezes, pauses, breaks, losses, partitions, outages, calls;
  long hangs, wrong_results, leaks, misblamed;
};

static inline long faults_in(const struct totals *totals) {
  return totals->kills + totals->freezes + totals->pauses + totals->breaks + totals->losses +
         totals->partitions + totals->outages;
}

static inline long defects_in(const struct totals *totals) {
  return totals->hangs + totals->wrong_results + totals->leaks + totals->misblamed;
}

/* Runs one job, which ends when only one rank is left or `totals` has reached `faults`. */
void run_job(const struct configuration *configuration, uint64_t seed, long faults,
             struct totals *totals);

#endif
