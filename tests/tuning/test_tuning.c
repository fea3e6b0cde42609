/* ECCL_TUNING_FILE. The trace shows which algorithm ran. */
#include "support/call.h"
#include "support/harness.h"
#include "support/tables.h"
#include "tuning/files.h"

#include <sys/stat.h>
#include <uchar.h>
#include <unistd.h>

#define HEADING "eccl-tuning 1\n"
#define RULES "all_reduce 2 1 0 ring\nall_reduce 2 1 1K star\n"

static char own_file[16];

static void start(void) {
  folder_enter();
  snprintf(own_file, sizeof own_file, "tuning%d", my_rank);
  set_variable("ECCL_TUNING_FILE", own_file);
  set_variable("ECCL_TRACE_FILE", "trace%p");
}

static void finish(void) {
  job_barrier();
  if (my_rank == 0)
    folder_remove();
}

static void write_own(const char *text) {
  file_write(own_file, text, strlen(text));
}

static bool sum_runs_as(const char *algorithm, size_t bytes, ecclComm_t comm) {
  call_run((struct call){.kind = ALL_REDUCE, .type = ecclInt8, .count = bytes}, comm);
  char path[32];
  snprintf(path, sizeof path, "trace%d", getpid());
  const json_t *calls = trace_calls(path, "all_reduce", my_rank);
  const json_t *last = json_array_get(calls, json_array_size(calls) - 1);
  return strcmp(text_of(last, "algorithm"), algorithm) == 0;
}

static void a_rule_holds_from_its_size_to_the_next(void) {
  start();
  write_own(HEADING "all_reduce 2 1 2K auto\n"
                    "all_reduce 2 1 1K star\n"
                    "all_reduce 2 1 16 ring\n"
                    "reduce 2 1 0 tree\n");
  ecclComm_t comm = join();
  CHECK(sum_runs_as("direct", 15, comm));
  CHECK(sum_runs_as("ring", 16, comm));
  CHECK(sum_runs_as("ring", 1023, comm));
  CHECK(sum_runs_as("star", 1024, comm));
  CHECK(!sum_runs_as("star", 2048, comm));
  leave(comm);
  finish();
}

static void a_rule_is_for_one_number_of_ranks_and_hosts(void) {
  start();
  write_own(HEADING "all_reduce 3 1 0 star\n"
                    "all_reduce 3 2 0 ring\n"
                    "all_reduce 2 1 0 ordered\n");
  for (int hosts = 1; hosts <= 2; hosts++) {
    set_variable("ECCL_HOSTID", hosts == 2 && my_rank == 2 ? "far" : "near");
    ecclComm_t comm = join();
    int count = 0;
    SUCCEEDS(ecclCommHostCount(comm, &count));
    CHECK_EQUAL(count, hosts);
    CHECK(sum_runs_as(hosts == 1 ? "star" : "ring", 8, comm));
    ecclComm_t part = NULL;
    SUCCEEDS(ecclCommSplit(comm, my_rank / 2, 0, &part, NULL));
    if (my_rank < 2) {
      ecclComm_t pair = NULL;
      SUCCEEDS(ecclCommPair(comm, 1 - my_rank, &pair));
      CHECK(sum_runs_as("ordered", 8, pair));
      CHECK(sum_runs_as("ordered", 8, part));
    }
    leave(part);
    leave(comm);
  }
  finish();
}

static void a_forced_algorithm_and_determinism_come_first(void) {
  start();
  write_own(HEADING RULES);
  ecclComm_t comm = join_with_algorithm("all_reduce", "two_phase");
  CHECK(sum_runs_as("two_phase", 8, comm));
  leave(comm);
  set_variable("ECCL_ALGO", NULL);
  set_variable("ECCL_DETERMINISTIC", "1");
  comm = join();
  CHECK(!sum_runs_as("ring", 8, comm));
  leave(comm);
  finish();
}

static void write_rule_for(const ecclInfo_t *item, void *file) {
  static char collective[32];
  static int index;
  index = strcmp(collective, item->name) == 0 ? index + 1 : 0;
  snprintf(collective, sizeof collective, "%s", item->name);
  CHECK_EQUAL(strcmp(item->value, table_algorithm(item->name, index)), 0);
  fprintf(file, "%s %d 1 0 %s\n", item->name, index + 2, item->value);
}

static void every_algorithm_can_be_listed_and_named(void) {
  start();
  FILE *file = fopen(own_file, "w");
  CHECK(file);
  fputs(HEADING, file);
  SUCCEEDS(ecclGetInfo(ecclInfoAlgorithms, write_rule_for, file));
  CHECK_EQUAL(fclose(file), 0);
  leave(join());
  finish();
}

/* Rank 0 has the plain file, so joining proves that rank 1 read the same rules. */
static void check_same_rules(const void *text, size_t bytes) {
  if (my_rank == 0)
    write_own(HEADING RULES);
  else
    file_write(own_file, text, bytes);
  leave(join());
}

