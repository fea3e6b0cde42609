/* The root of a unique id: a thread that collects the ranks' cards and hands them all back. */
#ifndef ECCL_BOOTSTRAP_ROOT_H
#define ECCL_BOOTSTRAP_ROOT_H

#include "base/settings.h"
#include "base/system.h"

struct root;

ecclResult_t root_start(const struct settings *settings, ecclUniqueId *id, struct error *error);

/* A rank in the root's own process claims it, so as not to exit while the root still serves others.
 * NULL if the root is elsewhere or already claimed. */
struct root *root_claim(const struct secret *token);
/* With `served`, waits for the root to end. Without, lets it go on telling latecomers what failed.
 */
void root_release(struct root *root, bool served);

#endif
