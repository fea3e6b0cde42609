/* Joining the other ranks of a unique id. Call these without the library lock. */
#ifndef ECCL_BOOTSTRAP_BOOTSTRAP_H
#define ECCL_BOOTSTRAP_BOOTSTRAP_H

#include "base/wait.h"
#include "net/peer_info.h"

/* Fails if it knows of a rank that will never come. It is asked many times a second until all
 * have come; from then on the root alone decides, so that all ranks get the same outcome. */
struct bootstrap_monitor {
  ecclResult_t (*check)(void *argument, struct error *error); /* may be NULL */
  void *argument;
};

struct bootstrap_args {
  const ecclUniqueId *id;
  int rank, size;
  int timeout_ms;
  struct idle_function idle;
  struct bootstrap_monitor monitor;
  const struct peer_info *own_info;
  /* Takes every rank's card. No rank's rendezvous ends before this has succeeded on all. */
  ecclResult_t (*prepare)(void *argument, const struct peer_info *infos, struct error *error);
  void *argument;
  /* Set by a failure that this process lacked the resources to tell the others of. */
  bool is_failure_unreported;
};

ecclResult_t id_check(const ecclUniqueId *id, struct error *error);
ecclResult_t bootstrap_join(struct bootstrap_args *args, struct error *error);
/* In place of joining: tells the other ranks why this one cannot, if they can be reached soon. Uses
 * only the id, the rank, the size, the watch and the idle function. */
void bootstrap_report_failure(const struct bootstrap_args *args, const struct error *reason);

#endif
