/* What the cases of an MPI test program share. */
#ifndef ECCL_TESTS_MPI_CASE_H
#define ECCL_TESTS_MPI_CASE_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

#define MAX_RANKS 8
#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))

extern int world_rank, world_size;
/* The bridge should count the same. */
extern _Atomic int served_calls, declined_calls;

struct test_case {
  const char *name;
  void (*run)(void);
};

/* Runs the cases that the arguments name, and then rank 0 prints the counts. */
int cases_run(const struct test_case *cases, int count, int thread_level, char **arguments);

_Noreturn void case_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define EXPECT(condition)                                                                          \
  ((condition) ? (void)0 : case_fail("%s:%d: %s", __FILE__, __LINE__, #condition))
#define SERVED(call) ((void)served_calls++, EXPECT((call) == MPI_SUCCESS))
#define DECLINED(call) ((void)declined_calls++, EXPECT((call) == MPI_SUCCESS))
/* MPI's own form of the call for a reference, and else the bridge's. */
#define CALL(is_reference, name, ...)                                                              \
  ((is_reference) ? EXPECT(P##name(__VA_ARGS__) == MPI_SUCCESS) : SERVED(name(__VA_ARGS__)))

/* Between the even and the odd ranks. */
MPI_Comm case_intercommunicator(void);

/* Rank 1 joins `collective` only once it has a long message, which rank 0 has merely started. */
void case_send_during(void (*collective)(void *argument), void *argument);

#endif
