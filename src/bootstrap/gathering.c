#include "bootstrap/gathering.h"

#include "bootstrap/transfer.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* How long a failed gathering stays to tell latecomers why. */
#define LATECOMER_TIME (30 * SECOND)
/* A rank that does not take its answer holds up the others no longer than this. */
#define ANSWER_TIME_MS 30000
#define MISSING_RANKS_SHOWN 8

enum stage { STAGE_STRANGER, STAGE_JOINED, STAGE_READY };

struct guest {
  int socket;
  enum stage stage;
  size_t received;
  struct join_request request;
};

struct gathering {
  int listener;
  const struct secret *token;
  struct guest *guests;
  struct pollfd *polls; /* one for each guest, then the listener's */
  size_t guest_count, guest_capacity;

  int size, first_rank; /* as the first rank to arrive said */
  struct card *cards;   /* a mailbox of 0 marks a rank that has not arrived */
  int expected, arrived, ready;
  int64_t deadline;
  int timeout_ms;
  struct error verdict;
};

static void answer(struct guest *guest, const void *data, size_t bytes) {
  struct patience patience = {.deadline = clock_deadline(clock_now(), ANSWER_TIME_MS)};
  if (guest->socket >= 0)
    transfer_send(guest->socket, data, bytes, &patience);
}

static void turn_away(struct gathering *gathering, struct guest *guest) {
  answer(guest, &gathering->verdict, sizeof gathering->verdict);
  descriptor_close(&guest->socket);
}

/* A rank in this process may exit on its answer and take the root with it, so it hears last. */
static void put_own_process_last(struct gathering *gathering) {
  size_t end = gathering->guest_count;
  for (size_t i = end; i-- > 0;) {
    if (gathering->guests[i].request.card.host.pid == getpid()) {
      struct guest own = gathering->guests[i];
      gathering->guests[i] = gathering->guests[--end];
      gathering->guests[end] = own;
    }
  }
}

/* Gives the verdict, good or bad, to every rank that is waiting. */
static void adjourn(struct gathering *gathering) {
  put_own_process_last(gathering);
  for (size_t i = 0; i < gathering->guest_count; i++)
    if (gathering->guests[i].stage != STAGE_STRANGER)
      turn_away(gathering, &gathering->guests[i]);
  gathering->deadline = clock_now() + LATECOMER_TIME;
}

static void hand_out_cards(struct gathering *gathering) {
  put_own_process_last(gathering);
  for (size_t i = 0; i < gathering->guest_count; i++) {
    struct guest *guest = &gathering->guests[i];
    if (guest->stage == STAGE_STRANGER)
      continue;
    answer(guest, &gathering->verdict, sizeof gathering->verdict);
    answer(guest, gathering->cards, (size_t)gathering->size * sizeof *gathering->cards);
  }
}

static ecclResult_t enrol(struct gathering *gathering, const struct join_request *request) {
  struct error *verdict = &gathering->verdict;
  if (request->rank < 0 || request->rank >= request->size || request->size > MAX_RANKS ||
      !request->card.mailbox)
    return error_set(verdict, ecclInvalidUsage, "a rank sent a malformed request to join");
  if (!gathering->cards) {
    gathering->size = request->size;
    gathering->first_rank = request->rank;
    if (!(gathering->cards = calloc((size_t)request->size, sizeof *gathering->cards)))
      return error_no_memory(verdict);
  }
  if (request->size != gathering->size)
    return error_set(verdict, ecclInvalidUsage,
                     "the ranks disagree on their number: rank %d says %d, rank %d says %d",
                     gathering->first_rank, gathering->size, request->rank, request->size);
  struct card *card = &gathering->cards[request->rank];
  if (card->mailbox)
    return error_set(verdict, ecclInvalidUsage,
                     "rank %d joined twice: as pid %d on %s and as pid %d on %s", request->rank,
                     card->host.pid, card->host.name, request->card.host.pid,
                     request->card.host.name);
  *card = request->card;
  int64_t deadline = clock_deadline(clock_now(), request->timeout_ms);
  if (deadline < gathering->deadline) {
    gathering->deadline = deadline;
    gathering->timeout_ms = request->timeout_ms;
  }
  return ecclSuccess;
}

static void admit(struct gathering *gathering, struct guest *guest) {
  struct join_request *request = &guest->request;
  request->card.host.name[sizeof request->card.host.name - 1] = '\0';
  guest->stage = STAGE_JOINED;
  gathering->arrived++;
  if (request->size > gathering->expected)
    gathering->expected = request->size;
  if (gathering->verdict.result != ecclSuccess)
    turn_away(gathering, guest);
  else if (enrol(gathering, request) != ecclSuccess)
    adjourn(gathering);
  else if (gathering->arrived == gathering->size)
    hand_out_cards(gathering);
}

