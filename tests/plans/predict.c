/* Prints the cost model's choice and time for float32 all-reduces on a cluster that need not exist.
 */
#include "plans/scenario.h"
#include "support/check.h"

int main(int argc, char **argv) {
  long ranks = argc == 3 ? strtol(argv[1], NULL, 10) : 0;
  long ranks_per_host = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
  if (ranks_per_host < 1 || ranks < ranks_per_host || ranks > MAX_RANKS) {
    fprintf(stderr, "Usage: %s RANKS RANKS-PER-HOST\nRANKS may be up to %d.\n", argv[0], MAX_RANKS);
    return 2;
  }
  struct scenario scenario = {COLLECTIVE_ALL_REDUCE, (int)ranks, FULL_HOSTS, (int)ranks_per_host,
                              .type = ecclFloat32};
  printf("%12s  %-10s %12s\n", "bytes", "algorithm", "time (us)");
  for (size_t bytes = 8; bytes <= 1024 * MIB; bytes *= 8) {
    scenario.count = bytes / sizeof(float);
    struct choice choice = scenario_choice(&scenario, 0);
    printf("%12zu  %-10s %12.0f\n", bytes, choice.algorithm->name, choice.microseconds);
  }
  return 0;
}
