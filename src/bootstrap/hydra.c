/* A job is identified by the host and port of its mpiexec, which Hydra's proxy on every host has on
 * its command line.
 *
 * PMI's get_my_kvsname would name the job, but cannot be used. If a process uses PMI_FD and exits
 * without PMI's finalize, Hydra assumes a crash and kills the other ranks. And a finalize would
 * close the descriptor, which an MPI library in the same process needs. */
#include "bootstrap/hydra.h"

#include "base/numbers.h"
#include "base/system.h"

#include <string.h>

#define PROXY "hydra_pmi_proxy"

static uint64_t control_port_of(const char *process) {
  char words[PATH_MAX + KIB] = "";
  file_read(process, "cmdline", words, sizeof words - 1);
  if (strcmp(basename(words), PROXY) != 0)
    return 0;
  for (const char *word = words; *word; word += strlen(word) + 1) {
    const char *next = word + strlen(word) + 1;
    if (strcmp(word, "--control-port") == 0)
      return hash_bytes(HASH_START, next, strlen(next));
  }
  return 0;
}

/* Shells and other wrappers may stand between the proxy and this process. */
uint64_t hydra_job(void) {
  char process[PROCESS_FOLDER_SIZE] = "/proc/self";
  uint64_t job = 0;
  while (!job && process_go_to_parent(process))
    job = control_port_of(process);
  return job;
}
