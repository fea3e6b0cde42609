#include "transport/transport.h"

#include <string.h>
#include <strings.h>

const struct transport *const transports[TRANSPORT_COUNT] = {&shm_transport, &ofi_transport,
                                                             &tcp_transport};

bool transport_wants_wake;

static void allow(struct transport_choice *choice, int index) {
  if (!memchr(choice->indices, index, choice->count))
    choice->indices[choice->count++] = (uint8_t)index;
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
    allow(choice, index);
  }
  if (!choice->count)
    for (int index = 0; index < TRANSPORT_COUNT; index++)
      allow(choice, index);
  return ecclSuccess;
}

bool transport_is_allowed(const struct transport_choice *choice,
                          const struct transport *transport) {
  for (int i = 0; i < choice->count; i++)
    if (transports[choice->indices[i]] == transport)
      return true;
  return false;
}

const struct transport *transport_between(const struct transport_choice *choice,
                                          const struct peer_info *a, const struct peer_info *b) {
  for (int i = 0; i < choice->count; i++)
    if (transports[choice->indices[i]]->reaches(a, b))
      return transports[choice->indices[i]];
  return NULL;
}
