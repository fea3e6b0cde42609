/* ECCL_TRACE_FILE. */
#include "support/call.h"
#include "support/harness.h"
#include "tuning/files.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define TRACE "trace.json"
#define CHECK_TEXT(event, key, expected) CHECK_EQUAL(strcmp(text_of(event, key), expected), 0)

static void start(void) {
  folder_enter();
  set_variable("ECCL_TRACE_FILE", TRACE);
}

static void finish(void) {
  job_barrier();
  if (my_rank == 0)
    folder_remove();
}

static void leave_and_wait(ecclComm_t comm) {
  leave(comm);
  job_barrier();
}

static size_t count_of(const char *name, int rank) {
  return json_array_size(trace_calls(TRACE, name, rank));
}

static const json_t *only_call(const char *name, int rank) {
  const json_t *calls = trace_calls(TRACE, name, rank);
  CHECK_EQUAL(json_array_size(calls), 1);
  return json_array_get(calls, 0);
}

static void every_kind_of_call_is_there(void) {
  start();
  ecclComm_t comm = join();
  for (enum kind kind = 0; kind < KIND_COUNT; kind++)
    call_run((struct call){.kind = kind, .type = ecclInt32, .op = ecclMax, .count = 10, .root = 1},
             comm);
  leave_and_wait(comm);
  for (enum kind kind = 0; kind < COLLECTIVE_COUNT; kind++) {
    const json_t *call = only_call(kind_name(kind), my_rank);
    CHECK_EQUAL(number_of(call, "sequence"), kind + 1);
    CHECK(*text_of(call, "algorithm"));
  }
  const json_t *reduce = only_call("reduce", my_rank);
  CHECK_TEXT(reduce, "type", "int32");
  CHECK_TEXT(reduce, "op", "max");
  CHECK_EQUAL(number_of(reduce, "root"), 1);
  CHECK_EQUAL(number_of(reduce, "bytes"), 40);
  CHECK_EQUAL(number_of(only_call("all_gather", my_rank), "bytes"), 40 * rank_count);
  CHECK_EQUAL(number_of(only_call("send", my_rank), "peer"), (my_rank + 1) % rank_count);
  CHECK_EQUAL(number_of(only_call("recv", my_rank), "bytes"), 40);
  finish();
}

/* These are the calls that would take a fast path, and enough of them to fill several regions. */
static void no_repeated_short_call_is_missed(void) {
  enum { CALLS = 300 };
  start();
  ecclComm_t comm = join();
  ecclStream_t stream = new_stream();
  int value = 0;
  for (int i = 0; i < CALLS; i++) {
    SUCCEEDS(ecclAllReduce(&value, &value, 1, ecclInt32, ecclSum, comm, NULL));
    SUCCEEDS(ecclBroadcast(&value, &value, 1, ecclInt32, 0, comm, stream));
    SUCCEEDS(ecclStreamSynchronize(stream));
    SUCCEEDS(my_rank == 0 ? ecclSend(&value, 1, ecclInt32, 1, comm, NULL)
                          : ecclRecv(&value, 1, ecclInt32, 0, comm, NULL));
  }
  SUCCEEDS(ecclStreamDestroy(stream));
  leave_and_wait(comm);
  CHECK_EQUAL(count_of("all_reduce", my_rank), CALLS);
  CHECK_EQUAL(count_of("broadcast", my_rank), CALLS);
  CHECK_EQUAL(count_of(my_rank == 0 ? "send" : "recv", my_rank), CALLS);
  finish();
}

static void calls_in_flight_together_do_not_overlap_on_a_track(void) {
  enum { MESSAGES = 20, COLLECTIVES = 3 };
  int sent[MESSAGES] = {0};
  int received[MESSAGES];
  start();
  ecclComm_t comm = join();
  SUCCEEDS(ecclGroupStart());
  for (int i = 0; i < MESSAGES; i++) {
    SUCCEEDS(ecclSendTagged(&sent[i], 1, ecclInt32, 1 - my_rank, i, comm, NULL));
    SUCCEEDS(ecclRecvTagged(&received[i], 1, ecclInt32, ECCL_ANY_SOURCE, i, NULL, comm, NULL));
  }
  for (int i = 0; i < COLLECTIVES; i++)
    SUCCEEDS(ecclBarrier(comm, NULL));
  SUCCEEDS(ecclGroupEnd());
  leave_and_wait(comm);
  CHECK_EQUAL(count_of("barrier", my_rank), COLLECTIVES);
  CHECK_EQUAL(count_of("send", my_rank), MESSAGES);
  const json_t *receives = trace_calls(TRACE, "recv", my_rank);
  CHECK_EQUAL(json_array_size(receives), MESSAGES);
  CHECK_EQUAL(number_of(json_array_get(receives, 0), "peer"), 1 - my_rank);
  finish();
}

