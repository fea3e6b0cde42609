#include "plans/world.h"

#include "collectives/topology.h"

struct queue *queue_of(struct world *world, int from, int to) {
  return &world->queues[(size_t)from * (size_t)world->simulation->size + (size_t)to];
}

void wake_runner(struct world *world, int rank) {
  if (!world->runners[rank].is_ready)
    world->ready[world->ready_count++] = rank;
  world->runners[rank].is_ready = true;
}

bool channels_check_peer(struct world *world, int rank) {
  world->runner->awaited = rank;
  return (rank >= 0 && rank < world->simulation->size && rank != world->rank) ||
         FAULT(world, "has a step with rank %d", rank);
}

/* A network has a window for each peer. The links within a host share one. */
static bool has_own_window(const struct world *world, int writer, int reader) {
  const struct simulated_rank *ranks = world->simulation->ranks;
  return ranks[writer].host != ranks[reader].host;
}

void channels_drop_payload(struct runner *writer, struct payload *payload, bool is_shared) {
  payload->shared_readers -= is_shared;
  if (!--payload->readers && !payload->is_in_window)
    free(payload);
  while ((payload = writer->oldest) && !payload->shared_readers) {
    writer->oldest = payload->next;
    writer->window_used -= payload->bytes + FRAME_OVERHEAD;
    payload->is_in_window = false;
    if (!payload->readers)
      free(payload);
  }
}

static bool has_room(struct world *world, size_t bytes, int reader) {
  const struct link_model *link = &world->self->call.topology->link;
  const struct queue *queue = queue_of(world, world->rank, reader);
  const struct runner *runner = world->runner;
  size_t window = link_window(link, world->self->call.size);
  if (has_own_window(world, world->rank, reader))
    return queue->bytes + bytes + FRAME_OVERHEAD <= window + link_lookahead_window(link);
  return queue->length < WINDOW_FRAMES && ((runner->sending && runner->sending->is_in_window) ||
                                           runner->window_used + bytes + FRAME_OVERHEAD <= window);
}

bool channels_write(struct world *world, struct span span, int reader) {
  struct runner *runner = world->runner;
  struct simulated_rank *self = world->self;
  size_t bytes = bytes_of(world, span);
  if (bytes > self->call.topology->link.frame_bytes)
    return FAULT(world, "sends a frame of %zu bytes", bytes);
  if (!has_room(world, bytes, reader))
    return false;
  if (runner->sending)
    return true;
  if (!memory_load(world, span))
    return false;
  size_t extent_bytes = (size_t)world->list.count * sizeof(struct extent);
  size_t clock_bytes = self->clock ? (size_t)self->call.size * sizeof *self->clock : 0;
  struct payload *payload = malloc(sizeof *payload + extent_bytes + clock_bytes);
  CHECK(payload);
  *payload = (struct payload){.readers = 1,
                              .shared_readers = 1,
                              .hops = self->hops + 1,
                              .bytes = bytes,
                              .extents = (struct extent *)(payload + 1),
                              .extent_count = world->list.count};
  if (extent_bytes)
    memcpy(payload->extents, world->list.extents, extent_bytes);
  if (clock_bytes)
    payload->clock = memcpy(payload->extents + payload->extent_count, self->clock, clock_bytes);
  runner->sending = payload;
  self->bytes_moved += bytes;
  return true;
}

static void add_shared_reader(struct runner *writer, struct payload *payload) {
  payload->shared_readers++;
  if (payload->is_in_window)
    return;
  payload->is_in_window = true;
  *(writer->oldest ? &writer->newest->next : &writer->oldest) = payload;
  writer->newest = payload;
  writer->window_used += payload->bytes + FRAME_OVERHEAD;
}

static int levels_in_common(const struct world *world, int peer) {
  const struct hierarchy *hierarchy = &world->self->call.topology->hierarchy;
  int levels = 0;
  while (levels < hierarchy->depth && hierarchy->levels[levels].group_of[world->rank] ==
                                          hierarchy->levels[levels].group_of[peer])
    levels++;
  return levels;
}

