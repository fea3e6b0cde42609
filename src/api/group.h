/* Where every checked call goes: into the calling thread's group if one is open, and otherwise on
 * its way at once. These return what the public call returns. Called without the library lock. */
#ifndef ECCL_API_GROUP_H
#define ECCL_API_GROUP_H

#include "comm/create.h"
#include "stream/operation.h"

bool group_is_open(void);
/* The last operation of this thread's open group, if it is on that communicator and stream. */
struct operation *group_last(ecclComm_t comm, ecclStream_t stream);

ecclResult_t group_issue(const char *call, struct operation *operation);
/* Where the open group takes a blocking message as it is; NULL if it must be issued instead. */
struct p2p_args *group_place_for_mail(ecclComm_t comm);
ecclResult_t group_issue_mail(const char *call, struct p2p_args *args, ecclComm_t comm,
                              ecclStream_t stream);
/* The open group's list of requests to create communicators. */
struct comm_create **group_creates(void);

/* For a call that failed its checks. `comm` may be NULL. */
ecclResult_t group_reject(const char *call, ecclComm_t comm, bool is_collective,
                          const struct error *error);

#endif
