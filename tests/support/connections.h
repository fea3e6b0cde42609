/* Looks into the library's connections, and breaks them as `ss -K` or a middlebox would. */
#ifndef ECCL_TESTS_CONNECTIONS_H
#define ECCL_TESTS_CONNECTIONS_H

#include <eccl.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

/* The library's name for a rank's process, which lasts while that has any communicator. */
uint64_t process_of(ecclComm_t comm, int rank);
/* False if this process has no open connection to that one. */
bool break_connection(uint64_t process);
/* Both ends see it end. A TCP connection is reset, and loses what is on its way. */
void break_socket(int socket);

/* Of a message that the library passes to sendmsg. */
bool is_shrink_commit(const struct msghdr *message);

#endif
