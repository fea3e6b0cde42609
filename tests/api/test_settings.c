/* Environment variables and the log. */
#include "support/call.h"
#include "support/harness.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

struct setting {
  const char *name, *value;
};

static const char *read_text(int file) {
  static char text[64 * KIB];
  ssize_t length = pread(file, text, sizeof text - 1, 0);
  CHECK(length >= 0);
  text[length] = '\0';
  close(file);
  return text;
}

/* Returns what creating, using and destroying a communicator writes to standard error. The harness
 * checks standard output. */
static const char *standard_error_of_a_job(void) {
  int original = dup(STDERR_FILENO);
  int capture = memfd_create("standard error", MFD_CLOEXEC);
  CHECK(original >= 0 && capture >= 0);
  ecclUniqueId id;
  ecclComm_t comm = NULL;
  /* Checks wait until standard error is restored, since their messages would be lost. */
  dup2(capture, STDERR_FILENO);
  bool worked = ecclGetUniqueId(&id) == ecclSuccess;
  job_broadcast(&id, sizeof id);
  worked = worked && ecclCommInitRank(&comm, rank_count, id, my_rank) == ecclSuccess &&
           ecclBarrier(comm, NULL) == ecclSuccess && ecclCommDestroy(comm) == ecclSuccess;
  fflush(stderr);
  dup2(original, STDERR_FILENO);
  close(original);
  CHECK(worked);
  return read_text(capture);
}

static void a_bad_value_fails_initialisation(void) {
  static const struct {
    struct setting setting;
    const char *accepted;
  } bad[] = {
      {{"ECCL_DEBUG", "loud"}, "trace"},           {{"ECCL_TRANSPORT", "pigeon"}, "tcp"},
      {{"ECCL_TRANSPORT", "shm,pigeon"}, "tcp"},   {{"ECCL_TIMEOUT", "soon"}, "seconds"},
      {{"ECCL_TIMEOUT", "-1"}, "seconds"},         {{"ECCL_TIMEOUT", "5x"}, "seconds"},
      {{"ECCL_DETERMINISTIC", "maybe"}, "true"},   {{"ECCL_ALGO", "guess"}, "ring"},
      {{"ECCL_ALGO", "all_reduce:guess"}, "ring"}, {{"ECCL_ALGO", "all_guess:ring"}, ""},
      {{"ECCL_ENCRYPTION", "tls"}, "off"},         {{"ECCL_COMPRESSION", "zstd"}, "off"},
      {{"ECCL_HOST_TIMEOUT", "-1"}, "seconds"},    {{"ECCL_THREADS", "0"}, "from 1"},
      {{"ECCL_THREADS", "2.5"}, "whole number"},
  };
  ecclUniqueId id = shared_id();
  ecclComm_t comm;
  for (size_t i = 0; i < LENGTH(bad); i++) {
    struct setting setting = bad[i].setting;
    describe("%s=%s", setting.name, setting.value);
    set_variable(setting.name, setting.value);
    RETURNS(ecclInvalidArgument, ecclCommInitRank(&comm, 1, id, 0));
    CHECK_CONTAINS(ecclGetLastError(NULL), setting.name);
    CHECK_CONTAINS(ecclGetLastError(NULL), bad[i].accepted);
    RETURNS(ecclInvalidArgument, ecclCommInitAll(&comm, 1));
    set_variable(setting.name, NULL);
  }
  SUCCEEDS(ecclCommInitRank(&comm, 1, id, 0));
  leave(comm);
}

static void keywords_ignore_case_and_spaces(void) {
  static const struct setting good[] = {
      {"ECCL_DEBUG", " Error "},
      {"ECCL_TRANSPORT", " TCP "},
      {"ECCL_TRANSPORT", "Tcp , SHM"},
      {"ECCL_TIMEOUT", " 600 "},
      {"ECCL_TIMEOUT", "0"},
      {"ECCL_TIMEOUT", "30s"},
      {"ECCL_TIMEOUT", "1.5 Min"},
      {"ECCL_HOST_TIMEOUT", "2h"},
      {"ECCL_ALGO", "allreduce:two-phase, AllGatherV:Bruck"},
      {"ECCL_ALGO", " RING "},
      {"ECCL_ALGO", "All_Reduce:Ring"},
      {"ECCL_DETERMINISTIC", "0"},
      {"ECCL_DETERMINISTIC", "False"},
      {"ECCL_DETERMINISTIC", " OFF"},
      {"ECCL_DETERMINISTIC", "no "},
      {"ECCL_SOCKET_IFNAME", "=lo"},
      {"ECCL_SOCKET_IFNAME", "absent0, 127.0.0.1"},
  };
  for (size_t i = 0; i < LENGTH(good); i++) {
    describe("%s=%s", good[i].name, good[i].value);
    set_variable(good[i].name, good[i].value);
    ecclComm_t comm = join();
    call_run(sum_of(1000), comm);
    leave(comm);
  }
}

