#include "transport/registry.h"

#include <strings.h>

/* For each microsecond of the round trip: half of it, at 25 Gbit/s. */
#define LOOKAHEAD_BYTES_PER_US 1600

const struct transport *const transports[TRANSPORT_COUNT] = {&shm_transport, &ofi_transport,
                                                             &tcp_transport};

static void allow(struct transport_choice *choice, const struct transport *transport) {
  if (!transport_is_allowed(choice, transport->name))
    choice->list[choice->count++] = transport;
}

ecclResult_t transport_parse(const char *list, struct transport_choice *choice,
                             struct error *error) {
  *choice = (struct transport_choice){0};
  char item[SETTING_TEXT_SIZE];
  while (settings_next_item(&list, ',', item)) {
    char names[SETTING_TEXT_SIZE] = "";
    int index = 0;
    for (; index < TRANSPORT_COUNT && strcasecmp(item, transports[index]->name) != 0; index++)
      settings_list_name(names, transports[index]->name);
    if (index == TRANSPORT_COUNT)
      return settings_reject(error, "ECCL_TRANSPORT", item, names);
    allow(choice, transports[index]);
  }
  if (!choice->count)
    for (int index = 0; index < TRANSPORT_COUNT; index++)
      allow(choice, transports[index]);
  return ecclSuccess;
}

uint64_t transport_choice_digest(const struct transport_choice *choice) {
  uint64_t digest = HASH_START;
  for (int i = 0; i < choice->count; i++)
    digest = hash_bytes(digest, choice->list[i]->name, strlen(choice->list[i]->name));
  return digest;
}

/* The most preferred network transport that joins all ranks. If none does, TCP stands for it. */
static const struct transport *common_network(const struct transport_choice *choice,
                                              const struct peer_info *infos, int size) {
  for (int i = 0; i < choice->count; i++) {
    const struct transport *transport = choice->list[i];
    int rank = 0;
    while (transport->is_network && rank < size && transport->reaches(&infos[0], &infos[rank]))
      rank++;
    if (rank == size)
      return transport;
  }
  return &tcp_transport;
}

/* Some pair of ranks may use any allowed transport, so a plan must keep to the limits of all. */
static struct link_model with_common_limits(struct link_model link,
                                            const struct transport_choice *choice) {
  for (int i = 0; i < choice->count; i++) {
    link.frame_bytes = size_min(link.frame_bytes, choice->list[i]->link.frame_bytes);
    link.max_window_bytes = size_min(link.max_window_bytes, choice->list[i]->link.max_window_bytes);
  }
  return link;
}

/* The round trip between two ranks is at most that by way of the process that made the id. */
static size_t lookahead_for(const struct link_model *link, const struct peer_info *infos,
                            int size) {
  size_t longest[2] = {0, 0};
  for (int rank = 0; rank < size; rank++) {
    size_t round_trip = size_min(infos[rank].round_trip_us, UINT32_MAX);
    longest[1] = size_max(longest[1], size_min(longest[0], round_trip));
    longest[0] = size_max(longest[0], round_trip);
  }
  return size_min(link->lookahead_bytes + (longest[0] + longest[1]) * LOOKAHEAD_BYTES_PER_US,
                  link->max_lookahead_bytes);
}

/* A virtual machine sees the whole of a cache that it shares with other guests. */
#define MAX_CACHE_BYTES_PER_CPU (16 * MIB)

static size_t cache_bytes_of_rank(const struct caches *caches, double ranks_per_core) {
  size_t whole = caches->last_kib * KIB;
  size_t per_cpu = size_min(whole / caches->last_cpus, MAX_CACHE_BYTES_PER_CPU);
  return caches->second_kib * KIB + size_min(whole, (size_t)((double)per_cpu / ranks_per_core));
}

/* The smallest caches count. An output competes with its input and with the transport's buffers. */
static struct link_model fitted_to_caches(struct link_model link, const struct peer_info *infos,
                                          int size) {
  enum { CHUNKS_IN_CACHE = 8, OUTPUTS_IN_CACHE = 3 };
  double ranks_per_core = host_oversubscription(&infos->host, sizeof *infos, size, 0);
  size_t own = SIZE_MAX;
  size_t all = SIZE_MAX;
  for (int rank = 0; rank < size; rank++) {
    const struct caches *caches = &infos[rank].host.caches;
    if (!caches->second_kib || !caches->last_cpus)
      return link;
    own = size_min(own, caches->second_kib * KIB);
    all = size_min(all, cache_bytes_of_rank(caches, ranks_per_core));
  }
  link.cached_chunk_bytes = size_max(own / CHUNKS_IN_CACHE, 2 * SHORT_FRAME_MAX_BYTES);
  link.nontemporal_bytes = size_max(all / OUTPUTS_IN_CACHE, own);
  return link;
}

struct link_models transport_link_models(const struct transport_choice *choice,
                                         const struct peer_info *infos, int size) {
  struct link_model network = common_network(choice, infos, size)->link;
  network.codes_floats &= peer_infos_span_hosts(infos, size);
  network.lookahead_bytes = lookahead_for(&network, infos, size);
  struct link_model local = fitted_to_caches(shm_transport.link, infos, size);
  return (struct link_models){.local = with_common_limits(local, choice),
                              .network = with_common_limits(network, choice)};
}
