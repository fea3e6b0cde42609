/* A rank's view of its job: synchronisation with the other ranks that does not use the library, and
 * shorthands for library calls that must succeed. */
#ifndef ECCL_TESTS_JOB_H
#define ECCL_TESTS_JOB_H

#include <eccl.h>
#include <pthread.h>

/* Only the cases that are about large machines have more than MAX_RANKS. */
enum { MAX_RANKS = 9, RANK_CAPACITY = 32 };

extern int my_rank, rank_count;

/* Returns once every rank has called it. */
void job_barrier(void);
/* Gives every rank the `data` of rank 0. */
void job_broadcast(void *data, size_t bytes);

/* A milestone is a counter, named by a small number, that all ranks and threads see. */
void mark(int milestone);
int marks(int milestone);
void await_marks(int milestone, int count);

/* Kills this rank without failing the case. */
void die(void);

/* NULL removes the variable. */
void set_variable(const char *name, const char *value);

/* All ranks make these calls together. The join functions create a communicator of the whole job,
 * and leave destroys it. */
ecclUniqueId shared_id(void);
ecclComm_t join(void);
ecclComm_t join_with(const ecclConfig_t *config);
ecclComm_t join_with_algorithm(const char *collective, const char *algorithm);

void leave(ecclComm_t comm);
ecclStream_t new_stream(void);
ecclEvent_t new_event(void);
ecclResult_t async_error(ecclComm_t comm);

/* Destroys `comm` only once every rank has got here, so that no rank mistakes a peer's leaving for
 * the error that it expects. */
void leave_together(ecclComm_t comm);

pthread_t start_thread(void *(*body)(void *), void *argument);
void await_thread(pthread_t thread);

#endif
