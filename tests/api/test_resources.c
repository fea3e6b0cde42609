/* What the library takes from its process, and gives back. */
#include "support/call.h"
#include "support/harness.h"
#include "support/message.h"

#include <dirent.h>

static int count_entries(const char *path) {
  DIR *directory = opendir(path);
  CHECK(directory);
  int count = 0;
  while (readdir(directory))
    count++;
  closedir(directory);
  return count;
}

static int descriptors(void) {
  return count_entries("/proc/self/fd");
}

static int threads(void) {
  return count_entries("/proc/self/task");
}

static size_t status_bytes(const char *field) {
  FILE *status = fopen("/proc/self/status", "re");
  CHECK(status);
  char line[256];
  do
    CHECK(fgets(line, sizeof line, status));
  while (strncmp(line, field, strlen(field)) != 0);
  fclose(status);
  return strtoul(line + strlen(field), NULL, 10) * KIB;
}

static void use_fully(ecclComm_t comm) {
  ecclStream_t stream = new_stream();
  struct call call = sum_of(LONG_MESSAGE / 8);
  call_start(&call, comm, stream);
  SUCCEEDS(ecclStreamDestroy(stream));
  call_verify(&call);
  exercise(comm);
}

static void *count_other_threads(void *count) {
  *(int *)count = threads() - 1;
  return NULL;
}

static void descriptors_and_threads_come_back(void) {
  int descriptors_before = descriptors();
  int threads_before;
  /* ThreadSanitizer starts a thread of its own along with the first. */
  await_thread(start_thread(count_other_threads, &threads_before));
  for (int cycle = 0; cycle < 4; cycle++) {
    ecclComm_t comm = join();
    ecclComm_t child;
    ecclComm_t pair;
    SUCCEEDS(ecclCommSplit(comm, my_rank % 2, 0, &child, NULL));
    SUCCEEDS(ecclCommPair(comm, my_rank ^ 1, &pair));
    use_fully(comm);
    use_fully(child);
    use_fully(pair);
    meet();
    ecclResult_t (*end)(ecclComm_t) = cycle % 2 ? ecclCommAbort : ecclCommDestroy;
    SUCCEEDS(end(cycle / 2 ? comm : child));
    SUCCEEDS(end(cycle / 2 ? child : comm));
    describe("after cycle %d", cycle);
    EVENTUALLY(descriptors() == descriptors_before);
    EVENTUALLY(threads() == threads_before);
  }
}

static void further_communicators_add_no_threads(void) {
  enum { COMMS = 9 };
  ecclComm_t comms[COMMS];
  comms[0] = join();
  use_fully(comms[0]);
  int threads_for_one = threads();
  for (int i = 1; i < COMMS; i++) {
    if (i % 2)
      comms[i] = join();
    else
      SUCCEEDS(ecclCommSplit(comms[0], 0, -my_rank, &comms[i], NULL));
    use_fully(comms[i]);
  }
  EVENTUALLY(threads() <= threads_for_one);
  for (int i = 0; i < COMMS; i++)
    leave(comms[i]);
}

static void memory_does_not_grow_with_the_message(void) {
  const size_t bytes = 48 * MIB;
  const size_t block = bytes / rank_count;
  char *send = allocate(bytes);
  char *recv = allocate(bytes);
  memset(send, my_rank + 1, bytes);
  memset(recv, -1, bytes);
  size_t resident_before = status_bytes("VmRSS:");

  ecclComm_t comm = join();
  SUCCEEDS(ecclAllReduce(send, recv, bytes, ecclUint8, ecclSum, comm, NULL));
  CHECK(all_bytes_are(recv, bytes, rank_count * (rank_count + 1) / 2));
  SUCCEEDS(ecclAlltoAll(send, recv, block, ecclUint8, comm, NULL));
  for (int peer = 0; peer < rank_count; peer++)
    CHECK(all_bytes_are(recv + peer * block, block, peer + 1));
  /* In place, and with float32 partial sums, is where a library is tempted to copy it all. */
  SUCCEEDS(ecclAlltoAll(recv, recv, block, ecclUint8, comm, NULL));
  CHECK(all_bytes_are(recv, bytes, my_rank + 1));
  SUCCEEDS(ecclAllReduce(recv, recv, bytes / 2, ecclBfloat16, ecclMax, comm, NULL));
  CHECK(all_bytes_are(recv, bytes, rank_count));

  size_t growth = status_bytes("VmHWM:") - resident_before;
  if (growth >= 32 * MIB)
    FAIL("resident memory grew by %zu KiB", growth / KIB);
  leave(comm);
  free(send);
  free(recv);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(descriptors_and_threads_come_back, .ranks = 4, .everywhere = true),
      CASE(further_communicators_add_no_threads, .ranks = 3, .everywhere = true),
      /* A sanitizer's own memory would drown the library's. */
      CASE(memory_does_not_grow_with_the_message, .ranks = 8, .everywhere = true,
           .skip = SANITIZED),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
