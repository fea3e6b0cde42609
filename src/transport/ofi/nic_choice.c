#include "transport/ofi/nic_choice.h"

#include "base/numbers.h"

#define ANY_NETWORK 0

/* How well a network serves the communicator. An earlier word outranks all later ones. */
enum { RANKS, SPEED, AFFINITY, DIGEST, CRITERIA };

struct merit {
  uint64_t words[CRITERIA];
  bool reaches_other_host;
};

static bool is_on(const struct nic_info *nic, uint16_t network) {
  return nic->network && (network == ANY_NETWORK || nic->network == network);
}

static struct merit merit_of(uint16_t network, const struct peer_info *infos, int size, int rank) {
  struct merit merit = {.words[DIGEST] = network};
  for (const struct peer_info *info = infos; info < infos + size; info++) {
    size_t speed = 0;
    size_t affinity = 0;
    for (int i = 0; i < MAX_NICS && info->fabric == infos[rank].fabric; i++) {
      if (is_on(&info->nics[i], network)) {
        speed += info->nics[i].speed;
        affinity = size_max(affinity, info->nics[i].affinity);
      }
    }
    merit.words[RANKS] += speed > 0;
    merit.words[SPEED] += speed;
    merit.words[AFFINITY] += affinity;
    merit.reaches_other_host |= speed && info->host.memory != infos[rank].host.memory;
  }
  return merit;
}

static bool is_better(const struct merit *a, const struct merit *b) {
  int word = 0;
  while (word < DIGEST && a->words[word] == b->words[word])
    word++;
  return a->words[word] > b->words[word];
}

/* If no other host shares a network with this one, the networks can only be routed, and any will
 * do. */
static uint16_t choose_network(const struct peer_info *infos, int size, int rank) {
  struct merit best = {0};
  for (int i = 0; i < MAX_NICS; i++) {
    if (!infos[rank].nics[i].network)
      continue;
    struct merit merit = merit_of(infos[rank].nics[i].network, infos, size, rank);
    if (is_better(&merit, &best))
      best = merit;
  }
  return best.reaches_other_host ? (uint16_t)best.words[DIGEST] : ANY_NETWORK;
}

/* The nearest, and of those the one with the fewest users. Returns -1 if none is on the network. */
static int pick(const struct nic_info *nics, uint16_t network, const int *users) {
  int best = -1;
  for (int i = 0; i < MAX_NICS; i++)
    if (is_on(&nics[i], network) &&
        (best < 0 || nics[i].affinity > nics[best].affinity ||
         (nics[i].affinity == nics[best].affinity && users[i] < users[best])))
      best = i;
  return best;
}

/* The ranks of a machine pick in turn. */
int nic_choice(const struct peer_info *infos, int size, int rank) {
  uint16_t network = choose_network(infos, size, rank);
  int users[MAX_NICS] = {0};
  for (int earlier = 0; earlier < rank; earlier++) {
    int picked = infos[earlier].host.machine == infos[rank].host.machine
                     ? pick(infos[earlier].nics, network, users)
                     : -1;
    if (picked >= 0)
      users[picked]++;
  }
  return pick(infos[rank].nics, network, users);
}
