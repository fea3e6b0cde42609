#include "case.h"

#include <limits.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int world_rank, world_size;
_Atomic int served_calls, declined_calls;

void case_fail(const char *format, ...) {
  char text[512];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  fprintf(stderr, "rank %d failed: %s\n", world_rank, text);
  exit(EXIT_FAILURE);
}

int cases_run(const struct test_case *cases, int count, int thread_level, char **arguments) {
  /* Faulting in fresh pages for each long buffer would take most of the time. */
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, INT_MAX);
  int provided = 0;
  MPI_Init_thread(NULL, NULL, thread_level, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
  MPI_Comm_size(MPI_COMM_WORLD, &world_size);
  EXPECT(provided >= thread_level && world_size >= 2 && world_size <= MAX_RANKS);
  while (*++arguments) {
    int index = 0;
    while (index < count && strcmp(cases[index].name, *arguments) != 0)
      index++;
    EXPECT(index < count);
    cases[index].run();
  }
  MPI_Finalize();
  if (world_rank == 0)
    printf("expected %d of %d\n", served_calls, served_calls + declined_calls);
  return EXIT_SUCCESS;
}

MPI_Comm case_intercommunicator(void) {
  MPI_Comm half;
  MPI_Comm inter;
  MPI_Comm_split(MPI_COMM_WORLD, world_rank % 2, 0, &half);
  MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - world_rank % 2, 7, &inter);
  MPI_Comm_free(&half);
  return inter;
}

void case_send_during(void (*collective)(void *argument), void *argument) {
  static char message[1 << 20];
  memset(message, world_rank + 1, sizeof message);
  if (world_rank == 0) {
    MPI_Request request;
    MPI_Isend(message, sizeof message, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
    collective(argument);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return;
  }
  if (world_rank == 1) {
    MPI_Recv(message, sizeof message, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    EXPECT(message[sizeof message - 1] == 1);
  }
  collective(argument);
}
