/* The arguments of bootstrap_join (bootstrap/bootstrap.h). They belong to the calling thread, which
 * also makes all the callbacks, without the library lock. */
#ifndef ECCL_BOOTSTRAP_ARGS_H
#define ECCL_BOOTSTRAP_ARGS_H

#include "base/wait.h"
#include "net/peer_info.h"

/* `check` fails if the caller knows of a rank that will never join. It is called many times a
 * second until all ranks have joined. From then on the root alone decides, so that all ranks get
 * the same result. */
struct bootstrap_monitor {
  ecclResult_t (*check)(void *argument, struct error *error); /* may be NULL */
  void *argument;
};

struct bootstrap_args {
  const ecclUniqueId *id;
  const struct settings *settings;
  int rank, size;
  int timeout_ms;
  struct idle_function idle;
  struct bootstrap_monitor monitor;
  const struct peer_info *own_info;
  /* Gets every rank's peer_info. No rank's join succeeds before this has succeeded on all ranks. */
  ecclResult_t (*prepare)(void *argument, const struct peer_info *infos, struct error *error);
  void *argument;
  /* Output: the join failed, and this process lacked the resources to tell the other ranks. */
  bool is_failure_unreported;
};

#endif
