/* After start-up the check uses only pair communicators, because a collective of all ranks might
 * need the broken link. */
#include "check.h"

#include "report.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* A wait for a rank that may be busy with other links lasts at least this many timeouts. */
#define BUSY_PEER_TIMEOUTS 6

struct peer {
  ecclComm_t pair;
  ecclStream_t stream;
};

struct check {
  ecclComm_t comm;
  int rank, size, timeout_ms;
  struct peer *peers;
  struct host_name *hosts;
  struct link *links; /* this rank's row; on rank 0, the other ranks' rows follow */
};

static ecclResult_t start_host_name_exchange(struct check *check, int rank) {
  struct peer *peer = &check->peers[rank];
  const char *transport = NULL;
  ecclResult_t result = ecclSuccess;
  if ((result = ecclCommGetTransport(check->comm, rank, &transport)))
    return result;
  snprintf(check->links[rank].transport, sizeof check->links->transport, "%s", transport);
  if ((result = ecclCommPair(check->comm, rank, &peer->pair)) ||
      (result = ecclCommSetTimeout(peer->pair, check->timeout_ms)) ||
      (result = ecclStreamCreate(&peer->stream)))
    return result;
  int other = rank > check->rank;
  ecclGroupStart();
  ecclSend(&check->hosts[check->rank], sizeof *check->hosts, ecclChar, other, peer->pair,
           peer->stream);
  ecclRecv(&check->hosts[rank], sizeof *check->hosts, ecclChar, other, peer->pair, peer->stream);
  return ecclGroupEnd();
}

/* Exchanges names with all peers at once. Otherwise a rank that waited on one broken link would
 * make its other links look broken too. */
static void exchange_host_names(struct check *check) {
  gethostname(check->hosts[check->rank].text, sizeof check->hosts->text - 1);
  for (int rank = 0; rank < check->size; rank++) {
    ecclResult_t result = rank == check->rank ? ecclSuccess : start_host_name_exchange(check, rank);
    if (result)
      link_fail(&check->links[rank], result);
  }
  for (int rank = 0; rank < check->size; rank++) {
    const struct peer *peer = &check->peers[rank];
    if (!peer->stream)
      continue;
    ecclResult_t result = ecclStreamSynchronize(peer->stream);
    if (result)
      link_fail(&check->links[rank], result);
    ecclStreamDestroy(peer->stream);
  }
}

/* Allows for a peer that is delayed by one timeout in every round. */
static ecclComm_t pair_with_long_timeout(const struct check *check, int rank) {
  long long timeout_ms = ((long long)BUSY_PEER_TIMEOUTS + check->size) * check->timeout_ms;
  ecclCommSetTimeout(check->peers[rank].pair, timeout_ms < INT_MAX ? (int)timeout_ms : INT_MAX);
  return check->peers[rank].pair;
}

/* In each round, two ranks are paired if their sum, modulo the size, is the round's number. */
static void measure_all(struct check *check) {
  for (int round = 0; round < check->size; round++) {
    int rank = (round + check->size - check->rank) % check->size;
    if (rank != check->rank && check->links[rank].state == LINK_UNTESTED)
      link_measure(&check->links[rank], pair_with_long_timeout(check, rank), check->timeout_ms);
  }
}

static void collect_rows(struct check *check) {
  size_t bytes = (size_t)check->size * sizeof *check->links;
  if (check->rank != 0 && check->links[0].state == LINK_WORKS)
    ecclSend(check->links, bytes, ecclChar, 0, pair_with_long_timeout(check, 0), NULL);
  for (int rank = 1; check->rank == 0 && rank < check->size; rank++) {
    if (check->links[rank].state != LINK_WORKS)
      continue;
    ecclResult_t result = ecclRecv(&check->links[(size_t)rank * (size_t)check->size], bytes,
                                   ecclChar, 1, pair_with_long_timeout(check, rank), NULL);
    if (result)
      link_fail(&check->links[rank], result);
  }
}

static bool run(struct check *check) {
  size_t size = (size_t)check->size;
  check->peers = calloc(size, sizeof *check->peers);
  check->hosts = calloc(size, sizeof *check->hosts);
  check->links = calloc(check->rank == 0 ? size * size : size, sizeof *check->links);
  bool is_ok = check->peers && check->hosts && check->links;
  if (is_ok) {
    exchange_host_names(check);
    measure_all(check);
    collect_rows(check);
    is_ok = check->rank != 0 || report_print(check->size, check->hosts, check->links);
  } else {
    fputs("eccl-info: out of memory\n", stderr);
  }
  free(check->peers);
  free(check->hosts);
  free(check->links);
  return is_ok;
}

bool check_links(int timeout_ms) {
  struct check check = {.timeout_ms = timeout_ms};
  /* Start-up would otherwise connect each rank to its neighbours, and a broken link between two
   * neighbours could fail the whole communicator instead of one pair. */
  setenv("ECCL_WATCH_NEIGHBOURS", "0", true);
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.timeoutMs = BUSY_PEER_TIMEOUTS * timeout_ms;
  if (ecclCommInitFromEnv(&check.comm, &config) != ecclSuccess) {
    fprintf(stderr, "eccl-info: the ranks could not create a communicator: %s\n",
            ecclGetLastError(NULL));
    return false;
  }
  ecclCommUserRank(check.comm, &check.rank);
  ecclCommCount(check.comm, &check.size);
  bool is_ok = true;
  if (check.size > 1)
    is_ok = run(&check);
  else
    puts("One rank has no links. Start several, as in: mpirun -n 4 eccl-info --check");
  ecclCommDestroy(check.comm);
  return is_ok;
}