static void hear_stranger(struct gathering *gathering, struct guest *guest) {
  const struct credentials *credentials = &guest->request.credentials;
  ssize_t got = recv(guest->socket, (char *)&guest->request + guest->received,
                     sizeof guest->request - guest->received, 0);
  if (got < 0 && socket_would_block())
    return;
  guest->received += got > 0 ? (size_t)got : 0;
  bool foreign = guest->received >= sizeof *credentials &&
                 (credentials->magic != WIRE_MAGIC || credentials->version != WIRE_VERSION ||
                  !secret_equal(&credentials->token, gathering->token));
  if (got <= 0 || foreign)
    descriptor_close(&guest->socket);
  else if (guest->received == sizeof guest->request)
    admit(gathering, guest);
}

static void hear_rank(struct gathering *gathering, struct guest *guest) {
  char ready = 0;
  ssize_t got = recv(guest->socket, &ready, sizeof ready, 0);
  if (got < 0 && socket_would_block())
    return;
  if (got <= 0 || guest->stage != STAGE_JOINED) {
    const struct host *host = &guest->request.card.host;
    error_describe(&gathering->verdict, ecclRemoteError,
                   "rank %d (pid %d on %s) died or gave up during start-up", guest->request.rank,
                   host->pid, host->name);
    adjourn(gathering);
    return;
  }
  guest->stage = STAGE_READY;
  if (++gathering->ready == gathering->size)
    adjourn(gathering);
}

static void time_out(struct gathering *gathering) {
  char missing[SETTING_TEXT_SIZE] = "";
  int count = 0;
  for (size_t i = 0; i < gathering->guest_count; i++)
    if (gathering->arrived == gathering->size && gathering->guests[i].stage == STAGE_JOINED)
      gathering->cards[gathering->guests[i].request.rank].mailbox = 0;
  for (int rank = 0; rank < gathering->size; rank++) {
    char name[32];
    snprintf(name, sizeof name, "rank %d", rank);
    if (!gathering->cards[rank].mailbox && count++ < MISSING_RANKS_SHOWN)
      settings_list_name(missing, name);
  }
  error_describe(&gathering->verdict, ecclTimeout,
                 "start-up timed out after %g s: %d of %d ranks never arrived (%s%s)",
                 gathering->timeout_ms / 1e3, count, gathering->size, missing,
                 count > MISSING_RANKS_SHOWN ? ", ..." : "");
  adjourn(gathering);
}

static bool make_room(struct gathering *gathering) {
  if (gathering->guest_count < gathering->guest_capacity)
    return true;
  size_t capacity = 2 * gathering->guest_capacity + 16;
  struct guest *guests = realloc(gathering->guests, capacity * sizeof *guests);
  if (guests)
    gathering->guests = guests;
  struct pollfd *polls = realloc(gathering->polls, (capacity + 1) * sizeof *polls);
  if (polls)
    gathering->polls = polls;
  if (guests && polls)
    gathering->guest_capacity = capacity;
  return guests && polls;
}

/* False when this process can take no more connections. */
static bool accept_guests(struct gathering *gathering) {
  int socket = -1;
  while (make_room(gathering) && (socket = socket_accept(gathering->listener)) >= 0)
    gathering->guests[gathering->guest_count++] = (struct guest){.socket = socket};
  return !socket_lacks_resources();
}

static void drop_closed_guests(struct gathering *gathering) {
  size_t kept = 0;
  for (size_t i = 0; i < gathering->guest_count; i++)
    if (gathering->guests[i].socket >= 0)
      gathering->guests[kept++] = gathering->guests[i];
  gathering->guest_count = kept;
}

/* False when the gathering is over. */
static bool serve_once(struct gathering *gathering) {
  size_t count = gathering->guest_count;
  for (size_t i = 0; i < count; i++)
    gathering->polls[i] = (struct pollfd){.fd = gathering->guests[i].socket, .events = POLLIN};
  gathering->polls[count] = (struct pollfd){.fd = gathering->listener, .events = POLLIN};
  poll(gathering->polls, count + 1, clock_poll_timeout(gathering->deadline));

  for (size_t i = 0; i < count; i++) {
    struct guest *guest = &gathering->guests[i];
    if (gathering->polls[i].revents && guest->socket >= 0)
      (guest->stage == STAGE_STRANGER ? hear_stranger : hear_rank)(gathering, guest);
  }
  drop_closed_guests(gathering);
  if (gathering->size && gathering->ready == gathering->size)
    return false;

  bool accepting = !gathering->polls[count].revents || accept_guests(gathering);
  if (gathering->verdict.result != ecclSuccess)
    return accepting && gathering->arrived < gathering->expected &&
           clock_now() < gathering->deadline;
  if (!accepting) {
    error_describe_system(&gathering->verdict, "the process that made the id cannot accept ranks");
    adjourn(gathering);
  } else if (clock_now() >= gathering->deadline) {
    time_out(gathering);
  }
  return true;
}

void gathering_run(int listener, const struct secret *token) {
  struct gathering gathering = {.listener = listener, .token = token, .deadline = NEVER};
  if (make_room(&gathering))
    while (serve_once(&gathering)) {
    }
  descriptor_close(&gathering.listener);
  for (size_t i = 0; i < gathering.guest_count; i++)
    descriptor_close(&gathering.guests[i].socket);
  free(gathering.guests);
  free(gathering.polls);
  free(gathering.cards);
}