void channels_post(struct world *world, const struct step *step, int reader) {
  struct simulated_rank *ranks = world->simulation->ranks;
  struct payload *payload = world->runner->sending;
  struct queued_frame *frame = malloc(sizeof *frame);
  CHECK(frame);
  *frame = (struct queued_frame){.payload = payload, .reader = reader, .bytes = payload->bytes};
  struct queue *back = queue_of(world, reader, world->rank);
  if (step->kind == STEP_REPLY)
    frame->replied_at = back->reply_to;
  if (payload->clock && world->self->call.allows_zero_copy &&
      buffer_of(address_of(world, step->from)) != SIM_SCRATCH) {
    size_t reply_bytes = span_bytes(&world->self->call, step->to);
    if (step->kind == STEP_SEND_FOR_REPLY && reply_bytes &&
        memory_store(world, step->to, &(struct extent){.bytes = reply_bytes, .terms = AWAITED}, 1))
      frame->reply_to = address_of(world, step->to);
    /* No step may write to SIM_INPUT at all, so sends from there need not be followed. */
    if (payload->bytes && buffer_of(address_of(world, step->from)) != SIM_INPUT) {
      frame->zero_copy_source = address_of(world, step->from);
      frame->next_zero_copy = world->runner->zero_copy_sends;
      world->runner->zero_copy_sends = frame;
    }
  }
  struct queue *queue = queue_of(world, world->rank, reader);
  *(queue->length++ ? &queue->last->next : &queue->first) = frame;
  queue->last = frame;
  queue->bytes += payload->bytes + FRAME_OVERHEAD;
  payload->readers++;
  if (!has_own_window(world, world->rank, reader))
    add_shared_reader(world->runner, payload);
  if (!queue->is_used && !back->is_used) {
    world->self->peers++;
    ranks[reader].peers++;
  }
  ranks[reader].sources_by_level[levels_in_common(world, reader)] += !queue->is_used;
  queue->is_used = true;
  if (ranks[reader].host != world->self->host) {
    world->self->bytes_to_network += payload->bytes;
    ranks[reader].bytes_from_network += payload->bytes;
  } else if (ranks[reader].socket != world->self->socket) {
    ranks[reader].bytes_from_other_socket += payload->bytes;
  }
  wake_runner(world, reader);
}

struct queued_frame *channels_expect(struct world *world, int writer, struct span span) {
  struct queue *queue =
      channels_check_peer(world, writer) ? queue_of(world, writer, world->rank) : NULL;
  if (!queue || !queue->length)
    return NULL;
  const struct payload *payload = queue->first->payload;
  if (payload->bytes != bytes_of(world, span)) {
    simulation_fault(world->simulation, world->rank, "expects %zu bytes from rank %d, not %zu",
                     bytes_of(world, span), writer, payload->bytes);
    return NULL;
  }
  return has_type_of(world, span, payload->extents, payload->extent_count) ? queue->first : NULL;
}

void channels_account_receive(struct simulated_rank *self, const struct payload *payload) {
  for (int rank = 0, size = payload->clock ? self->call.size : 0; rank < size; rank++)
    self->clock[rank] =
        self->clock[rank] > payload->clock[rank] ? self->clock[rank] : payload->clock[rank];
  if (self->hops < payload->hops)
    self->hops = payload->hops;
  self->bytes_moved += payload->bytes;
}

void channels_consume(struct world *world, int writer) {
  struct queue *queue = queue_of(world, writer, world->rank);
  struct queued_frame *frame = queue->first;
  queue->first = frame->next;
  queue->length--;
  queue->reply_to = frame->reply_to;
  queue->bytes -= frame->bytes + FRAME_OVERHEAD;
  channels_drop_payload(&world->runners[writer], frame->payload,
                        !has_own_window(world, writer, world->rank));
  if (frame->zero_copy_source)
    frame->consumed_at = ++world->self->clock[world->rank];
  else
    free(frame);
  wake_runner(world, writer);
}
