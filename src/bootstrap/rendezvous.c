#include "bootstrap/rendezvous.h"

#include "bootstrap/protocol.h"
#include "bootstrap/root.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

/* The root keeps the same deadline and can name the missing ranks, so let it speak first. */
#define ROOT_GRACE_MS 1000

struct visit {
  const struct rendezvous *rendezvous;
  struct unique_id id;
  struct patience patience;
  int socket;
  struct address address;
};

ecclResult_t rendezvous_check_id(const ecclUniqueId *id, struct error *error) {
  struct credentials credentials;
  memcpy(&credentials, id, sizeof credentials);
  if (credentials.magic != WIRE_MAGIC)
    return error_set(error, ecclInvalidArgument, "the id did not come from ecclGetUniqueId");
  if (credentials.version != WIRE_VERSION)
    return error_set(error, ecclInvalidArgument,
                     "the id is of protocol version %u and this library speaks version %d; use one "
                     "release on all ranks",
                     credentials.version, WIRE_VERSION);
  return ecclSuccess;
}

/* Turns the errno of a failed transfer into an error. */
static ecclResult_t explain(const struct visit *visit, struct error *error) {
  int reason = errno;
  char address[ADDRESS_TEXT_SIZE];
  char meaning[128];
  if (socket_lacks_resources())
    return error_system(error, "cannot connect to the process that made the id");
  if (reason == ECANCELED)
    return error_set(error, ecclInvalidUsage, "start-up was cancelled by the idle function");
  address_text(&visit->address, address);
  if (reason == ETIME)
    return error_set(
        error, ecclTimeout,
        "start-up timed out after %g s: the process that made the id (%s port %d) does "
        "not answer",
        visit->rendezvous->timeout_ms / 1e3, address, visit->id.root.port);
  return error_set(
      error, ecclRemoteError,
      "the process that made the id, usually rank 0, is not at %s port %d (%s); it has "
      "ended, the id is already used, or ECCL_SOCKET_IFNAME must name another network",
      address, visit->id.root.port, strerror_r(reason, meaning, sizeof meaning));
}

static bool request_verdict(struct visit *visit, const void *request, size_t bytes,
                            struct error *verdict) {
  /* A root that has already failed may close before it reads, with its verdict sent. */
  transfer_send(visit->socket, request, bytes, &visit->patience);
  if (!transfer_receive(visit->socket, verdict, sizeof *verdict, &visit->patience))
    return false;
  verdict->text[sizeof verdict->text - 1] = '\0';
  return true;
}

/* Tries the root's addresses until one of them gives a verdict. */
static ecclResult_t introduce(struct visit *visit, struct error *error) {
  const struct rendezvous *rendezvous = visit->rendezvous;
  struct join_request request = {.credentials = visit->id.credentials,
                                 .rank = rendezvous->rank,
                                 .size = rendezvous->size,
                                 .timeout_ms = rendezvous->timeout_ms,
                                 .card = *rendezvous->own_card};
  error_describe(error, ecclInvalidUsage,
                 "the id was made on another host and has only loopback addresses; set "
                 "ECCL_SOCKET_IFNAME there to a network that this host shares");
  uint64_t network = rendezvous->own_card->host.network;
  for (int attempt = 0; endpoint_candidate(&visit->id.root, network, attempt, &visit->address);
       attempt++) {
    descriptor_close(&visit->socket);
    visit->socket = socket_connect_tcp(&visit->address, visit->id.root.port);
    if (visit->socket >= 0 && transfer_await(visit->socket, POLLOUT, &visit->patience) &&
        socket_connected(visit->socket) && request_verdict(visit, &request, sizeof request, error))
      break;
    if (explain(visit, error) != ecclRemoteError)
      break;
  }
  return error->result;
}

static ecclResult_t exchange(struct visit *visit, struct card *cards, struct error *error) {
  const struct rendezvous *rendezvous = visit->rendezvous;
  TRY(introduce(visit, error));
  if (!transfer_receive(visit->socket, cards, (size_t)rendezvous->size * sizeof *cards,
                        &visit->patience))
    return explain(visit, error);
  TRY(rendezvous->prepare(rendezvous->argument, cards, error));
  char ready = 1;
  return request_verdict(visit, &ready, sizeof ready, error) ? error->result
                                                             : explain(visit, error);
}

ecclResult_t rendezvous_join(const struct rendezvous *rendezvous, struct error *error) {
  struct card *cards = malloc((size_t)rendezvous->size * sizeof *cards);
  if (!cards)
    return error_no_memory(error);
  int64_t start = clock_now() + ROOT_GRACE_MS * MILLISECOND;
  struct visit visit = {
      .rendezvous = rendezvous,
      .patience = {.deadline = clock_deadline(start, rendezvous->timeout_ms),
                   .idle = rendezvous->idle},
      .socket = -1,
  };
  memcpy(&visit.id, rendezvous->id, sizeof visit.id);
  struct root *root = root_claim(&visit.id.credentials.token);
  ecclResult_t result = exchange(&visit, cards, error);
  descriptor_close(&visit.socket);
  root_release(root, result == ecclSuccess);
  free(cards);
  return result;
}
