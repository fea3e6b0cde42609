/* What the cases of an MPI test program share. */
#ifndef ECCL_TESTS_MPI_CASE_H
#define ECCL_TESTS_MPI_CASE_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

#define MAX_RANKS 8
#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))

extern int world_rank, world_size;
/* The calls that the bridge should serve and decline. test_mpi.py compares them with its log. */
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
/* Calls the PMPI form to get a reference result, and otherwise the form that the bridge serves. */
#define CALL(is_reference, name, ...)                                                              \
  ((is_reference) ? EXPECT(P##name(__VA_ARGS__) == MPI_SUCCESS) : SERVED(name(__VA_ARGS__)))

/* Returns an intercommunicator between the even and the odd ranks. */
MPI_Comm case_intercommunicator(void);

/* Rank 0 starts a long send and enters `collective`. Rank 1 enters it only after receiving that
 * message, so rank 0 must make MPI progress from inside the collective. */
void case_send_during(void (*collective)(void *argument), void *argument);

#endif
