#include "transport/registration.h"

#include <stdlib.h>

struct registration {
  struct list link;
  uintptr_t start, end;
  const struct transport_driver *driver; /* or NULL */
  struct mr *mr;                         /* or NULL */
};

ecclResult_t registration_add(struct peer_table *table, void *address, size_t bytes, void **handle,
                              struct error *error) {
  struct registration *registration = malloc(sizeof *registration);
  if (!registration)
    return error_no_memory(error);
  const struct transport_driver *driver = bytes ? peer_table_driver(table) : NULL;
  *registration = (struct registration){
      .start = (uintptr_t)address, .end = (uintptr_t)address + bytes, .driver = driver};
  if (driver && driver->register_memory(address, bytes, &registration->mr, error)) {
    free(registration);
    return error->result;
  }
  list_append(&table->registrations, &registration->link);
  *handle = registration;
  return ecclSuccess;
}

static void free_registration(struct registration *registration) {
  list_remove(&registration->link);
  if (registration->driver)
    registration->driver->deregister_memory(registration->mr);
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
      /* Move it to the front, since the next frame is likely to come from the same buffer. */
      list_remove(&registration->link);
      list_append(table->registrations.next, &registration->link);
      return registration->mr;
    }
  }
  return NULL;
}
