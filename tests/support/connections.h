/* Breaks the library's connections, as `ss -K` or a middlebox would. */
#ifndef ECCL_TESTS_CONNECTIONS_H
#define ECCL_TESTS_CONNECTIONS_H

#include <eccl.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

/* The library's id for a rank's process. It is valid while that process has any communicator. */
uint64_t process_of(ecclComm_t comm, int rank);
/* The 16 bytes that admit a connection to a rank's process. */
const void *key_of(ecclComm_t comm, int rank);
int host_timeout_ms_of(ecclComm_t comm);
/* Returns false if this process has no open connection to `process`. */
bool break_connection(uint64_t process);
/* Whether long frames to the rank use all flows. */
bool is_striped_to(ecclComm_t comm, int rank);
/* Breaks the flow that the next packet to the rank will take, if that is an extra flow. */
void break_extra_flow(ecclComm_t comm, int rank);
/* Both ends see the socket close. A TCP connection is reset, and loses the data in flight. */
void break_socket(int socket);

/* Whether a message that the library passes to sendmsg is the commit of a shrink. */
bool is_shrink_commit(const struct msghdr *message);

/* What this process has in use of its pool of shared memory. */
size_t pool_bytes_under_lock(void);

#endif
