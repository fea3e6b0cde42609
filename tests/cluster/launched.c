/* A program for launchers to start: `launched RANKS STEP...`. The steps run in their order:
 *
 *   eccl     make a communicator from the environment, use it and destroy it
 *   init     MPI_Init        mpi      an all-reduce in MPI        finalize   MPI_Finalize
 *   id       print the id that ECCL_COMM_ID stands for
 *   absent   as eccl, but the last rank stays away, and the others must be told so
 *   invalid  as eccl, but the last rank has a bad config, and the others must be told so */
#include <eccl.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool use_eccl(int ranks) {
  ecclComm_t comm;
  int value;
  return !ecclCommInitFromEnv(&comm, NULL) && !ecclCommUserRank(comm, &value) &&
         !ecclAllReduce(&value, &value, 1, ecclInt32, ecclSum, comm, NULL) &&
         !ecclCommDestroy(comm) && value == ranks * (ranks - 1) / 2;
}

static bool print_id(void) {
  ecclUniqueId id;
  char line[2 * sizeof id + 2];
  if (ecclGetUniqueId(&id))
    return false;
  for (size_t i = 0; i < sizeof id; i++)
    snprintf(line + 2 * i, 4, "%02x\n", (unsigned char)id.internal[i]);
  return fputs(line, stdout) >= 0;
}

static bool use_mpi(int ranks) {
  int value = 1;
  return !MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD) &&
         value == ranks;
}

static bool is_last(int ranks) {
  const char *rank = getenv("PMIX_RANK");
  return rank && strtol(rank, NULL, 10) == ranks - 1;
}

static bool expect_bad_config_on_last_rank(int ranks) {
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.timeoutMs = is_last(ranks) ? -1 : 30000;
  ecclComm_t comm;
  return ecclCommInitFromEnv(&comm, &config) ==
             (is_last(ranks) ? ecclInvalidArgument : ecclRemoteError) &&
         strstr(ecclGetLastError(NULL), "timeoutMs is -1");
}

static bool expect_last_rank_to_be_missing(int ranks) {
  char expected[64];
  snprintf(expected, sizeof expected, "never arrived (rank %d)", ranks - 1);
  ecclConfig_t config = ECCL_CONFIG_INITIALIZER;
  config.timeoutMs = 2000;
  ecclComm_t comm;
  return is_last(ranks) || (ecclCommInitFromEnv(&comm, &config) == ecclTimeout &&
                            strstr(ecclGetLastError(NULL), expected));
}

static bool take_step(const char *step, int ranks) {
  if (strcmp(step, "init") == 0)
    return MPI_Init(NULL, NULL) == MPI_SUCCESS;
  if (strcmp(step, "finalize") == 0)
    return MPI_Finalize() == MPI_SUCCESS;
  if (strcmp(step, "mpi") == 0)
    return use_mpi(ranks);
  if (strcmp(step, "id") == 0)
    return print_id();
  if (strcmp(step, "absent") == 0)
    return expect_last_rank_to_be_missing(ranks);
  if (strcmp(step, "invalid") == 0)
    return expect_bad_config_on_last_rank(ranks);
  return strcmp(step, "eccl") == 0 && use_eccl(ranks);
}

/* The MPI_Init of Open MPI 5.0.7 fails in any process that has already called PMIx_Init. */
static bool mpi_rejects_steps(int argc, char **argv) {
#if OMPI_MAJOR_VERSION == 5
  for (int i = 3; i < argc; i++)
    if (strcmp(argv[i], "init") == 0)
      return true;
#endif
  (void)argc, (void)argv;
  return false;
}

int main(int argc, char **argv) {
  if (mpi_rejects_steps(argc, argv)) {
    fputs("Skipped: under Open MPI 5, MPI_Init must be the first step.\n", stderr);
    return 77;
  }
  for (int i = 2; i < argc; i++) {
    if (!take_step(argv[i], (int)strtol(argv[1], NULL, 10))) {
      fprintf(stderr, "step %d, %s, failed\n", i - 1, argv[i]);
      return EXIT_FAILURE;
    }
  }
  return argc > 2 ? EXIT_SUCCESS : EXIT_FAILURE;
}
