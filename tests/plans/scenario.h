/* One collective call on a made-up cluster: its buffers, and what they must hold afterwards. */
#ifndef ECCL_TESTS_SCENARIO_H
#define ECCL_TESTS_SCENARIO_H

#include "collectives/selector.h"
#include "plans/simulation.h"

enum placement {
  ONE_HOST,
  ONE_RANK_A_HOST,
  FULL_HOSTS,  /* of `ranks_per_host` consecutive ranks */
  INTERLEAVED, /* as many hosts, with the ranks assigned round-robin */
  UNEVEN,      /* each host takes up half of what is left */
  PLACEMENTS
};

/* A host as hwloc would describe it, with a rank bound to each core. */
struct machine {
  int parts[3]; /* sockets, then NUMA nodes or caches in each, and so on; 0 ends the list */
  int cores;    /* in each of the smallest parts; 0 if the ranks are not bound */
  bool deals_round_sockets;
};

struct scenario {
  enum collective collective;
  int size;
  enum placement placement;
  int ranks_per_host;
  struct machine machine;
  int stripes;
  size_t count; /* uneven blocks are up to this long */
  ecclDataType_t type;
  int root;
  size_t width;  /* of the items of a user's function, in which `count` then is; or 0 */
  bool commutes; /* that function */
  bool in_place, scales, averages, deterministic, is_oversubscribed, uses_fabric;
  size_t cached_chunk_bytes;         /* 0 leaves it to the transport */
  size_t lookahead_bytes;            /* of the network; 0 for the least */
  const struct algorithm *algorithm; /* NULL leaves it to the selector */
  planner *faulty_planner;           /* runs in place of the algorithm's planner */
};

struct outcome {
  const struct algorithm *algorithm;
  char fault[2 * FAULT_SIZE]; /* with the scenario; empty if there is none */
  /* The most that any rank has. */
  int peers, hops;
  int sources_at_one_level; /* peers that it reads from, by the smallest group that has both */
  size_t bytes_moved;
  /* The most that any host sends or receives. */
  size_t network_bytes;
  /* The most that goes one way between two sockets of a host. */
  size_t socket_bytes;
  int hosts, stripes;
  size_t steps; /* of all ranks */
};

int scenario_host(const struct scenario *scenario, int rank);
/* The caller must free the selector's topology. */
void scenario_selector(const struct scenario *scenario, struct selector *selector);
/* A rank's call before selection. Uneven blocks are described in `arrays`, of 4 words a rank. */
struct call scenario_call(const struct scenario *scenario, int rank, size_t *arrays);
/* The choice of a rank that has made no call before. */
struct choice scenario_choice(const struct scenario *scenario, int rank);

/* A count that takes the algorithm this many times the rounds of a short call; 0 if it cannot run.
 */
size_t scenario_count_for(struct scenario scenario, size_t times);
struct outcome scenario_run(const struct scenario *scenario);

#endif
