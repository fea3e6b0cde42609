#include "api/group.h"

#include "api/report.h"
#include "comm/create.h"
#include "core/order.h"
#include "stream/launch.h"

ecclResult_t group_launch(const char *call, struct group_entry *entries, size_t count,
                          bool has_p2p) {
  struct error error;
  ecclResult_t result = launch_entries(entries, count, has_p2p, &error);
  return result ? report_outcome(call, &error) : ecclSuccess;
}

ecclResult_t group_reject_no_memory(const char *call, const struct group_entry *entry) {
  if (entry->kind == ENTRY_COLLECTIVE && entry->operation)
    operation_free(entry->operation);
  struct error error;
  (void)error_no_memory(&error);
  return group_reject(call, entry->comm, entry->kind != ENTRY_P2P, &error);
}

ecclResult_t group_reject(const char *call, ecclComm_t comm, bool is_collective,
                          const struct error *error) {
  /* A failed group starts nothing, so it does not matter that this call takes its place in the
   * order before the group's earlier calls take theirs. */
  if (comm && is_collective) {
    library_lock();
    order_skip(comm->context);
    library_unlock();
  }
  struct group *group = group_current();
  if (group && !group->error.result)
    error_describe(&group->error, error->result, "%s: %s", call, error->text);
  return report_rejection(call, comm, error);
}

ecclResult_t ecclGroupStart(void) {
  group_open();
  return ecclSuccess;
}

ecclResult_t ecclGroupEnd(void) {
  struct error error;
  struct group *group = group_current();
  if (!group) {
    error_describe(&error, ecclInvalidUsage, "this thread has no open group");
    return report_rejection(__func__, NULL, &error);
  }
  if (!group_close(group))
    return ecclSuccess;
  if (group->creates && group->count && !group->error.result)
    error_describe(&group->error, ecclInvalidUsage,
                   "a group cannot both create communicators and move data");
  if (group->error.result) {
    /* Cancelling may wait, and an idle function may open the thread's next group meanwhile. */
    error = group->error;
    library_lock();
    group_entries_reject(group->entries, group->count);
    library_unlock();
    comm_create_cancel_all(group->creates, &error);
    return report_rejection(__func__, NULL, &error);
  }
  if (group->creates)
    return report_result(__func__, NULL, comm_create_run_all(group->creates, &error), &error);
  return group_launch(__func__, group->entries, group->count, group->has_p2p);
}
