/* The root of a unique id: a thread that collects every rank's peer_info and sends the whole table
 * back. Called by comm/ and bootstrap/bootstrap.c, without the library lock. The functions take
 * that lock, which guards the list of roots and the claims on them. */
#ifndef ECCL_BOOTSTRAP_ROOT_H
#define ECCL_BOOTSTRAP_ROOT_H

#include "base/deadline.h"
#include "bootstrap/id.h"

struct root;

/* Starts a root, and makes its id with a random token, whatever ECCL_COMM_ID says. */
ecclResult_t root_start(const struct settings *settings, ecclUniqueId *id, struct error *error);
/* Ends the root of the id, if it is in this process and unclaimed. */
void root_cancel(const ecclUniqueId *id);

/* A rank in the root's own process claims the root, so that it can wait for the root before the
 * process exits. Returns NULL if the root is in another process or already claimed. */
struct root *root_claim(const struct unique_id *id);
/* Starts and claims the root of a static id. `*root` is NULL if the id has a root already, or if
 * another program or user has the port. */
ecclResult_t root_start_static(const struct unique_id *id, const struct settings *settings,
                               struct root **root, struct error *error);

/* Ends a claim: stops the root and waits for its thread. */
void root_finish(struct root *root);
/* Ends a claim after a failure. Waits until the ranks that have connected know of the failure, and
 * for the other ranks until `deadline`. The root then goes on telling late ranks by itself. */
void root_release(struct root *root, struct deadline *deadline);

#endif