static bool file_holds(const char *part) {
  static char text[512 * KIB];
  FILE *file = fopen(TRACE, "r");
  CHECK(file);
  text[fread(text, 1, sizeof text - 1, file)] = '\0';
  fclose(file);
  return strstr(text, part) != NULL;
}

static void await_an_unfinished_call(void) {
  EVENTUALLY(file_holds("\"ph\":\"B\""));
}

static void a_late_peer_shows_as_waiting(void) {
  enum { LATENESS_MS = 100 };
  start();
  ecclComm_t comm = join();
  if (my_rank == 1) {
    await_an_unfinished_call();
    sleep_ms(LATENESS_MS);
  }
  call_run(sum_of(5), comm);
  leave_and_wait(comm);
  const json_t *early = only_call("all_reduce", 0);
  CHECK_TEXT(early, "ph", "X");
  CHECK(number_of(early, "wait_us") >= 1000 * LATENESS_MS);
  CHECK(number_of(early, "wait_us") < number_of(early, "dur"));
  double began = number_of(early, "ts");
  CHECK(number_of(only_call("all_reduce", 1), "ts") >= began + 1000 * LATENESS_MS);
  finish();
}

static void *die_in_the_call(void *unused) {
  await_an_unfinished_call();
  die();
  return unused;
}

static void a_killed_rank_leaves_all_its_calls(void) {
  start();
  ecclComm_t comm = join();
  call_run(sum_of(5), comm);
  job_barrier();
  int value = 0;
  if (my_rank == 1) {
    start_thread(die_in_the_call, NULL);
    ecclRecv(&value, 1, ecclInt32, 0, comm, NULL);
    FAIL("the receive returned");
  }
  EVENTUALLY(async_error(comm) != ecclSuccess);
  leave(comm);
  CHECK_TEXT(only_call("all_reduce", 1), "ph", "X");
  CHECK_TEXT(only_call("recv", 1), "ph", "B");
  folder_remove();
}

static void a_failed_call_has_its_error(void) {
  start();
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.commName = "\"quoted\"";
  ecclComm_t comm = join_with(&config);
  ecclStream_t stream = new_stream();
  if (my_rank == 0) {
    SUCCEEDS(ecclBarrier(comm, stream));
    SUCCEEDS(ecclBarrier(comm, stream));
    SUCCEEDS(ecclCommRevoke(comm, 0));
    CHECK(ecclStreamSynchronize(stream) != ecclSuccess);
  }
  SUCCEEDS(ecclStreamDestroy(stream));
  leave_together(comm);
  const json_t *barriers = trace_calls(TRACE, "barrier", 0);
  CHECK_EQUAL(json_array_size(barriers), 2);
  CHECK_CONTAINS(text_of(json_array_get(barriers, 1), "error"), "revoked");
  finish();
}

#define TEN_LETTERS "abcdefghij"
#define SIXTY_LETTERS TEN_LETTERS TEN_LETTERS TEN_LETTERS TEN_LETTERS TEN_LETTERS TEN_LETTERS
#define REPLACED "\xef\xbf\xbd"

static void any_name_stays_plain_text(void) {
  static const struct {
    const char *given, *shown;
  } names[] = {
      {"\"},{\"name\":\"x\\", NULL},
      {"two\nlines\t\x01\x7f %s%n", NULL},
      {"</script><b>&amp;", NULL},
      {"données 数据 🚀", NULL},
      {"caf\xe9 \xed\xa0\x80 \xc0\xaf",
       "caf" REPLACED " " REPLACED REPLACED REPLACED " " REPLACED REPLACED},
      {SIXTY_LETTERS "kl数", SIXTY_LETTERS "kl" REPLACED},
  };
  start();
  for (size_t i = 0; i < LENGTH(names); i++) {
    describe("name %zu", i);
    ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
    config.commName = names[i].given;
    ecclComm_t comm = join_with(&config);
    SUCCEEDS(ecclBarrier(comm, NULL));
    leave(comm);
    CHECK_TEXT(json_array_get(trace_calls(TRACE, "barrier", 0), i), "communicator",
               names[i].shown ? names[i].shown : names[i].given);
  }
  CHECK(file_holds("\\\"},{") && file_holds("</script>"));
  finish();
}

static void a_job_replaces_the_last_ones_file_but_not_its_own(void) {
  start();
  if (my_rank == 0)
    file_write(TRACE, "stale", strlen("stale"));
  for (int i = 0; i < 2; i++) {
    job_barrier();
    ecclComm_t comm = join();
    SUCCEEDS(ecclBarrier(comm, NULL));
    leave(comm);
  }
  job_barrier();
  CHECK_EQUAL(count_of("barrier", my_rank), 2);
  finish();
}

