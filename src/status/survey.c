#include "status/survey.h"

#include "base/array.h"
#include "net/byte_queue.h"
#include "net/socket.h"
#include "net/socket_owner.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>

#define SURVEY_TIME (1500 * MILLISECOND)
#define SOCKET_LIST "/proc/thread-self/net/unix"
#define LISTENING_FLAGS " 00010000 "

struct source {
  struct surveyed_process process;
  int socket;
  struct byte_queue replies, requests;
};

struct collector {
  struct survey *survey;
  uint64_t query;
  struct source *sources;
  size_t count, capacity;
  bool lacks_memory;
};

#define FOR_EACH_SOURCE(name, collector)                                                           \
  for (struct source * (name) = (collector)->sources;                                              \
       (collector)->count && (name) < (collector)->sources + (collector)->count; (name)++)

static void request(struct collector *collector, struct source *source, uint64_t roster_of) {
  struct status_request message = {WIRE_MAGIC, WIRE_VERSION, collector->query, roster_of};
  collector->lacks_memory |= !byte_queue_append(&source->requests, &message, sizeof message);
}

/* ---- Finding the processes ---- */

/* Another user's socket is left before anything is sent or read. */
static ecclResult_t connect_to_process(struct collector *collector, uint64_t name,
                                       struct error *error) {
  if (!ARRAY_RESERVE(collector->sources, collector->capacity, collector->count + 1))
    return error_no_memory(error);
  int socket = socket_connect_status(name);
  if (socket < 0)
    return socket_lacks_resources() ? error_system(error, "cannot connect to every process")
                                    : ecclSuccess;
  struct ucred peer;
  if (socket_peer_owner(socket) != OWNER_SAME_USER ||
      getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0) {
    descriptor_close(&socket);
    return ecclSuccess;
  }
  struct source *source = &collector->sources[collector->count++];
  *source = (struct source){.process.pid = peer.pid, .socket = socket};
  request(collector, source, 0);
  return ecclSuccess;
}

static ecclResult_t connect_to_processes(struct collector *collector, struct error *error) {
  static const char marker[] = " @" STATUS_SOCKET_PREFIX;
  FILE *list = fopen(SOCKET_LIST, "re");
  if (!list)
    return error_system(error, "cannot read " SOCKET_LIST);
  ecclResult_t result = ecclSuccess;
  for (char line[256]; !result && fgets(line, sizeof line, list);) {
    const char *name = strstr(line, marker);
    if (name && strstr(line, LISTENING_FLAGS))
      result = connect_to_process(collector, strtoull(name + strlen(marker), NULL, 16), error);
  }
  fclose(list);
  return result;
}

/* ---- Replies ---- */

#define TERMINATE(text) ((text)[sizeof(text) - 1] = '\0')

static struct surveyed_communicator *find_communicator(const struct survey *survey, uint64_t id) {
  LIST_FOR_EACH(struct surveyed_communicator, communicator, &survey->communicators, link) {
    if (id && communicator->id == id)
      return communicator;
  }
  return NULL;
}

static void add_communicator(struct collector *collector, struct source *source, uint64_t id,
                             const void *payload) {
  struct communicator_report report;
  memcpy(&report, payload, sizeof report);
  TERMINATE(report.name);
  if (report.size < 0 || report.size > MAX_RANKS)
    return;
  int size = (int)report.size;
  struct surveyed_communicator *added =
      calloc(1, sizeof *added + (size_t)size * sizeof *added->ranks);
  collector->lacks_memory |= !added;
  if (!added)
    return;
  *added = (struct surveyed_communicator){
      .id = id, .pid = source->process.pid, .report = report, .size = size, .unanswered = size};
  struct list *next = collector->survey->communicators.next;
  while (next != &collector->survey->communicators &&
         CONTAINER_OF(next, struct surveyed_communicator, link)->report.age >= report.age)
    next = next->next;
  list_append(next, &added->link);
  if (size)
    request(collector, source, id);
}

static bool is_awaited(const struct surveyed_rank *rank) {
  return !rank->has_answered && rank->entry.presence == PRESENCE_ASSUMED;
}

static void add_rank(struct surveyed_communicator *communicator, const void *payload) {
  struct rank_report report;
  memcpy(&report, payload, sizeof report);
  TERMINATE(report.other_communicator);
  TERMINATE(report.text);
  bool is_valid = report.rank >= 0 && report.rank < communicator->size &&
                  report.awaited < communicator->size && report.activity < ACTIVITIES;
  for (int i = 0; i < STATUS_AWAITED_PEERS; i++)
    is_valid &= (uint64_t)report.awaited_longest[i].rank < (uint64_t)communicator->size;
  if (!is_valid)
    return;
  struct surveyed_rank *rank = &communicator->ranks[report.rank];
  communicator->unanswered -= is_awaited(rank);
  rank->has_answered = true;
  rank->report = report;
}

static void add_roster(struct surveyed_communicator *communicator, const char *payload) {
  communicator->has_roster = true;
  communicator->unanswered = 0;
  for (int i = 0; i < communicator->size; i++) {
    struct roster_entry *entry = &communicator->ranks[i].entry;
    memcpy(entry, payload + (size_t)i * sizeof *entry, sizeof *entry);
    TERMINATE(entry->host.name);
    entry->presence %= PRESENCES;
    communicator->unanswered += is_awaited(&communicator->ranks[i]);
  }
}

