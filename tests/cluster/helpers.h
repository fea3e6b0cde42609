/* Steps that the tests of start-up share. */
#ifndef ECCL_TESTS_CLUSTER_HELPERS_H
#define ECCL_TESTS_CLUSTER_HELPERS_H

#include "support/harness.h"

/* The milestone of mark_arrival. */
enum { ARRIVED };
void mark_arrival(void);

/* As ecclCommInitRank, and calls `arrived` once the root knows of this rank and it is waiting. */
ecclResult_t join_with_callback(ecclComm_t *comm, int ranks, ecclUniqueId id, int rank,
                                void (*arrived)(void));
/* Checks the result and the text of a start-up that must fail. */
void expect_init_failure(ecclResult_t expected, const char *text, int ranks, ecclUniqueId id,
                         int rank);
/* Sums the ranks with an all-reduce, and checks the result. */
void check_all_reduce(ecclComm_t comm);

/* Returns the same loopback port on all ranks. The library can listen on it, and the kernel gives
 * it to no other program while rank 0 lives. */
int reserve_port(void);
void set_number(const char *name, const char *prefix, int number);
/* Takes "NAME=value NAME=value", and sets or removes those variables. */
void change_variables(const char *assignments, bool sets);
/* All ranks set ECCL_COMM_ID to a reserved port, after which each can make the id itself. */
void set_comm_id(void);
ecclUniqueId make_id(void);

/* Fills `listeners` with the sockets on which this process listens for peers, and returns their
 * number. */
int find_listeners(int *listeners, int capacity);
int count_sockets(void);
/* 0 for a Unix socket. */
int port_of(int socket);

#endif
