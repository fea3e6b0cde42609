/* The library's memory grows with the work, and not with the pairs of ranks or with the
 * communicators. A rank's share is its proportional set size (Pss), less what it had before it
 * joined. MEMORY_RANKS in the environment changes the size of the large jobs, and MEMORY_REPORT
 * names a file to which the figures are appended. */
#include "cluster/launch.h"
#include "support/connections.h"
#include "support/message.h"

#include <pthread.h>
#include <stdatomic.h>

enum { RANK_LIMIT = 16 * MIB, WORDS_IN_MIB = MIB / sizeof(int) };
enum { SENT = ARRIVED + 1 };

static int size;
static size_t bytes_before;
static struct {
  pthread_barrier_t barrier;
  atomic_size_t total;
} * shared;

static size_t proportional_bytes(void) {
  FILE *file = fopen("/proc/self/smaps_rollup", "re");
  CHECK(file);
  size_t bytes = 0;
  for (char line[128]; fgets(line, sizeof line, file);)
    if (strstr(line, "Pss_Anon:") || strstr(line, "Pss_Shmem:"))
      bytes += strtoul(strchr(line, ':') + 1, NULL, 10) * KIB;
  fclose(file);
  CHECK(bytes > 0);
  return bytes;
}

static size_t growth(void) {
  size_t bytes = proportional_bytes();
  return bytes > bytes_before ? bytes - bytes_before : 0;
}

static void check_under(const char *what, size_t bytes, size_t limit) {
  FILE *report = getenv("MEMORY_REPORT") ? fopen(getenv("MEMORY_REPORT"), "ae") : NULL;
  if (report) {
    fprintf(report, "%s: %.1f MiB\n", what, (double)bytes / MIB);
    fclose(report);
  }
  if (bytes >= limit)
    FAIL("%s takes %zu KiB, and may take %zu", what, bytes / KIB, limit / KIB);
}

/* ---- Many ranks ---- */

/* A rank measures as soon as it is done, before the library has given anything back. */
static void run_and_measure(int rank, void (*work)(ecclComm_t comm, int rank)) {
  ecclComm_t comm;
  pthread_barrier_wait(&shared->barrier);
  bytes_before = proportional_bytes();
  SUCCEEDS(ecclCommInitRank(&comm, size, launched_id(), rank));
  work(comm, rank);
  shared->total += growth();
  pthread_barrier_wait(&shared->barrier);
  leave(comm);
}

static void launch_and_check(const char *what, void (*body)(int rank)) {
  const char *wanted = getenv("MEMORY_RANKS");
  size = wanted ? (int)strtol(wanted, NULL, 10) : 64;
  shared = allocate_shared(sizeof *shared);
  pthread_barrierattr_t attributes;
  pthread_barrierattr_init(&attributes);
  pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  CHECK_EQUAL(pthread_barrier_init(&shared->barrier, &attributes, (unsigned)size), 0);
  launch(body, (struct launch){size, .victim = NOBODY});
  check_under(what, shared->total / (size_t)size, RANK_LIMIT);
}

static int *sent, *received;

static void allocate_buffers(size_t count, int rank) {
  sent = allocate(count * sizeof *sent);
  received = allocate(count * sizeof *received);
  for (size_t i = 0; i < count; i++)
    sent[i] = received[i] = rank;
}

/* All messages have the same contents, so one buffer takes them all. */
static void exchange_with_all_at_once(ecclComm_t comm, int rank) {
  memset(received, -1, MIB);
  SUCCEEDS(ecclGroupStart());
  for (int distance = 1; distance < size; distance++) {
    SUCCEEDS(ecclSend(sent, WORDS_IN_MIB, ecclInt32, (rank + distance) % size, comm, NULL));
    SUCCEEDS(ecclRecv(received, WORDS_IN_MIB, ecclInt32, (rank + distance) % size, comm, NULL));
  }
  SUCCEEDS(ecclGroupEnd());
  CHECK(all_bytes_are(received, MIB, 0));
}

