/* A joining rank's side of bootstrap/protocol.h. Call these without the library lock. */
#ifndef ECCL_BOOTSTRAP_RENDEZVOUS_H
#define ECCL_BOOTSTRAP_RENDEZVOUS_H

#include "bootstrap/card.h"
#include "bootstrap/transfer.h"

struct rendezvous {
  const ecclUniqueId *id;
  int rank, size;
  int timeout_ms;
  struct idle_function idle;
  const struct card *own_card;
  /* Takes every rank's card. No rank's rendezvous ends before this has succeeded on all. */
  ecclResult_t (*prepare)(void *argument, const struct card *cards, struct error *error);
  void *argument;
};

ecclResult_t rendezvous_check_id(const ecclUniqueId *id, struct error *error);
ecclResult_t rendezvous_join(const struct rendezvous *rendezvous, struct error *error);

#endif
