/* The direct path for short blocking sends and receives among the processes of one host: while the
 * post office has nothing else in hand, such a message need not become one of its requests. Called
 * with the library lock. */
#ifndef ECCL_P2P_TRY_H
#define ECCL_P2P_TRY_H

#include "core/context.h"

/* False if it has done nothing with it. */
bool p2p_try(struct comm_context *context, const struct p2p_args *args);

#endif
