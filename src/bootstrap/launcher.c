#include "bootstrap/launcher.h"

#include "base/numbers.h"
#include "base/settings.h"
#include "base/system.h"
#include "bootstrap/pmix_client.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Slurm gives step ids from this value up to steps without tasks: batch, extern and interactive. */
#define SLURM_SPECIAL_STEPS 0xfffffff0UL

/* ---- The identity of a run ---- */

/* Leaves `digest` as it is if the variable is unset or empty. */
static uint64_t add_variable(uint64_t digest, const char *variable) {
  const char *text = getenv(variable);
  return text && *text ? hash_bytes(hash_word(HASH_START, digest), text, strlen(text)) : digest;
}

/* The restart count is left out, because each host keeps its own. "none" is the default of
 * --rdzv-id, and so identifies nothing. */
static uint64_t torchrun_run(void) {
  const char *id = getenv("TORCHELASTIC_RUN_ID");
  return id && strcmp(id, "none") == 0 ? 0 : add_variable(0, "TORCHELASTIC_RUN_ID");
}

/* The namespace is made of mpirun's host name and pid, which can repeat between containers. The
 * second variable holds a random key. */
static uint64_t open_mpi_run(void) {
  return add_variable(add_variable(0, "PMIX_NAMESPACE"), "OMPI_MCA_orte_precondition_transports");
}

/* MPICH's Hydra puts no identity in the environment. A job is identified by the host and port of
 * its mpiexec, which Hydra's proxy on every host has on its command line.
 *
 * PMI's get_my_kvsname would name the job, but cannot be used. If a process uses PMI_FD and exits
 * without PMI's finalize, Hydra assumes a crash and kills the other ranks. And a finalize would
 * close the descriptor, which an MPI library in the same process needs. */
static uint64_t hydra_control_port(const char *process) {
  char words[PATH_MAX + KIB] = "";
  file_read(process, "cmdline", words, sizeof words - 1);
  if (strcmp(basename(words), "hydra_pmi_proxy") != 0)
    return 0;
  for (const char *word = words; *word; word += strlen(word) + 1) {
    const char *next = word + strlen(word) + 1;
    if (strcmp(word, "--control-port") == 0)
      return hash_bytes(HASH_START, next, strlen(next));
  }
  return 0;
}

/* Shells and other wrappers may stand between the proxy and this process. */
static uint64_t hydra_run(void) {
  char process[PROCESS_FOLDER_SIZE] = "/proc/self";
  uint64_t job = 0;
  while (!job && process_go_to_parent(process))
    job = hydra_control_port(process);
  return job;
}

/* Tries MPICH's Hydra, Intel MPI's Hydra, and last srun --mpi=pmi2, which may have started either.
 */
static uint64_t pmi_run(void) {
  uint64_t run = hydra_run();
  if (!run)
    run = add_variable(0, "I_MPI_HYDRA_UUID");
  return run ? run : add_variable(0, "PMI_JOBID");
}

/* A requeued job keeps its id. Its restart count comes from the controller, so all hosts agree. */
static uint64_t slurm_run(void) {
  return add_variable(add_variable(add_variable(0, "SLURM_JOB_ID"), "SLURM_STEP_ID"),
                      "SLURM_RESTART_COUNT");
}

/* ---- Rank and size ---- */

/* A batch script that a task has submitted inherits that task's step. Only the title of the
 * script's slurmstepd, "slurmstepd: [9.batch]", then shows what it is. */
static bool is_slurm_batch_script(void) {
  const char *task = getenv("SLURM_TASK_PID");
  char process[PROCESS_FOLDER_SIZE];
  char title[128];
  snprintf(process, sizeof process, "/proc/%ld", task ? strtol(task, NULL, 10) : 0);
  return process_go_to_parent(process) &&
         strstr(file_read(process, "cmdline", title, sizeof title), ".batch]");
}

/* A batch script and salloc's interactive shell have SLURM_PROCID=0 and the allocation's
 * SLURM_NTASKS, but are one process. A process with any other SLURM_PROCID is a task, even if its
 * step is not set. */
