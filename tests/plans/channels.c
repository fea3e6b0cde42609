#include "plans/world.h"

struct queue *queue_of(struct world *world, int from, int to) {
  return &world->queues[(size_t)from * (size_t)world->simulation->size + (size_t)to];
}

void wake_runner(struct world *world, int rank) {
  if (!world->runners[rank].is_ready)
    world->ready[world->ready_end++ % (size_t)world->simulation->size] = rank;
  world->runners[rank].is_ready = true;
}

bool channels_may_join(struct world *world, int rank) {
  world->runner->awaited = rank;
  return (rank >= 0 && rank < world->simulation->size && rank != world->rank) ||
         FAULT(world, "has a step with rank %d", rank);
}

void channels_let_go(struct runner *writer, struct letter *letter) {
  letter->readers--;
  while ((letter = writer->oldest) && !letter->readers) {
    writer->oldest = letter->next;
    writer->window_used -= letter->bytes + FRAME_OVERHEAD;
    free(letter);
  }
}

bool channels_write(struct world *world, struct span span) {
  struct runner *runner = world->runner;
  struct actor *actor = world->actor;
  size_t bytes = bytes_of(world, span);
  if (bytes > FRAME_MAX_BYTES)
    return FAULT(world, "sends a frame of %zu bytes", bytes);
  if (runner->window_used + bytes + FRAME_OVERHEAD > transport_window(actor->call.size) ||
      !memory_load(world, span))
    return false;
  size_t run_bytes = (size_t)world->strip.count * sizeof(struct run);
  size_t clock_bytes = actor->clock ? (size_t)actor->call.size * sizeof *actor->clock : 0;
  struct letter *letter = malloc(sizeof *letter + run_bytes + clock_bytes);
  CHECK(letter);
  *letter = (struct letter){.readers = 1,
                            .hops = actor->hops + 1,
                            .bytes = bytes,
                            .runs = (struct run *)(letter + 1),
                            .run_count = world->strip.count};
  if (run_bytes)
    memcpy(letter->runs, world->strip.runs, run_bytes);
  if (clock_bytes)
    letter->clock = memcpy(letter->runs + letter->run_count, actor->clock, clock_bytes);
  *(runner->oldest ? &runner->newest->next : &runner->oldest) = letter;
  runner->sending = runner->newest = letter;
  runner->window_used += bytes + FRAME_OVERHEAD;
  actor->bytes_moved += bytes;
  return true;
}

void channels_post(struct world *world, const struct step *step, int reader) {
  struct actor *actors = world->simulation->actors;
  struct letter *letter = world->runner->sending;
  struct envelope *envelope = allocate(sizeof *envelope);
  *envelope = (struct envelope){.letter = letter, .reader = reader, .bytes = letter->bytes};
  struct queue *back = queue_of(world, reader, world->rank);
  if (step->kind == STEP_REPLY)
    envelope->answered_at = back->reply_to;
  if (letter->clock && letter->bytes && world->actor->call.allows_zero_copy &&
      tape_of(step->from.data) != TAPE_SCRATCH) {
    if (step->kind == STEP_SEND_FOR_REPLY &&
        memory_store(world, step->to, &(struct run){.bytes = letter->bytes, .terms = AWAITED}, 1))
      envelope->reply_to = step->to.data;
    envelope->lent = step->from.data;
    envelope->next_loan = world->runner->loans;
    world->runner->loans = envelope;
  }
  struct queue *queue = queue_of(world, world->rank, reader);
  *(queue->length++ ? &queue->last->next : &queue->first) = envelope;
  queue->last = envelope;
  letter->readers++;
  if (!queue->is_used && !back->is_used) {
    world->actor->peers++;
    actors[reader].peers++;
  }
  queue->is_used = true;
  if (actors[reader].host != world->actor->host) {
    world->actor->bytes_to_network += letter->bytes;
    actors[reader].bytes_from_network += letter->bytes;
  }
  wake_runner(world, reader);
}

struct envelope *channels_expect(struct world *world, int writer, struct span span) {
  struct queue *queue =
      channels_may_join(world, writer) ? queue_of(world, writer, world->rank) : NULL;
  if (!queue || !queue->length)
    return NULL;
  const struct letter *letter = queue->first->letter;
  if (letter->bytes != bytes_of(world, span)) {
    simulation_fault(world->simulation, world->rank, "expects %zu bytes from rank %d, not %zu",
                     bytes_of(world, span), writer, letter->bytes);
    return NULL;
  }
  return has_type_of(world, span, letter->runs, letter->run_count) ? queue->first : NULL;
}

void channels_hear(struct actor *actor, const struct letter *letter) {
  for (int rank = 0, size = letter->clock ? actor->call.size : 0; rank < size; rank++)
    actor->clock[rank] =
        actor->clock[rank] > letter->clock[rank] ? actor->clock[rank] : letter->clock[rank];
  if (actor->hops < letter->hops)
    actor->hops = letter->hops;
  actor->bytes_moved += letter->bytes;
}

void channels_release(struct world *world, int writer) {
  struct queue *queue = queue_of(world, writer, world->rank);
  struct envelope *envelope = queue->first;
  queue->first = envelope->next;
  queue->length--;
  queue->reply_to = envelope->reply_to;
  channels_let_go(&world->runners[writer], envelope->letter);
  if (envelope->lent)
    envelope->released_at = ++world->actor->clock[world->rank];
  else
    free(envelope);
  wake_runner(world, writer);
}
