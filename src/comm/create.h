/* The making of a communicator, which blocks until its other ranks make theirs. */
#ifndef ECCL_COMM_CREATE_H
#define ECCL_COMM_CREATE_H

#include "bootstrap/bootstrap.h"
#include "comm/open.h"

struct comm_create {
  const char *call;
  /* Without the library lock. One that has no parent and already an error only tells its peers. */
  ecclResult_t (*run)(struct comm_create *create, struct error *error);
  ecclComm_t *result;
  struct ecclComm *parent; /* of a split, shrink or grow */
  bool is_collective;      /* it has a place in the parent's order */
  struct settings settings;
  struct comm_options options;
  struct {
    ecclUniqueId id;
    int rank, size;
  } init;
  struct bootstrap_monitor monitor;
  struct {
    int color, key;
  } split;
  struct {
    uint8_t excluded[MAX_RANKS / 8 + 1]; /* a bit for each rank */
    int flags;
  } shrink;

  /* For a setup that waits in a group. */
  struct comm_create *next;
  pthread_t thread;
  bool has_thread;

  struct error error; /* of its configuration, and then of its run in a group */
};

/* Reads the settings, and fills the options from the config, the parent and those. */
ecclResult_t comm_create_configure(struct comm_create *create, const ecclConfig_t *config,
                                   struct error *error);

/* An all-gather of `bytes` from each rank, under another name. With the library lock. */
ecclResult_t comm_all_gather(struct ecclComm *parent, enum collective name, const void *own,
                             void *all, size_t bytes, struct error *error);

/* Runs a list of setups at once, since they may be waiting for each other, and frees it. */
ecclResult_t comm_create_run_all(struct comm_create *first, struct error *error);

#endif