static void a_file_may_be_saved_or_typed_in_many_ways(void) {
  static const char *const texts[] = {
      "\xef\xbb\xbf"
      "eccl-tuning 1\r\nall_reduce 2 1 0 ring\r\nall_reduce 2 1 1K star\r\n\x1a",
      "eccl-tuning 1\rall_reduce 2 1 0 ring\rall_reduce 2 1 1024 star",
      "\n# caf\xe9\n  ECCL-Tuning\t1 \n\nAll_Reduce\t2\t1\t1kb\tSTAR#µs\n all_reduce 02 1 0B Ring "
      "\n",
      "eccl-tuning 1\nall_reduce\xc2\xa0"
      "2\xa0"
      "1\xe2\x80\x83"
      "0 ring\nall_reduce 2 1 1KiB star\n",
      HEADING "allreduce 2 1 0.0M ring\nAll-Reduce 2 1 0.0009765625MiB star\n",
      HEADING RULES "\xef\xbb\xbf" HEADING RULES,
  };
  start();
  for (size_t i = 0; i < LENGTH(texts); i++) {
    describe("text %zu", i);
    check_same_rules(texts[i], strlen(texts[i]));
  }
  static const char16_t utf16[] = u"\ufeff" HEADING "# \u0a0d\r\n" RULES;
  check_same_rules(utf16, sizeof utf16 - 2);
  check_same_rules(utf16 + 1, sizeof utf16 - 4);
  char swapped[sizeof utf16];
  swab(utf16, swapped, sizeof utf16);
  check_same_rules(swapped, sizeof swapped - 2);
  finish();
}

static void check_rejected(const char *first_part, const char *second_part) {
  ecclComm_t comm = NULL;
  RETURNS(ecclInvalidArgument, ecclCommInitAll(&comm, 1));
  CHECK_CONTAINS(ecclGetLastError(NULL), "ECCL_TUNING_FILE=\"tuning0\"");
  CHECK_CONTAINS(ecclGetLastError(NULL), first_part);
  CHECK_CONTAINS(ecclGetLastError(NULL), second_part);
}

static void a_bad_line_is_reported_by_number(void) {
  static const struct {
    const char *text, *line, *cause;
  } bad[] = {
      {"", "line 1:", "empty"},
      {"# no heading\n" RULES, "line 2:", "eccl-tuning 1"},
      {"eccl-tuning 2\n", "line 1:", "version 2"},
      {"eccl-tuning 1\r\n\r\nall_reduse 2 1 0 ring\r\n", "line 3:", "\"all_reduse\""},
      {HEADING RULES "reduce 2 1 0 star", "line 4:", "tree"},
      {HEADING "all_reduce 2 1 ring", "line 2:", "has 4"},
      {HEADING "all_reduce 2 1 64 K ring", "line 2:", "has 6"},
      {HEADING "all_reduce 0 1 0 ring", "line 2:", "ranks must"},
      {HEADING "all_reduce -2 1 0 ring", "line 2:", "\"-2\""},
      {HEADING "all_reduce 2 3 0 ring", "line 2:", "hosts must be a whole number from 1 to 2"},
      {HEADING "all_reduce 2 1 1,024 ring", "line 2:", "\"1,024\" is not a size"},
      {HEADING "all_reduce 2 1 1.5.2M ring", "line 2:", "is not a size"},
      {HEADING "all_reduce 2 1 -1 ring", "line 2:", "is not a size"},
      {HEADING "all_reduce 2 1 99999999999G ring", "line 2:", "is not a size"},
      {HEADING "all_reduce 2 1 99999999999999999999 ring", "line 2:", "is not a size"},
      {HEADING "barrier 2 1 8 direct", "line 2:", "from 0"},
      {HEADING "all_reduce 2 1 0 r\x1b[ing", "line 2:", "\"r?[ing\""},
      {HEADING RULES "all_reduce 2 1 1024 ring", "line 4:", "line 3"},
  };
  start();
  set_variable("ECCL_DEBUG_FILE", "log");
  for (size_t i = 0; i < LENGTH(bad); i++) {
    describe("%s", bad[i].text);
    write_own(bad[i].text);
    check_rejected(bad[i].line, bad[i].cause);
  }
  finish();
}

static void a_file_that_cannot_be_read_fails_initialisation(void) {
  start();
  check_rejected("cannot be read", "No such file");
  write_own(HEADING);
  CHECK_EQUAL(truncate(own_file, 2 * MIB), 0);
  check_rejected("cannot be read", "longer than");
  CHECK_EQUAL(unlink(own_file), 0);
  CHECK_EQUAL(mkfifo(own_file, 0600), 0);
  check_rejected("cannot be read", "regular file");
  finish();
}

static void ranks_with_different_files_all_fail_to_join(void) {
  static const char *const last_ranks_files[] = {HEADING "all_reduce 2 1 0 ring\n", "nonsense",
                                                 NULL};
  start();
  for (size_t i = 0; i < LENGTH(last_ranks_files); i++) {
    const char *text = my_rank == rank_count - 1 ? last_ranks_files[i] : HEADING RULES;
    if (text)
      write_own(text);
    else
      set_variable("ECCL_TUNING_FILE", NULL);
    ecclComm_t comm = NULL;
    CHECK(ecclCommInitRank(&comm, rank_count, shared_id(), my_rank) != ecclSuccess);
    CHECK_CONTAINS(ecclGetLastError(NULL), "ECCL_TUNING_FILE");
  }
  finish();
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(a_rule_holds_from_its_size_to_the_next, .ranks = 2),
      CASE(a_rule_is_for_one_number_of_ranks_and_hosts, .ranks = 3),
      CASE(a_forced_algorithm_and_determinism_come_first, .ranks = 2),
      CASE(every_algorithm_can_be_listed_and_named, .ranks = 1),
      CASE(a_file_may_be_saved_or_typed_in_many_ways, .ranks = 2),
      CASE(a_bad_line_is_reported_by_number, .ranks = 1),
      CASE(a_file_that_cannot_be_read_fails_initialisation, .ranks = 1),
      CASE(ranks_with_different_files_all_fail_to_join, .ranks = 3),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