static void ranks_of_one_process_and_their_pairs_are_told_apart(void) {
  start();
  ecclComm_t comms[3];
  ecclComm_t pairs[2];
  SUCCEEDS(ecclCommInitAll(comms, 3));
  SUCCEEDS(ecclCommPair(comms[1], 2, &pairs[0]));
  SUCCEEDS(ecclCommPair(comms[2], 1, &pairs[1]));
  SUCCEEDS(ecclGroupStart());
  for (int i = 0; i < 2; i++)
    SUCCEEDS(ecclBarrier(pairs[i], NULL));
  SUCCEEDS(ecclGroupEnd());
  for (int i = 0; i < 3; i++)
    leave(comms[i]);
  CHECK_EQUAL(count_of("barrier", 0), 0);
  CHECK_EQUAL(number_of(only_call("barrier", 1), "pair"), 2);
  CHECK_EQUAL(number_of(only_call("barrier", 2), "pair"), 1);
  finish();
}

static void a_pattern_gives_each_process_its_own_file(void) {
  folder_enter();
  set_variable("ECCL_TRACE_FILE", "%h.%p.json");
  ecclComm_t comm = join();
  SUCCEEDS(ecclBarrier(comm, NULL));
  leave(comm);
  char host[256];
  char path[512];
  CHECK_EQUAL(gethostname(host, sizeof host), 0);
  snprintf(path, sizeof path, "%s.%d.json", host, getpid());
  for (int rank = 0; rank < rank_count; rank++)
    CHECK_EQUAL(json_array_size(trace_calls(path, "barrier", rank)), rank == my_rank);
  finish();
}

static void a_file_that_cannot_be_written_fails_initialisation(void) {
  static const char *const paths[] = {"missing/trace.json", ".", "pipe"};
  folder_enter();
  CHECK_EQUAL(mkfifo("pipe", 0600), 0);
  for (size_t i = 0; i < LENGTH(paths); i++) {
    ecclComm_t comm;
    set_variable("ECCL_TRACE_FILE", paths[i]);
    CHECK(ecclCommInitAll(&comm, 1) != ecclSuccess);
    CHECK_CONTAINS(ecclGetLastError(NULL), "ECCL_TRACE_FILE");
    CHECK_CONTAINS(ecclGetLastError(NULL), paths[i]);
  }
  finish();
}

static void a_full_file_ends_the_trace_and_not_the_job(void) {
  enum { CALLS = 1000 };
  start();
  set_variable("ECCL_DEBUG_FILE", "log");
  ecclComm_t comm = join();
  CHECK_EQUAL(setrlimit(RLIMIT_FSIZE, &(struct rlimit){100 * KIB, 100 * KIB}), 0);
  for (int i = 0; i < CALLS; i++)
    SUCCEEDS(ecclBarrier(comm, NULL));
  leave(comm);
  size_t count = count_of("barrier", 0);
  CHECK(count > 0 && count < CALLS);
  CHECK_EQUAL(rename("log", TRACE), 0);
  CHECK(file_holds("trace ends here"));
  finish();
}

static void fused_all_reduces_are_one_call(void) {
  int values[] = {1, 2, 3};
  start();
  ecclComm_t comm = join();
  SUCCEEDS(ecclGroupStart());
  for (size_t i = 0; i < LENGTH(values); i++)
    SUCCEEDS(ecclAllReduce(&values[i], &values[i], 1, ecclInt32, ecclSum, comm, NULL));
  SUCCEEDS(ecclGroupEnd());
  leave_and_wait(comm);
  CHECK_EQUAL(number_of(only_call("all_reduce", my_rank), "group"), LENGTH(values));
  finish();
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(every_kind_of_call_is_there, .ranks = 3),
      CASE(no_repeated_short_call_is_missed, .ranks = 2),
      CASE(calls_in_flight_together_do_not_overlap_on_a_track, .ranks = 2),
      CASE(a_late_peer_shows_as_waiting, .ranks = 2),
      CASE(a_killed_rank_leaves_all_its_calls, .ranks = 2),
      CASE(a_failed_call_has_its_error, .ranks = 2),
      CASE(any_name_stays_plain_text, .ranks = 1),
      CASE(a_job_replaces_the_last_ones_file_but_not_its_own, .ranks = 3),
      CASE(ranks_of_one_process_and_their_pairs_are_told_apart, .ranks = 1),
      CASE(a_pattern_gives_each_process_its_own_file, .ranks = 2),
      CASE(a_file_that_cannot_be_written_fails_initialisation, .ranks = 1),
      CASE(a_full_file_ends_the_trace_and_not_the_job, .ranks = 1),
      CASE(fused_all_reduces_are_one_call, .ranks = 2),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
