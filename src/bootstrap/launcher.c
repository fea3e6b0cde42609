#include "bootstrap/launcher.h"

#include "base/numbers.h"
#include "base/settings.h"
#include "bootstrap/pmix_client.h"

#include <stdlib.h>

/* A process inherits the variables of every launcher above it, so the innermost comes first. */
static const struct launcher {
  const char *name;
  const char *sign, *rank, *size; /* variables */
} launchers[] = {
    {"torchrun", "TORCHELASTIC_RUN_ID", "RANK", "WORLD_SIZE"},
    {"a launcher with PMIx", "PMIX_NAMESPACE", NULL, NULL},
    {"Open MPI", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"Hydra or another launcher with PMI", "PMI_RANK", "PMI_RANK", "PMI_SIZE"},
    {"the launcher that set WORLD_SIZE", "WORLD_SIZE", "RANK", "WORLD_SIZE"},
    {"Slurm", "SLURM_PROCID", "SLURM_PROCID", "SLURM_NTASKS"},
};

static ecclResult_t read_number(const struct launcher *launcher, const char *variable, int *number,
                                struct error *error) {
  const char *text = getenv(variable);
  if (!text)
    return error_set(error, ecclInvalidArgument, "%s is set, but %s is not", launcher->sign,
                     variable);
  char *end = NULL;
  long value = strtol(text, &end, 10);
  if (end == text || *end || value < 0 || value > INT_MAX)
    return settings_reject(error, variable, text, "a number from 0");
  *number = (int)value;
  return ecclSuccess;
}

ecclResult_t launcher_detect(struct launch *launch, struct error *error) {
  *launch = (struct launch){.launcher = "no launcher", .size = 1};
  for (const struct launcher *next = launchers; next < launchers + ARRAY_LENGTH(launchers);
       next++) {
    if (!getenv(next->sign))
      continue;
    launch->launcher = next->name;
    if (next->rank) {
      TRY(read_number(next, next->rank, &launch->rank, error));
      return read_number(next, next->size, &launch->size, error);
    }
    launch->has_pmix =
        pmix_open(&launch->rank, &launch->size, &launch->pmix_failure) == ecclSuccess;
    if (launch->has_pmix)
      return ecclSuccess;
  }
  /* To go on as the only rank would give wrong results in silence. */
  *error = launch->pmix_failure;
  return error->result;
}
