/* Fails a request that needs a peer which has left, died, failed or been finalized, and chooses
 * which rank the error names. schedule/ and p2p/ call it from their turns, with the communicator's
 * lock. It has no state of its own. */
#ifndef ECCL_FAULT_ABSENT_PEER_H
#define ECCL_FAULT_ABSENT_PEER_H

#include "core/request.h"

/* False if the request has already failed, or if it is too early to tell why the peer is absent.
 * `peer` may be ECCL_ANY_SOURCE. */
bool absent_peer_is_explained(const struct request *request, int peer);

/* Call these only after that has returned true. With ECCL_ANY_SOURCE, both use the pending error.
 */

/* Fails the request's context. A send or receive that is only being queried fails alone. */
void absent_peer_fail(struct request *request, int peer);
/* Leaves the request as it is, and makes its error the context's pending one. */
void absent_peer_note(const struct request *request, int peer);

#endif
