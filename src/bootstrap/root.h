/* The root of a unique id: a thread that collects the ranks' cards and hands them all back. */
#ifndef ECCL_BOOTSTRAP_ROOT_H
#define ECCL_BOOTSTRAP_ROOT_H

#include "base/deadline.h"
#include "bootstrap/id.h"

struct root;

/* Makes a new id with a random token, whatever ECCL_COMM_ID says. */
ecclResult_t root_start(const struct settings *settings, ecclUniqueId *id, struct error *error);

/* A rank in the root's own process claims it, so as not to exit while the root still serves others.
 * NULL if the root is elsewhere or already claimed. */
struct root *root_claim(const struct unique_id *id);
/* Starts and claims the root of a standing id. `*root` is NULL if it has one already, or if another
 * program or user has the port. */
ecclResult_t root_start_static(const struct unique_id *id, struct root **root, struct error *error);

/* Each ends a claim. After a success, this waits for the root to end. */
void root_finish(struct root *root);
/* After a failure, this waits until the ranks that came have heard of it, and for the rest while
 * `patience` lasts. The root then goes on telling latecomers. */
void root_release(struct root *root, struct deadline *wait);

/* Ends this process's unclaimed root of that id, if it has one. */
void root_cancel(const ecclUniqueId *id);

#endif
