/* Sorts ranks into nested groups: by host, then by the parts of the machine to which they are
 * bound, and then into runs of ranks wherever a group would have too many children. topology_init
 * calls it. It has no state and needs no lock. */
#ifndef ECCL_COLLECTIVES_HIERARCHY_H
#define ECCL_COLLECTIVES_HIERARCHY_H

#include "topology/domains.h"

#include <stdbool.h>

/* The most children that a group within a host has. So many ranks can all talk to each other. */
#define FLAT_MAX_RANKS 16

/* The hosts and each kind of domain are a level, and up to three levels of runs lie below each. */
#define MAX_LEVELS (4 * (1 + DOMAIN_DEPTH))

struct place {
  uint64_t host; /* equal for ranks that share memory */
  struct domains domains;
};

/* One division of all ranks into groups. */
struct level {
  int groups;
  int *starts;   /* each group's index in `members`, followed by the number of ranks */
  int *group_of; /* by rank */
  int fan_in;    /* the most children that a group has: groups of the next level, or ranks */
};

struct hierarchy {
  /* The ranks, with those of each group next to each other. The children of a group are in the
   * order of their lowest ranks. */
  int *members;
  int depth;
  struct level levels[MAX_LEVELS]; /* the first has a group for each host; each refines the last */
  int domains;                     /* how many groups the hardware alone makes */
};

/* Returns false if memory ran out. The hierarchy must be freed in either case. */
bool hierarchy_init(struct hierarchy *hierarchy, int size, const struct place *places);
void hierarchy_free(struct hierarchy *hierarchy);

#define HIERARCHY_TEXT_SIZE (5 * MAX_LEVELS)
/* The number of groups at each level, as in "1 2 24". */
const char *hierarchy_text(const struct hierarchy *hierarchy, char text[HIERARCHY_TEXT_SIZE]);

#endif
