/* What the tests of start-up cannot do through the public interface. */
#ifndef ECCL_TESTS_CLUSTER_INTERNALS_H
#define ECCL_TESTS_CLUSTER_INTERNALS_H

#include <eccl.h>
#include <stdbool.h>

/* Joins as a rank that has no communicator behind it. `prepare` runs when the cards of all have
 * come, and returns NULL or why it failed. `text` gets the error. */
ecclResult_t join_without_comm(ecclUniqueId id, int rank, int ranks, int timeout_ms,
                               const char *(*prepare)(void), const char **text);

/* Greets the root at a port of loopback as a rank of the next release would; returns whether the
 * answer was that the versions differ. */
bool send_hello_of_next_release(ecclUniqueId id, int rank, int ranks);
ecclUniqueId id_of_next_release(ecclUniqueId id);
ecclUniqueId id_with_other_token(ecclUniqueId id);
/* For a process that does not check the users of its peers, as another user's need not. */
ecclUniqueId id_without_user_check(ecclUniqueId id);

/* A greeting that is right in all but its token. Returns its size. */
size_t forge_hello(void *buffer);
/* Whether a dialer is welcomed by a lobby that first drops this many of its connections. */
bool connects_despite_evictions(int evictions);

/* How long a stranger may keep a seat at a listener. */
int hello_timeout_ms(void);

#endif