static void take_reply(struct collector *collector, struct source *source,
                       const struct status_reply *reply, const char *payload) {
  struct surveyed_communicator *known = find_communicator(collector->survey, reply->communicator);
  if (reply->kind == REPLY_WRONG_VERSION)
    source->process.outcome = PROCESS_OF_OTHER_VERSION;
  else if (reply->kind == REPLY_ANSWERED)
    source->process.outcome = PROCESS_ANSWERED;
  else if (reply->kind == REPLY_COMMUNICATOR && !known &&
           reply->bytes == sizeof(struct communicator_report))
    add_communicator(collector, source, reply->communicator, payload);
  else if (reply->kind == REPLY_RANK && known && reply->bytes == sizeof(struct rank_report))
    add_rank(known, payload);
  else if (reply->kind == REPLY_ROSTER && known &&
           reply->bytes == (size_t)known->size * sizeof(struct roster_entry))
    add_roster(known, payload);
}

static void take_replies(struct collector *collector, struct source *source) {
  struct byte_queue *queue = &source->replies;
  for (struct status_reply reply; byte_queue_length(queue) >= sizeof reply;) {
    memcpy(&reply, queue->data + queue->start, sizeof reply);
    if (byte_queue_length(queue) - sizeof reply < reply.bytes)
      return;
    take_reply(collector, source, &reply, queue->data + queue->start + sizeof reply);
    queue->start += sizeof reply + reply.bytes;
  }
}

/* ---- Waiting ---- */

/* A process that closes the connection has closed its last communicator, or has ended. */
static void exchange(struct collector *collector, struct source *source) {
  char bytes[16 * KIB];
  ssize_t received = recv(source->socket, bytes, sizeof bytes, 0);
  if (received > 0) {
    collector->lacks_memory |= !byte_queue_append(&source->replies, bytes, (size_t)received);
    take_replies(collector, source);
  } else if (received == 0 || !socket_would_block()) {
    descriptor_close(&source->socket);
    return;
  }
  struct byte_queue *queue = &source->requests;
  ssize_t sent = byte_queue_length(queue) ? send(source->socket, queue->data + queue->start,
                                                 byte_queue_length(queue), MSG_NOSIGNAL)
                                          : 0;
  queue->start += sent > 0 ? (size_t)sent : 0;
}

static bool is_complete(const struct collector *collector) {
  FOR_EACH_SOURCE(source, collector) {
    if (source->socket >= 0 && source->process.outcome == PROCESS_SILENT)
      return false;
  }
  LIST_FOR_EACH(struct surveyed_communicator, each, &collector->survey->communicators, link) {
    if (each->size && (each->unanswered || !each->has_roster))
      return false;
  }
  return true;
}

static void collect(struct collector *collector, int64_t deadline) {
  struct pollfd *polled = calloc(collector->count + 1, sizeof *polled);
  collector->lacks_memory |= !polled;
  while (!collector->lacks_memory && !is_complete(collector) && clock_now() < deadline) {
    for (size_t i = 0; i < collector->count; i++) {
      bool has_requests = byte_queue_length(&collector->sources[i].requests) > 0;
      polled[i] = (struct pollfd){collector->sources[i].socket,
                                  (short)(POLLIN | (has_requests ? POLLOUT : 0)), 0};
    }
    poll(polled, collector->count, clock_poll_timeout(deadline));
    for (size_t i = 0; i < collector->count; i++)
      if (polled[i].revents)
        exchange(collector, &collector->sources[i]);
  }
  free(polled);
}

static bool is_listed_as_rank(const struct survey *survey, int pid) {
  LIST_FOR_EACH(struct surveyed_communicator, communicator, &survey->communicators, link) {
    for (int i = 0; i < communicator->size; i++)
      if (!communicator->ranks[i].has_answered && communicator->ranks[i].entry.host.pid == pid)
        return true;
  }
  return false;
}

static void note_if_unlisted(struct collector *collector, const struct source *source) {
  struct survey *survey = collector->survey;
  if (source->socket < 0 || source->process.outcome == PROCESS_ANSWERED ||
      is_listed_as_rank(survey, source->process.pid))
    return;
  if (ARRAY_RESERVE(survey->others, survey->other_capacity, survey->other_count + 1))
    survey->others[survey->other_count++] = source->process;
  else
    collector->lacks_memory = true;
}

ecclResult_t survey_take(struct survey *survey, struct error *error) {
  int64_t deadline = clock_now() + SURVEY_TIME;
  *survey = (struct survey){0};
  list_init(&survey->communicators);
  struct collector collector = {.survey = survey};
  collector.query = (uint64_t)clock_now();
  ecclResult_t result = connect_to_processes(&collector, error);
  if (result == ecclSuccess)
    collect(&collector, deadline);
  FOR_EACH_SOURCE(source, &collector) {
    note_if_unlisted(&collector, source);
    descriptor_close(&source->socket);
    byte_queue_free(&source->replies);
    byte_queue_free(&source->requests);
  }
  free(collector.sources);
  return collector.lacks_memory ? error_no_memory(error) : result;
}

void survey_free(struct survey *survey) {
  for (struct surveyed_communicator *communicator;
       (communicator = LIST_POP(&survey->communicators, struct surveyed_communicator, link));)
    free(communicator);
  free(survey->others);
}