static void exchange(int rank) {
  allocate_buffers(WORDS_IN_MIB, 0);
  run_and_measure(rank, exchange_with_all_at_once);
}

static void every_pair_exchanges_a_mebibyte(void) {
  launch_and_check("every pair exchanges 1 MiB", exchange);
}

enum { LONGEST_BLOCK = 64 * KIB / sizeof(int) };

static void all_to_all_of_each_size(ecclComm_t comm, int rank) {
  (void)rank;
  for (size_t count = 1; count <= LONGEST_BLOCK; count *= 4) {
    SUCCEEDS(ecclAlltoAll(sent, received, count, ecclInt32, comm, NULL));
    for (size_t i = 0; i < count * (size_t)size; i++)
      CHECK_EQUAL(received[i], i / count);
  }
}

static void all_to_all(int rank) {
  allocate_buffers(LONGEST_BLOCK * (size_t)size, rank);
  run_and_measure(rank, all_to_all_of_each_size);
}

static void all_to_all_of_up_to_64_kibibytes(void) {
  launch_and_check("all-to-all up to 64 KiB a peer", all_to_all);
}

/* ---- Many communicators ---- */

static void many_communicators_share_the_pools(void) {
  enum { COMMS = 200 };
  ecclComm_t comms[COMMS];
  allocate_buffers(WORDS_IN_MIB, 0);
  bytes_before = proportional_bytes();
  for (int i = 0; i < COMMS; i++) {
    comms[i] = join();
    SUCCEEDS(ecclAllReduce(sent, received, MIB / 2, ecclBfloat16, ecclSum, comms[i], NULL));
    SUCCEEDS(ecclGroupStart());
    SUCCEEDS(ecclSend(sent, MIB, ecclInt8, (my_rank + 1) % rank_count, comms[i], NULL));
    SUCCEEDS(
        ecclRecv(received, MIB, ecclInt8, (my_rank + rank_count - 1) % rank_count, comms[i], NULL));
    SUCCEEDS(ecclGroupEnd());
  }
  check_under("200 communicators", growth(), 40 * MIB);
  job_barrier();
  for (int i = 0; i < COMMS; i++)
    leave(comms[i]);
}

/* ---- Late ranks ---- */

/* The frames of each broadcast wait in the root's pool, which must grow for them. They stay intact
 * while the root goes on, also on communicators that it has destroyed. */
static void a_late_reader_holds_up_nobody_and_memory_comes_back(void) {
  enum { COMMS = 40, COUNT = 96 * KIB };
  ecclComm_t busy = join();
  ecclComm_t comms[COMMS];
  allocate_buffers(WORDS_IN_MIB, 0);
  for (int i = 0; i < COMMS; i++)
    comms[i] = join();
  bytes_before = proportional_bytes();
  for (int i = 0; my_rank == 0 && i < COMMS; i++) {
    int *message = new_message(COUNT, i);
    SUCCEEDS(ecclBroadcast(message, message, COUNT, ecclInt32, 0, comms[i], NULL));
    free(message);
    if (i % 2)
      leave(comms[i]);
  }
  for (int i = 0; i < COMMS; i++)
    SUCCEEDS(ecclBroadcast(sent, received, MIB, ecclInt8, 0, busy, NULL));
  CHECK(my_rank != 0 || growth() > sizeof(int) * COMMS * COUNT * 3 / 4);
  job_barrier();
  for (int i = 0; my_rank != 0 && i < COMMS; i++) {
    /* Frames that are never read are given back too. */
    if (i % 4 == 3) {
      SUCCEEDS(ecclCommAbort(comms[i]));
      comms[i] = NULL;
      continue;
    }
    int *message = allocate(COUNT * sizeof *message);
    SUCCEEDS(ecclBroadcast(message, message, COUNT, ecclInt32, 0, comms[i], NULL));
    consume_message(message, COUNT, i);
  }
  job_barrier();
  EVENTUALLY(growth() < 3 * MIB);
  for (int i = 0; i < COMMS; i++)
    if (comms[i] && (my_rank != 0 || i % 2 == 0))
      leave(comms[i]);
  leave(busy);
}

