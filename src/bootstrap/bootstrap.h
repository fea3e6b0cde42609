/* Joins the other ranks of a unique id and exchanges peer_info with them; bootstrap/protocol.h says
 * how. Called by comm/, without the library lock. A join's state belongs to the calling thread. */
#ifndef ECCL_BOOTSTRAP_BOOTSTRAP_H
#define ECCL_BOOTSTRAP_BOOTSTRAP_H

#include "bootstrap/args.h"
#include "bootstrap/id.h"

ecclResult_t bootstrap_join(struct bootstrap_args *args, struct error *error);
/* For a rank that cannot join: tells the other ranks why, if they can be reached soon. Uses only
 * `id`, `rank`, `size`, `monitor` and `idle`. */
void bootstrap_report_failure(const struct bootstrap_args *args, const struct error *reason);

#endif