static void every_spelling_turns_a_switch_on(void) {
  static const char *const spellings[] = {"1", "TRUE", " on ", "Yes"};
  set_variable("ECCL_ALGO", "ring");
  for (size_t i = 0; i < LENGTH(spellings); i++) {
    set_variable("ECCL_DETERMINISTIC", spellings[i]);
    ecclComm_t comm = join();
    call_run((struct call){.kind = ALL_REDUCE, .type = ecclFloat32, .count = 9001, .inexact = true},
             comm);
    leave(comm);
  }
}

static void a_healthy_job_is_silent(void) {
  const char *text = standard_error_of_a_job();
  if (*text)
    FAIL("standard error holds: %s", text);
}

static void an_unknown_name_gets_the_nearest_known_one(void) {
  set_variable("ECCL_TIMEOUTT", "5");
  set_variable("ECCL_TRANSPROT", "tcp");
  const char *text = standard_error_of_a_job();
  CHECK_CONTAINS(text, "ECCL_TIMEOUTT");
  CHECK_CONTAINS(text, "ECCL_TRANSPROT");
  CHECK_CONTAINS(text, "ECCL_TRANSPORT");
}

static void the_level_decides_what_is_logged(void) {
  set_variable("ECCL_DEBUG", "error");
  set_variable("ECCL_TRANSPROT", "tcp");
  CHECK_EQUAL(strlen(standard_error_of_a_job()), 0);
  set_variable("ECCL_TRANSPROT", NULL);
  set_variable("ECCL_DEBUG", "VERSION");
  CHECK_CONTAINS(standard_error_of_a_job(), "version 0.");
  set_variable("ECCL_DEBUG", "info");
  CHECK(strlen(standard_error_of_a_job()) > 0);
}

static void the_log_file_is_named_after_host_and_process(void) {
  char directory[] = P_tmpdir "/eccl-test-XXXXXX";
  char host[256];
  char path[512];
  CHECK(mkdtemp(directory));
  CHECK_EQUAL(gethostname(host, sizeof host), 0);
  snprintf(path, sizeof path, "%s/%%h.%%p.log", directory);
  set_variable("ECCL_DEBUG_FILE", path);
  set_variable("ECCL_DEBUG", "trace");
  size_t bytes_on_standard_error = strlen(standard_error_of_a_job());

  snprintf(path, sizeof path, "%s/%s.%d.log", directory, host, getpid());
  describe("%s", path);
  int file = open(path, O_RDONLY | O_CLOEXEC);
  unlink(path);
  rmdir(directory);
  CHECK(file >= 0);
  CHECK(strlen(read_text(file)) > 0);
  CHECK_EQUAL(bytes_on_standard_error, 0);
}

static void a_log_file_that_cannot_be_written_fails_initialisation(void) {
  ecclComm_t comm = join();
  ecclComm_t other;
  ecclUniqueId id;
  set_variable("ECCL_DEBUG_FILE", "/dev/null/log");
  RETURNS(ecclSystemError, ecclCommInitAll(&other, 1));
  CHECK_CONTAINS(ecclGetLastError(NULL), "ECCL_DEBUG_FILE");
  RETURNS(ecclSystemError, ecclCommGetUniqueId(comm, &id));
  exercise(comm);
  leave(comm);
}

static void the_configs_interfaces_take_precedence(void) {
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  ecclUniqueId id;
  ecclComm_t comm;
  config.interfaces = "127.0.0"; /* only names match by prefix */
  RETURNS(ecclInvalidArgument, ecclGetUniqueIdConfig(&id, &config));
  CHECK_CONTAINS(ecclGetLastError(NULL), "127.0.0");

  set_variable("ECCL_SOCKET_IFNAME", "absent0");
  config.interfaces = " 127.0.0.1 ";
  SUCCEEDS(ecclGetUniqueIdConfig(&id, &config));
  SUCCEEDS(ecclCommInitRankConfig(&comm, 1, id, 0, &config));
  ecclComm_t child;
  SUCCEEDS(ecclCommSplit(comm, 0, 0, &child, NULL));
  SUCCEEDS(ecclCommDestroy(child));
  SUCCEEDS(ecclCommDestroy(comm));
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(a_bad_value_fails_initialisation, .ranks = 1),
      CASE(keywords_ignore_case_and_spaces, .ranks = 2),
      CASE(every_spelling_turns_a_switch_on, .ranks = 4),
      CASE(the_configs_interfaces_take_precedence, .ranks = 1),
      CASE(a_healthy_job_is_silent, .ranks = 3, .everywhere = true),
      CASE(an_unknown_name_gets_the_nearest_known_one, .ranks = 1),
      CASE(the_level_decides_what_is_logged, .ranks = 1),
      CASE(the_log_file_is_named_after_host_and_process, .ranks = 2),
      CASE(a_log_file_that_cannot_be_written_fails_initialisation, .ranks = 1),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
