/* Where a collective, send or receive goes once its arguments are checked: into the calling
 * thread's group if one is open, and otherwise straight to the launch. The entry points in api/
 * call these without the library lock, and return what they return. */
#ifndef ECCL_API_GROUP_H
#define ECCL_API_GROUP_H

#include "stream/group.h"

/* Where the next call is to be written: at the end of `group`, or in `spare` if the group is NULL
 * or memory ran out. Writing it in place saves a copy, which would cost as much as the checks. */
static inline struct group_entry *group_next_entry(struct group *group, struct group_entry *spare) {
  bool has_room = group && (group->count < group->capacity || group_grow(group));
  return has_room ? &group->entries[group->count] : spare;
}

/* Starts the calls of a group that has ended, or one call outside any group. */
ecclResult_t group_launch(const char *call, struct group_entry *entries, size_t count,
                          bool has_p2p);
/* group_reject for a call whose entry did not fit in the group, or did not get its operation. */
ecclResult_t group_reject_no_memory(const char *call, const struct group_entry *entry)
    __attribute__((cold));

/* `entry` is from group_next_entry, and has been filled in. */
static inline ecclResult_t group_issue(const char *call, struct group *group,
                                       struct group_entry *entry) {
  if (!group)
    return group_launch(call, entry, 1, entry->kind == ENTRY_P2P);
  if (group->count == group->capacity)
    return group_reject_no_memory(call, entry);
  group->count++;
  if (entry->kind == ENTRY_P2P)
    group->has_p2p = true;
  return ecclSuccess;
}

/* For a call that has failed its checks. An open group fails with it. `comm` may be NULL. */
ecclResult_t group_reject(const char *call, ecclComm_t comm, bool is_collective,
                          const struct error *error) __attribute__((cold));

#endif
