/* A request to create a communicator: an initialisation, split, shrink or grow. Running it blocks
 * until the other ranks run theirs, so a group collects its requests and runs them side by side.
 *
 * api/ fills in a request, and one thread at a time owns it. These functions are called without the
 * library lock, unless they say otherwise. */
#ifndef ECCL_COMM_CREATE_H
#define ECCL_COMM_CREATE_H

#include "bootstrap/bootstrap.h"
#include "comm/open.h"

/* Whether a public struct that starts with its size was compiled with this field in it. */
#define HAS_FIELD(given, field)                                                                    \
  ((given)->size >= offsetof(__typeof__(*(given)), field) + sizeof(given)->field)

struct comm_create {
  const char *call; /* the public function, for error texts */
  /* Called with the library lock, which it may release, and with a reference to the parent. */
  ecclResult_t (*run)(struct comm_create *create, struct error *error);
  ecclComm_t *result;
  struct ecclComm *parent; /* of a split or shrink, and of a grow on an existing member */
  bool is_collective;      /* it takes a sequence number in the parent's order */
  bool is_split;
  struct settings settings;
  struct comm_options options;
  /* The first error. If there is no parent, `run` is called even so, to tell the other ranks. */
  struct error error;

  struct {
    ecclUniqueId id; /* zeros until it is known */
    int rank, size;
    struct bootstrap_monitor monitor;
  } join;
  struct {
    int color, key;
  } split;
  struct {
    uint8_t excluded[MAX_RANKS / 8 + 1]; /* a bit for each rank */
    int flags;
  } shrink;

  /* For a request in a group. */
  struct comm_create *next;
  pthread_t thread;
  bool has_thread;
};

/* Reads the settings, and takes each option from the first that has it: `config`, which may be
 * NULL, the parent, or the settings. */
ecclResult_t comm_create_configure(struct comm_create *create, const ecclConfig_t *config,
                                   struct error *error);

static inline void comm_create_note_error(struct comm_create *create, const struct error *error) {
  if (!create->error.result)
    create->error = *error;
}

ecclResult_t comm_create_run(struct comm_create *create, struct error *error);
/* For a request that has an error. Sees to it that the other ranks do not wait for this one. */
void comm_create_cancel(struct comm_create *create);

/* ---- Groups. A list is a pointer to its first request, or NULL. ---- */

/* Appends a copy of the request. */
ecclResult_t comm_create_append(struct comm_create **list, const struct comm_create *create,
                                struct error *error);
/* These free the list. */
ecclResult_t comm_create_run_all(struct comm_create *list, struct error *error);
void comm_create_cancel_all(struct comm_create *list, const struct error *reason);

/* ---- For the `run` functions, with the library lock ---- */

/* Gathers `bytes` from each rank of the parent. Errors call the collective by `name`. */
ecclResult_t comm_all_gather(struct ecclComm *parent, enum collective name, const void *own,
                             void *all, size_t bytes, struct error *error);
/* Connects `comm` and gives it to the user if `result` is a success; closes it after any failure.
 * `comm` may be NULL. */
ecclResult_t comm_create_finish(const struct comm_create *create, struct ecclComm *comm,
                                ecclResult_t result, struct error *error);

#endif
