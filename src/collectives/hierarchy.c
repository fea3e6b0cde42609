#include "collectives/hierarchy.h"

#include "base/numbers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { HARDWARE_LEVELS = 1 + DOMAIN_DEPTH };

/* At each level of the hardware, a group is named by its lowest rank. */
struct path {
  int groups[HARDWARE_LEVELS];
  int rank;
};

static bool share_group(const struct place *a, const struct place *b, int level) {
  return a->host == b->host &&
         memcmp(a->domains.numbers, b->domains.numbers, (size_t)level * sizeof(uint16_t)) == 0;
}

/* `firsts` is scratch space for the lowest rank of each group. */
static void name_groups(struct path *paths, int size, const struct place *places, int level,
                        int *firsts) {
  for (int rank = 0, groups = 0; rank < size; rank++) {
    int group = groups - 1;
    while (group >= 0 && !share_group(&places[firsts[group]], &places[rank], level))
      group--;
    if (group < 0)
      firsts[group = groups++] = rank;
    paths[rank].groups[level] = firsts[group];
  }
}

static int compare_paths(const void *left, const void *right) {
  const struct path *a = left;
  const struct path *b = right;
  for (int level = 0; level < HARDWARE_LEVELS; level++)
    if (a->groups[level] != b->groups[level])
      return a->groups[level] - b->groups[level];
  return a->rank - b->rank;
}

/* A host with few ranks is not divided. `counts` is scratch space. */
static void sort_paths(struct path *paths, int size, const struct place *places, int *counts) {
  bool has_domains = false;
  for (int rank = 0; rank < size; rank++)
    has_domains |= places[rank].domains.numbers[0] != 0;
  for (int level = 0; level < (has_domains ? HARDWARE_LEVELS : 1); level++)
    name_groups(paths, size, places, level, counts);
  memset(counts, 0, (size_t)size * sizeof *counts);
  for (int rank = 0; rank < size; rank++)
    counts[paths[rank].groups[0]]++;
  for (int rank = 0; rank < size; rank++) {
    struct path *path = &paths[rank];
    path->rank = rank;
    bool is_divided = has_domains && counts[path->groups[0]] > FLAT_MAX_RANKS;
    for (int level = 1; level < HARDWARE_LEVELS && !is_divided; level++)
      path->groups[level] = path->groups[0];
  }
  qsort(paths, (size_t)size, sizeof *paths, compare_paths);
}

/* Inserts a level at `index`, whose groups begin at the members that `is_start` marks. */
static bool insert_level(struct hierarchy *hierarchy, int index, int size, const bool *is_start) {
  int *arrays = malloc((2 * (size_t)size + 1) * sizeof *arrays);
  if (!arrays)
    return false;
  struct level *level = &hierarchy->levels[index];
  memmove(level + 1, level, (size_t)(hierarchy->depth++ - index) * sizeof *level);
  *level = (struct level){.group_of = arrays, .starts = arrays + size};
  for (int i = 0; i < size; i++) {
    if (is_start[i])
      level->starts[level->groups++] = i;
    level->group_of[hierarchy->members[i]] = level->groups - 1;
  }
  level->starts[level->groups] = size;
  return true;
}

/* A level that divides nothing, or that leaves every rank alone, would only add hops. */
static bool add_hardware_levels(struct hierarchy *hierarchy, int size, const struct path *paths,
                                bool *is_start) {
  for (int level = 0; level < HARDWARE_LEVELS; level++) {
    int groups = 0;
    for (int i = 0; i < size; i++)
      groups += is_start[i] = i == 0 || paths[i].groups[level] != paths[i - 1].groups[level];
    if (level > 0 && (groups == hierarchy->domains || groups == size))
      continue;
    if (!insert_level(hierarchy, hierarchy->depth, size, is_start))
      return false;
    hierarchy->domains = groups;
  }
  return true;
}

/* Sets the level's fan-in, and marks how each group's children would be cut into even runs. */
static void mark_runs(struct hierarchy *hierarchy, int index, int size, bool *is_start) {
  struct level *level = &hierarchy->levels[index];
  const struct level *next = index + 1 < hierarchy->depth ? level + 1 : NULL;
  memset(is_start, 0, (size_t)size * sizeof *is_start);
  level->fan_in = 0;
  for (const int *start = level->starts; start < level->starts + level->groups; start++) {
    int first = next ? next->group_of[hierarchy->members[start[0]]] : start[0];
    int last = next ? next->group_of[hierarchy->members[start[1] - 1]] : start[1] - 1;
    int children = last + 1 - first;
    int runs = (children + FLAT_MAX_RANKS - 1) / FLAT_MAX_RANKS;
    for (int run = 0; run < runs; run++) {
      int child = first + (run * children + runs - 1) / runs;
      is_start[next ? next->starts[child] : child] = true;
    }
    level->fan_in = children > level->fan_in ? children : level->fan_in;
  }
}

/* A new level lies straight below the one that it relieves, and both are then looked at again. */
static bool limit_fan_in(struct hierarchy *hierarchy, int size, bool *is_start) {
  for (int index = 0; index < hierarchy->depth;) {
    mark_runs(hierarchy, index, size, is_start);
    if (hierarchy->levels[index].fan_in <= FLAT_MAX_RANKS)
      index++;
    else if (!insert_level(hierarchy, index + 1, size, is_start))
      return false;
  }
  return true;
}

bool hierarchy_init(struct hierarchy *hierarchy, int size, const struct place *places) {
  *hierarchy = (struct hierarchy){.members = malloc((size_t)size * sizeof(int))};
  struct path *paths = malloc((size_t)size * sizeof *paths);
  bool *is_start = malloc((size_t)size * sizeof *is_start);
  bool has_memory = hierarchy->members && paths && is_start;
  if (has_memory) {
    sort_paths(paths, size, places, hierarchy->members);
    for (int i = 0; i < size; i++)
      hierarchy->members[i] = paths[i].rank;
  }
  has_memory = has_memory && add_hardware_levels(hierarchy, size, paths, is_start) &&
               limit_fan_in(hierarchy, size, is_start);
  free(paths);
  free(is_start);
  return has_memory;
}

void hierarchy_free(struct hierarchy *hierarchy) {
  for (int index = 0; index < hierarchy->depth; index++)
    free(hierarchy->levels[index].group_of);
  free(hierarchy->members);
}

const char *hierarchy_text(const struct hierarchy *hierarchy, char text[HIERARCHY_TEXT_SIZE]) {
  for (int level = 0, length = 0; level < hierarchy->depth; level++)
    length += snprintf(text + length, (size_t)(HIERARCHY_TEXT_SIZE - length), level ? " %d" : "%d",
                       hierarchy->levels[level].groups);
  return text;
}
