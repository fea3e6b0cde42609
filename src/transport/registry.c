#include "transport/registry.h"

#include <strings.h>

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

struct link_models transport_link_models(const struct transport_choice *choice,
                                         const struct peer_info *infos, int size) {
  return (struct link_models){
      .local = with_common_limits(shm_transport.link, choice),
      .network = with_common_limits(common_network(choice, infos, size)->link, choice)};
}
