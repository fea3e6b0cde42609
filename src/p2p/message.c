#include "p2p/message.h"

#include "base/array.h"
#include "base/lock.h"
#include "fault/fault.h"
#include "p2p/staging.h"

#include <inttypes.h>
#include <stdlib.h>

static int stranded_in_process;

static struct p2p *p2p_of(const struct message *message) {
  return message->request.context->shared->p2p;
}

struct p2p_peer *p2p_peer_at(struct p2p *p2p, int rank) {
  if (p2p->peers[rank])
    return p2p->peers[rank];
  struct p2p_peer *peer = calloc_apart(1, sizeof *peer);
  if (!peer) {
    fault_no_memory(&p2p->task.shared->parent);
    return NULL;
  }
  *peer = (struct p2p_peer){.p2p = p2p, .rank = rank, .credits = EAGER_CREDITS};
  list_init(&peer->held);
  list_init(&peer->outgoing);
  list_init(&peer->awaiting_cts);
  list_init(&peer->receiving);
  list_init(&peer->zero_copy);
  list_init(&peer->withdrawn);
  queue_map_init(&peer->lookup);
  list_append(&p2p->used_peers, &peer->link);
  return p2p->peers[rank] = peer;
}

static uint64_t key_of(enum message_lookup lookup, uint32_t value) {
  return (uint64_t)lookup << 32 | value;
}

void message_index(struct message *message, enum message_lookup lookup, uint32_t value) {
  queue_map_append(&message->peer->lookup, key_of(lookup, value), &message->lookup);
}

struct message *message_look_up(const struct p2p_peer *peer, enum message_lookup lookup,
                                uint32_t value) {
  struct queue_link *link = queue_map_first(&peer->lookup, key_of(lookup, value));
  return link ? CONTAINER_OF(link, struct message, lookup) : NULL;
}

void message_count_active(const struct message *message, int change) {
  if (!message->request.started)
    return;
  struct p2p *p2p = p2p_of(message);
  p2p->started += change;
  struct p2p_peer *peer = message->peer;
  *(peer ? &peer->active_requests : &p2p->any_source) += change;
  if (peer && peer->active_requests == (change > 0))
    p2p->active_peers += change;
  assert(0 <= p2p->any_source && p2p->any_source <= p2p->started);
}

static void raise_misfit(const struct request *receive, const struct p2p_header *header) {
  int rank = receive->context->shared->parent.rank;
  char call[CALL_TEXT_SIZE];
  struct error error;
  error_describe(&error, ecclInvalidUsage,
                 "rank %d called send(count=%" PRIu64 ", %s, peer=%d, tag=%d), rank %d called %s",
                 receive->peer, header->count, type_name((ecclDataType_t)header->type), rank,
                 header->tag, rank, history_message_text(&receive->args, call));
  fault_raise(receive->context, &error);
}

void message_bind(struct message *receive, struct p2p_peer *peer, const struct p2p_header *header) {
  struct request *request = &receive->request;
  message_count_active(receive, -1);
  receive->peer = peer;
  message_count_active(receive, +1);
  receive->state = RECEIVE_MATCHED;
  if (header->kind == P2P_RTS)
    message_index(receive, RECEIVES_BY_ID, receive->id = header->id);
  request->peer = peer->rank;
  request->stalled_since = 0;
  if (!message_fits(header, &request->args)) {
    raise_misfit(request, header);
    return;
  }
  request->args.count = header->count;
  request->args.tag = header->tag;
  receive->bytes = p2p_args_bytes(&request->args);
}

struct message *message_find_receive(struct p2p_peer *peer, const struct p2p_header *header) {
  struct match_entry *entry = match_message(&peer->p2p->queues, peer->rank, header->tag);
  if (!entry)
    return NULL;
  struct message *receive = CONTAINER_OF(entry, struct message, match);
  message_bind(receive, peer, header);
  return receive;
}

void message_keep(struct message *receive, struct p2p_peer *peer, const struct p2p_header *header,
                  const void *payload, size_t bytes) {
  struct unexpected_message *kept = malloc(sizeof *kept + bytes);
  if (!kept) {
    fault_no_memory(&peer->p2p->task.shared->parent);
    return;
  }
  kept->match.source = peer->rank;
  kept->match.tag = header->tag;
  kept->peer = peer;
  kept->header = *header;
  kept->bytes = bytes;
  /* The lock stays held, or a receive that is submitted during the copy would miss the message. */
  memcpy(kept->payload, payload, bytes);
  if (receive)
    receive->unexpected = kept;
  else
    match_add_unexpected(&peer->p2p->queues, &kept->match);
}

static void count_stranded(struct message *message, bool is_stranded) {
  int change = is_stranded - message->is_stranded;
  if (!change)
    return;
  library_widen();
  p2p_of(message)->stranded += change;
  stranded_in_process += change;
  message->is_stranded = is_stranded;
}

void message_finish(struct message *message, bool failed) {
  struct request *request = &message->request;
  const struct p2p_args *args = &request->args;
  assert(!message->unexpected && (failed || message->bytes_done == message->bytes));
  if (args->status && !failed && message->state == RECEIVE_CANCELLED)
    *args->status = STATUS_OF_NO_MESSAGE;
  else if (args->status && !failed)
    *args->status = (ecclStatus_t){.source = context_rank_of(request->context, request->peer),
                                   .tag = args->tag,
                                   .count = args->count};
  if (request->staging)
    staging_release(request);
  count_stranded(message, false);
  message_count_active(message, -1);
  list_remove(&message->link);
  if (message->peer)
    queue_map_remove(&message->peer->lookup, &message->lookup);
  task_finish(request, failed);
}

void message_strand(struct message *message) {
  count_stranded(message, true);
}

bool messages_are_stranded(void) {
  return stranded_in_process > 0;
}
