/* What the tests of start-up cannot do through the public interface. */
#ifndef ECCL_TESTS_CLUSTER_INTERNALS_H
#define ECCL_TESTS_CLUSTER_INTERNALS_H

#include "base/system.h"

#include <eccl.h>
#include <stdbool.h>

/* Runs the bootstrap alone, with no communicator. `prepare` runs once every rank's peer_info has
 * arrived, and returns NULL or why it failed. `text` gets the error. */
ecclResult_t join_without_comm(ecclUniqueId id, int rank, int ranks, int timeout_ms,
                               const char *(*prepare)(void), const char **text);

/* Sends the root, over loopback, the hello of a rank of the next release. Returns whether the reply
 * was that the versions differ. */
bool send_hello_of_next_release(ecclUniqueId id, int rank, int ranks);
enum malformed_message {
  A_FRAME,
  A_DISCONNECT,
  AN_UNKNOWN_MESSAGE,
  A_HUGE_MESSAGE,
  MALFORMED_MESSAGES
};
/* Sends the root, over loopback, a valid hello and then only the header of this message. */
void send_malformed_message(ecclUniqueId id, int rank, int ranks, enum malformed_message which);
ecclUniqueId id_of_next_release(ecclUniqueId id);
ecclUniqueId id_with_other_token(ecclUniqueId id);
struct secret secret_of(ecclUniqueId id);
/* Replies as a listener does that accepts a plain hello. */
void forge_acceptance(int socket);
/* Skips the check of the peer's user, as another user's program could. */
ecclUniqueId id_without_user_check(ecclUniqueId id);

/* Writes a hello that is valid except for its token, and returns its size. */
size_t forge_hello(void *buffer);
/* Whether a connector is accepted by a listener that first drops this many of its connections. */
bool connects_despite_evictions(int evictions);
/* How often a listener's loop must be dispatched until it accepts a peer that is queued behind this
 * many silent connections. Those stay open until the process ends. */
int dispatches_until_accepted(int silent_connections);

/* How long a listener waits for the hello of a new connection. */
int hello_timeout_ms(void);

#endif