/* Rank 0 broadcasts on a communicator, destroys it, and keeps another one. */
static ecclComm_t leave_frames_unread(ecclComm_t *late) {
  ecclComm_t kept = join();
  *late = join();
  if (my_rank == 0) {
    int *message = new_message(WORDS_IN_MIB, 1);
    SUCCEEDS(ecclBroadcast(message, message, WORDS_IN_MIB, ecclInt32, 0, *late, NULL));
    free(message);
    leave(*late);
  }
  job_barrier();
  return kept;
}

/* Its priority makes this run after the library has left the job. The library gives idle memory
 * back within a second. */
static bool lingers_at_exit;

__attribute__((destructor(101))) static void linger(void) {
  if (!lingers_at_exit)
    return;
  sleep_ms(1600);
  mark(SENT);
}

static void unread_frames_outlive_a_slow_exit(void) {
  enum { COUNT = WORDS_IN_MIB };
  ecclComm_t late;
  ecclComm_t kept = leave_frames_unread(&late);
  if ((lingers_at_exit = my_rank == 0))
    return;
  await_marks(SENT, 1);
  int *message = allocate(COUNT * sizeof *message);
  SUCCEEDS(ecclBroadcast(message, message, COUNT, ecclInt32, 0, late, NULL));
  consume_message(message, COUNT, 1);
  leave(late);
  leave(kept);
}

static void unread_frames_are_freed_when_their_reader_dies(void) {
  ecclComm_t alone;
  ecclComm_t late;
  SUCCEEDS(ecclCommInitAll(&alone, 1));
  leave(leave_frames_unread(&late));
  size_t in_use = pool_bytes_under_lock();
  job_barrier();
  if (my_rank != 0)
    die();
  CHECK(in_use > MIB);
  EVENTUALLY(pool_bytes_under_lock() < MIB / 4);
  leave(alone);
}

static void a_late_root_of_a_long_gather_keeps_little(void) {
  enum { BLOCK = 8 * MIB };
  set_variable("ECCL_TRANSPORT", "tcp");
  ecclComm_t comm = join();
  ecclStream_t stream = new_stream();
  allocate_buffers((my_rank ? 1 : (size_t)rank_count) * BLOCK / sizeof(int), my_rank + 1);
  SUCCEEDS(ecclBarrier(comm, NULL));
  bytes_before = proportional_bytes();
  if (my_rank == 0) {
    await_marks(SENT, rank_count - 1);
    check_under("the late root of a gather", growth(), 2 * MIB);
  }
  SUCCEEDS(ecclGather(sent, received, BLOCK, ecclInt8, 0, comm, stream));
  if (my_rank != 0) {
    RETURNS(ecclInProgress, ecclStreamSynchronizeFor(stream, 1));
    sleep_ms(300);
    mark(SENT);
  }
  SUCCEEDS(ecclStreamDestroy(stream));
  for (size_t i = 0; my_rank == 0 && i < (size_t)rank_count * BLOCK / sizeof(int); i++)
    CHECK_EQUAL(received[i], i / (BLOCK / sizeof(int)) + 1);
  EVENTUALLY(growth() < 2 * MIB);
  leave_together(comm);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(every_pair_exchanges_a_mebibyte, .ranks = 1),
      CASE(all_to_all_of_up_to_64_kibibytes, .ranks = 1),
      CASE(many_communicators_share_the_pools, .ranks = 4),
      CASE(a_late_reader_holds_up_nobody_and_memory_comes_back, .ranks = 2),
      CASE(unread_frames_outlive_a_slow_exit, .ranks = MAX_RANKS),
      CASE(unread_frames_are_freed_when_their_reader_dies, .ranks = MAX_RANKS),
      CASE(a_late_root_of_a_long_gather_keeps_little, .ranks = MAX_RANKS),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
