/* Runs random calls while it kills and stops ranks, breaks connections and cuts off hosts, and
 * counts what goes wrong. */
#include "soak/soak.h"
#include "support/check.h"
#include "support/hosts.h"
#include "support/random.h"

#include <errno.h>
#include <limits.h>

static const struct configuration configurations[] = {
    {.name = "shm", "shm"},
    {.name = "tcp", "tcp"},
    {.name = "shm+tcp", "shm,tcp", .has_host_ids = true},
    {.name = "ofi", "ofi", "tcp"},
    {.name = "shm+ofi", "shm,ofi", "tcp", .has_host_ids = true},
    {.name = "hosts", .has_network = true},
    {.name = "threads", "shm", .has_threads = true},
    {.name = "verbs", "ofi", "verbs", .has_cards = true},
};

static int explain_usage(void) {
  fputs("Usage: soak SEED FAULTS [CONFIGURATION]...\n"
        "The faults are divided among the configurations, by default all but verbs:",
        stderr);
  for (size_t i = 0; i < LENGTH(configurations); i++)
    fprintf(stderr, " %s", configurations[i].name);
  fputs("\nFor hosts, start it by `perf/hosts.sh 4`, and for verbs by scripts/verbs-guest.\nSet "
        "ECCL_DEBUG_FILE=/dev/stderr to see the "
        "ranks' logs.\n",
        stderr);
  return 2;
}

static bool parse_number(const char *text, long *number) {
  char *end = NULL;
  errno = 0;
  *number = strtol(text, &end, 10);
  return end != text && !*end && !errno && *number >= 0 && *number <= INT_MAX;
}

static const struct configuration *find_configuration(const char *name) {
  for (size_t i = 0; i < LENGTH(configurations); i++)
    if (strcmp(configurations[i].name, name) == 0)
      return &configurations[i];
  return NULL;
}

/* Returns whether all went well. */
static bool soak(const struct configuration *configuration, long seed, long faults) {
  struct totals totals = {0};
  for (int job = 0; faults_in(&totals) < faults; job++) {
    struct totals before = totals;
    run_job(configuration, mix(mix(seed, configuration - configurations), job), faults, &totals);
    if (defects_in(&totals) == defects_in(&before))
      continue;
    fprintf(stderr, "That was job %d on %s, with %d ranks.\n", job, configuration->name,
            rank_count);
    if (faults_in(&totals) == faults_in(&before))
      break;
  }
  printf("%-8s %6ld %7ld %6ld %6ld %6ld %10ld %7ld %9ld %6ld %6ld %6ld %9ld\n", configuration->name,
         totals.kills, totals.freezes, totals.pauses, totals.breaks, totals.losses,
         totals.partitions, totals.outages, totals.calls, totals.hangs, totals.wrong_results,
         totals.leaks, totals.misblamed);
  return defects_in(&totals) == 0;
}

int main(int argc, char **argv) {
  long seed = 0;
  long faults = 0;
  if (argc < 3 || !parse_number(argv[1], &seed) || !parse_number(argv[2], &faults) || !faults)
    return explain_usage();
  char **names = argv + 3;
  for (char **name = names; *name; name++)
    if (!find_configuration(*name) ||
        (find_configuration(*name)->has_network && !has_host(HOSTS - 1)))
      return explain_usage();
  if (!*names && !has_host(HOSTS - 1))
    return explain_usage();

  puts("config    kills freezes pauses breaks losses partitions outages     calls  hangs  wrong  "
       "leaks misblamed");
  long count = *names ? argc - 3 : (long)LENGTH(configurations) - 1;
  bool passed = true;
  for (long i = 0; i < count; i++)
    passed &= soak(*names ? find_configuration(names[i]) : &configurations[i], seed,
                   (faults + i) / count);
  return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