static bool slurm_started_tasks(void) {
  const char *step = getenv("SLURM_STEP_ID");
  const char *rank = getenv("SLURM_PROCID");
  if (rank && strcmp(rank, "0") != 0)
    return true;
  return step && *step && strtoul(step, NULL, 10) < SLURM_SPECIAL_STEPS && !is_slurm_batch_script();
}

/* A process inherits the variables of every launcher above it, so the innermost comes first. */
static const struct launcher {
  const char *name;
  const char *marker, *rank, *size; /* names of variables; `marker` shows that it is present */
  uint64_t (*run)(void);            /* may be NULL */
} launchers[] = {
    {"torchrun", "TORCHELASTIC_RUN_ID", "RANK", "WORLD_SIZE", torchrun_run},
    {"a launcher with PMIx", "PMIX_NAMESPACE", NULL, NULL, NULL},
    {"Open MPI", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
     open_mpi_run},
    {"Hydra or another launcher with PMI", "PMI_RANK", "PMI_RANK", "PMI_SIZE", pmi_run},
    {"the launcher that set WORLD_SIZE", "WORLD_SIZE", "RANK", "WORLD_SIZE", NULL},
    /* srun --preserve-env leaves the allocation's number in SLURM_NTASKS. */
    {"Slurm", "SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", slurm_run},
    {"Slurm", "SLURM_PROCID", "SLURM_PROCID", "SLURM_NTASKS", slurm_run},
};

static bool is_present(const struct launcher *launcher) {
  return getenv(launcher->marker) && (launcher->run != slurm_run || slurm_started_tasks());
}

static ecclResult_t read_number(const struct launcher *launcher, const char *variable, int *number,
                                struct error *error) {
  const char *text = getenv(variable);
  if (!text)
    return error_set(error, ecclInvalidArgument, "%s is set, but %s is not", launcher->marker,
                     variable);
  char *end = NULL;
  long value = strtol(text, &end, 10);
  if (end == text || *end || value < 0 || value > INT_MAX)
    return settings_reject(error, variable, text, "a number from 0");
  *number = (int)value;
  return ecclSuccess;
}

static ecclResult_t read_rank_and_size(const struct launcher *launcher, struct launch *launch,
                                       struct error *error) {
  TRY(read_number(launcher, launcher->rank, &launch->rank, error));
  /* Without the step, rank 0 takes itself for a batch script, and this rank would wait in vain. */
  if (launcher->run == slurm_run && !getenv("SLURM_STEP_ID"))
    return error_set(error, ecclInvalidArgument,
                     "SLURM_PROCID is %d, but SLURM_STEP_ID is not set; pass on all of srun's "
                     "SLURM_ variables",
                     launch->rank);
  return read_number(launcher, launcher->size, &launch->size, error);
}

ecclResult_t launcher_detect(struct launch *launch, struct error *error) {
  *launch = (struct launch){.launcher = "no launcher", .size = 1};
  for (const struct launcher *next = launchers; next < launchers + ARRAY_LENGTH(launchers);
       next++) {
    if (!is_present(next))
      continue;
    launch->launcher = next->name;
    if (next->rank)
      return read_rank_and_size(next, launch, error);
    launch->has_pmix =
        pmix_open(&launch->rank, &launch->size, &launch->pmix_failure) == ecclSuccess;
    if (launch->has_pmix)
      return ecclSuccess;
  }
  /* If PMIx has failed, going on as the only rank would silently give wrong results. */
  *error = launch->pmix_failure;
  return error->result;
}

uint64_t launcher_run(void) {
  for (const struct launcher *next = launchers; next < launchers + ARRAY_LENGTH(launchers);
       next++) {
    if (!next->rank || !is_present(next))
      continue;
    /* If this process was launched alone, its peers come from other launches, so no run is shared.
     */
    struct launch launch = {0};
    struct error ignored;
    return next->run && !read_rank_and_size(next, &launch, &ignored) && launch.size > 1
               ? next->run()
               : 0;
  }
  return 0;
}
