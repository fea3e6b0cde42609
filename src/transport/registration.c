#include "transport/registration.h"

#include <stdlib.h>

struct registration {
  struct list link;
  uintptr_t start, end;
  const struct transport *transport; /* that holds the region; or NULL */
  struct mr *mr;
};

static const struct transport *registering_transport(const struct peer_table *table) {
  for (int peer = 0; peer < table->size; peer++)
    if (peer_table_transport(table, peer)->driver)
      return peer_table_transport(table, peer);
  return NULL;
}

ecclResult_t registration_add(struct peer_table *table, void *address, size_t bytes, void **handle,
                              struct error *error) {
  struct registration *registration = malloc(sizeof *registration);
  if (!registration)
    return error_no_memory(error);
  const struct transport *transport = bytes ? registering_transport(table) : NULL;
  *registration = (struct registration){
      .start = (uintptr_t)address, .end = (uintptr_t)address + bytes, .transport = transport};
  if (transport && transport->driver->register_memory(address, bytes, &registration->mr, error)) {
    free(registration);
    return error->result;
  }
  list_append(&table->registrations, &registration->link);
  *handle = registration;
  return ecclSuccess;
}

static void free_registration(struct registration *registration) {
  list_remove(&registration->link);
  if (registration->transport)
    registration->transport->driver->deregister_memory(registration->mr);
  free(registration);
}

bool registration_remove(struct peer_table *table, const void *handle) {
  LIST_FOR_EACH(struct registration, registration, &table->registrations, link) {
    if (registration == handle) {
      free_registration(registration);
      return true;
    }
  }
  return false;
}

void registration_remove_all(struct peer_table *table) {
  LIST_FOR_EACH(struct registration, registration, &table->registrations, link) {
    free_registration(registration);
  }
}

struct mr *registration_find(struct peer_table *table, const void *address, size_t bytes) {
  uintptr_t start = (uintptr_t)address;
  LIST_FOR_EACH(struct registration, registration, &table->registrations, link) {
    if (registration->start <= start && start + bytes <= registration->end) {
      /* To the front, since the next frame is likely to come from the same buffer. */
      list_remove(&registration->link);
      list_append(table->registrations.next, &registration->link);
      return registration->mr;
    }
  }
  return NULL;
}
