/* What a process tells a program that asks for its status. None of it is the job's data.
 *
 * The asker sends a query to each process on its host. The process describes its communicators and
 * its own ranks, and floods the query to the ranks elsewhere, whose reports it passes on as they
 * come. The asker gets each communicator's roster from the first process that mentions it. */
#ifndef ECCL_STATUS_PROTOCOL_H
#define ECCL_STATUS_PROTOCOL_H

#include "core/context.h"

#define STATUS_TEXT_SIZE 320
#define STATUS_AWAITED_PEERS 6

struct status_request {
  uint32_t magic, version;
  uint64_t query;     /* when the asker began, by its host's clock */
  uint64_t roster_of; /* a communicator, or 0 for the query itself */
};

enum status_reply_kind {
  REPLY_WRONG_VERSION, /* keeps its value in every version */
  REPLY_COMMUNICATOR,  /* a communicator_report */
  REPLY_RANK,          /* a rank_report */
  REPLY_ROSTER,        /* a roster_entry for each rank */
  REPLY_ANSWERED,      /* the process has described all its communicators */
};

/* `bytes` of payload follow it. */
struct status_reply {
  uint32_t kind, bytes;
  uint64_t communicator; /* the table id of its rank 0 */
};

struct communicator_report {
  int64_t size; /* 0 while it is being created */
  int64_t age;
  char name[COMM_NAME_SIZE];
};

enum activity {
  ACTIVITY_NONE,
  ACTIVITY_COLLECTIVE,
  ACTIVITY_MESSAGE,
  ACTIVITY_QUEUED,    /* its next collective has been issued, but its stream has not started it */
  ACTIVITY_ELSEWHERE, /* it is in a call on another communicator */
  ACTIVITY_FAILED,
  ACTIVITIES
};

struct rank_report {
  int32_t rank;
  uint32_t activity;
  int32_t awaited;   /* by the present call; negative if that is not known */
  uint32_t finished; /* the number of the last collective that it has finished */
  int64_t since_finished;
  int64_t stalled; /* for how long the present call has made no progress */
  int64_t waited;  /* by all its calls */
  struct awaited_peer {
    int64_t rank, time;
  } awaited_longest[STATUS_AWAITED_PEERS];
  char other_communicator[COMM_NAME_SIZE];
  char text[STATUS_TEXT_SIZE]; /* the call or the error */
};

enum presence { PRESENCE_ASSUMED, PRESENCE_LEFT, PRESENCE_DEAD, PRESENCE_LOST, PRESENCES };

struct roster_entry {
  struct host host;
  uint64_t presence;
};

#endif
