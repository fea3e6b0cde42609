#include "api/group.h"

#include "api/report.h"
#include "base/lock.h"
#include "core/order.h"
#include "stream/fusion.h"
#include "stream/launch.h"
#include "stream/p2p_group.h"

#include <stdlib.h>

static _Thread_local struct group {
  int depth;
  struct mailbag mailbag; /* in use only while there are no operations */
  struct list operations;
  struct comm_create *creates;
  struct error error; /* of the first call that was rejected */
} group;

/* Of all threads. It spares most calls the search for their thread's variables. */
static atomic_int open_groups;

bool group_is_open(void) {
  return atomic_load_explicit(&open_groups, memory_order_relaxed) && group.depth;
}

struct operation *group_last(ecclComm_t comm, ecclStream_t stream) {
  if (!group_is_open() || list_empty(&group.operations))
    return NULL;
  struct operation *last = CONTAINER_OF(group.operations.previous, struct operation, link);
  return last->comm == comm && last->stream == stream ? last : NULL;
}

ecclResult_t group_reject(const char *call, ecclComm_t comm, bool is_collective,
                          const struct error *error) {
  /* A failed group issues nothing, so the place can be taken before its end. */
  if (comm && is_collective) {
    library_lock();
    order_skip(comm->context);
    library_unlock();
  }
  if (group.depth && !group.error.result)
    error_describe(&group.error, error->result, "%s: %s", call, error->text);
  return report_rejection(call, comm, error);
}

static ecclResult_t keep(const struct operation *operation, struct list *operations,
                         struct error *error) {
  struct operation *kept = operation_keep(operation);
  if (!kept)
    return error_no_memory(error);
  list_append(operations, &kept->link);
  fusion_note(operations, kept);
  return ecclSuccess;
}

static ecclResult_t unpack_mailbag(struct error *error) {
  int count = group.mailbag.count;
  group.mailbag.count = 0;
  for (int i = 0; i < count; i++) {
    struct operation operation;
    mail_describe(&group.mailbag.args[i], group.mailbag.comm, NULL, &operation);
    TRY(keep(&operation, &group.operations, error));
  }
  return ecclSuccess;
}

static ecclResult_t keep_in_group(const struct operation *operation, struct error *error) {
  TRY(unpack_mailbag(error));
  return keep(operation, &group.operations, error);
}

ecclResult_t group_issue(const char *call, struct operation *operation) {
  struct error error;
  struct list alone = LIST_INITIALIZER(alone);
  bool is_grouped = group.depth > 0;
  if (is_grouped ? keep_in_group(operation, &error)
                 : operation->stream && keep(operation, &alone, &error))
    return group_reject(call, operation->comm, operation->request.kind == REQUEST_COLLECTIVE,
                        &error);
  if (is_grouped)
    return ecclSuccess;
  library_lock();
  ecclResult_t result = operation->stream ? launch_operations(&alone, &error)
                                          : comm_run(operation->comm, &operation->request, &error);
  library_unlock();
  return result ? report_outcome(call, &error) : ecclSuccess;
}

struct p2p_args *group_place_for_mail(ecclComm_t comm) {
  return group_is_open() && list_empty(&group.operations) ? mailbag_add(&group.mailbag, comm)
                                                          : NULL;
}

ecclResult_t group_issue_mail(const char *call, struct p2p_args *args, ecclComm_t comm,
                              ecclStream_t stream) {
  struct operation operation;
  if (stream || group_is_open()) {
    mail_describe(args, comm, stream, &operation);
    return group_issue(call, &operation);
  }
  struct error error;
  ecclResult_t result = ecclSuccess;
  library_lock();
  if (mail_carry(comm, args, 1)) {
    mail_describe(args, comm, NULL, &operation);
    result = comm_run(operation.comm, &operation.request, &error);
  }
  library_unlock();
  return result ? report_outcome(call, &error) : ecclSuccess;
}

struct comm_create **group_creates(void) {
  return &group.creates;
}

ecclResult_t ecclGroupStart(void) {
  if (group.depth++ == 0) {
    atomic_fetch_add_explicit(&open_groups, 1, memory_order_relaxed);
    list_init(&group.operations);
    group.mailbag.count = 0;
    group.creates = NULL;
    group.error.result = ecclSuccess;
  }
  return ecclSuccess;
}

static void reject_group(void) {
  library_lock();
  launch_reject(&group.operations);
  library_unlock();
  comm_create_cancel_all(group.creates, &group.error);
}

static ecclResult_t issue_group(struct error *error) {
  struct mailbag *bag = &group.mailbag;
  if (bag->count && !(bag->count = mail_carry(bag->comm, bag->args, bag->count)))
    return ecclSuccess;
  if (unpack_mailbag(error) == ecclSuccess)
    return launch_operations(&group.operations, error);
  launch_reject(&group.operations);
  return error->result;
}

ecclResult_t ecclGroupEnd(void) {
  struct error error;
  if (!group.depth) {
    error_describe(&error, ecclInvalidUsage, "this thread has no open group");
    return report_rejection(__func__, NULL, &error);
  }
  if (--group.depth)
    return ecclSuccess;
  atomic_fetch_sub_explicit(&open_groups, 1, memory_order_relaxed);
  if (group.creates && (group.mailbag.count || !list_empty(&group.operations)) &&
      !group.error.result)
    error_describe(&group.error, ecclInvalidUsage,
                   "a group cannot both make communicators and move data");
  if (group.error.result) {
    reject_group();
    return report_rejection(__func__, NULL, &group.error);
  }
  if (group.creates)
    return comm_create_run_all(group.creates, &error) ? report_rejection(__func__, NULL, &error)
                                                      : ecclSuccess;
  library_lock();
  ecclResult_t result = issue_group(&error);
  library_unlock();
  return result ? report_outcome(__func__, &error) : ecclSuccess;
}
