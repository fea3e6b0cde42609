#include "plans/world.h"

#include <stdarg.h>

void simulation_fault(struct simulation *simulation, int rank, const char *format, ...) {
  if (*simulation->fault)
    return;
  int length = snprintf(simulation->fault, FAULT_SIZE, "rank %d ", rank);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(simulation->fault + length, FAULT_SIZE - length, format, arguments);
  va_end(arguments);
}

/* ---- Steps, which return whether they are done ---- */

static bool run_send(struct world *world, const struct step *step) {
  struct runner *runner = world->runner;
  for (; runner->rank_index < step->ranks.count; runner->rank_index++) {
    int reader = rank_in(&step->ranks, runner->rank_index);
    if (reader == world->rank)
      continue;
    if (!channels_check_peer(world, reader) || !channels_write(world, step->from, reader))
      return false;
    channels_post(world, step, reader);
  }
  if (runner->sending)
    channels_drop_payload(runner, runner->sending, true);
  runner->sending = NULL;
  return true;
}

static bool run_receive(struct world *world, const struct step *step) {
  const struct queued_frame *frame = channels_expect(world, step->ranks.first, step->to);
  if (!frame)
    return false;
  if (frame->replied_at) {
    symbolic_buffer_read(&world->self->buffers[buffer_of(frame->replied_at)],
                         offset_of(frame->replied_at), frame->bytes, &world->list);
    if (frame->replied_at != address_of(world, step->to) || world->list.count != 1 ||
        world->list.extents->terms != AWAITED)
      return FAULT(world, "has overwritten or moved the buffer for rank %d's reply",
                   step->ranks.first);
  }
  channels_account_receive(world->self, frame->payload);
  if (!memory_store(world, step->to, frame->payload->extents, frame->payload->extent_count))
    return false;
  channels_consume(world, step->ranks.first);
  return true;
}

/* Writes what the list holds as the result of a reduction or scaling. */
static bool store_result(struct world *world, const struct step *step, struct extent_list *list) {
  size_t element_size =
      bytes_of(world, (struct span){.count = 1, .is_accumulator = step->to.is_accumulator});
  size_t bytes = bytes_of(world, step->from);
  if (address_of(world, step->from) < address_of(world, step->to) + bytes_of(world, step->to) &&
      address_of(world, step->to) < address_of(world, step->from) + bytes &&
      (address_of(world, step->from) != address_of(world, step->to) ||
       bytes != bytes_of(world, step->to)))
    return FAULT(world, "has a result that partly overlaps its operand");
  for (struct extent *extent = list->extents; extent != list->extents + list->count; extent++) {
    if (extent->is_final)
      return FAULT(world, "reduces a result that has been rounded");
    extent->bytes = extent->bytes / extent->element_size * element_size;
    extent->element_size = (uint16_t)element_size;
    extent->is_final = !step->to.is_accumulator;
    if (step->kind == STEP_SCALE && extent->terms == weight_of(world->rank, false))
      extent->terms = extent->order = weight_of(world->rank, true);
    else if (step->kind == STEP_SCALE)
      return FAULT(world, "scales something other than its input");
  }
  return memory_store(world, step->to, list->extents, list->count);
}

static bool run_reduce(struct world *world, const struct step *step) {
  struct runner *runner = world->runner;
  bool has_own_operand = false;
  for (int i = 0; i < step->ranks.count; i++)
    has_own_operand |= rank_in(&step->ranks, i) == world->rank;
  for (; runner->rank_index < step->ranks.count; runner->rank_index++) {
    int writer = rank_in(&step->ranks, runner->rank_index);
    if (writer != world->rank && !channels_expect(world, writer, step->from))
      return false;
  }
  if (has_own_operand && !memory_load(world, step->from))
    return false;
  struct extent_list sums[2] = {world->reduced};
  bool fits = true;
  for (int i = 0; i < step->ranks.count && fits; i++) {
    int writer = rank_in(&step->ranks, i);
    struct extent_list operand = world->list;
    if (writer != world->rank) {
      const struct payload *payload = queue_of(world, writer, world->rank)->first->payload;
      channels_account_receive(world->self, payload);
      operand = (struct extent_list){payload->extents, payload->extent_count, 0};
    }
    struct extent_list *sum = &sums[(step->ranks.count - 1 - i) % 2];
    sum->count = 0;
    for (int extent = 0; i == 0 && extent < operand.count; extent++)
      extent_list_append(sum, operand.extents[extent]);
    fits = i == 0 || extent_list_reduce(sum, sums[sum == sums].extents, operand.extents,
                                        bytes_of(world, step->from));
  }
  world->reduced = sums[0];
  free(sums[1].extents);
  if (!fits)
    return FAULT(world, "reduces elements that do not belong together");
  if (!store_result(world, step, &world->reduced))
    return false;
  for (int i = 0; i < step->ranks.count; i++)
    if (rank_in(&step->ranks, i) != world->rank)
      channels_consume(world, rank_in(&step->ranks, i));
  return true;
}

static bool run_step(struct world *world, const struct step *step) {
  bool is_request = step->kind == STEP_SEND_FOR_REPLY && !step->from.count;
  if (step->from.count != step->to.count && !is_request)
    return FAULT(world, "has a step from %u elements to %u", step->from.count, step->to.count);
  if (step_sends(step))
    return run_send(world, step);
  if (step->kind == STEP_RECEIVE)
    return run_receive(world, step);
  if (step->kind != STEP_COPY)
    return run_reduce(world, step);
  if (address_of(world, step->from) == address_of(world, step->to))
    return true;
  world->self->bytes_moved += bytes_of(world, step->to);
  return memory_load(world, step->from) &&
         has_type_of(world, step->to, world->list.extents, world->list.count) &&
         memory_store(world, step->to, world->list.extents, world->list.count);
}

/* ---- Turns ---- */

static void take_turn(struct world *world, int rank) {
  world->rank = rank;
  struct simulated_rank *self = world->self = &world->simulation->ranks[rank];
  struct runner *runner = world->runner = &world->runners[rank];
  runner->is_ready = false;
  while (!runner->is_done) {
    for (; (size_t)runner->step < runner->plan.count; runner->step++, runner->rank_index = 0)
      if (!run_step(world, &runner->plan.steps[runner->step]))
        return;
    self->steps += (size_t)runner->plan.count;
    runner->plan.count = runner->step = 0;
    runner->is_done = !runner->more_rounds;
    if (!runner->is_done)
      runner->more_rounds = self->call.planner(&runner->plan, &self->call, runner->round++);
  }
}

static void check_end(struct world *world) {
  struct simulation *simulation = world->simulation;
  for (int rank = 0; rank < simulation->size; rank++)
    if (!world->runners[rank].is_done)
      simulation_fault(simulation, rank, "is in a deadlock in round %zu, dealing with rank %d",
                       world->runners[rank].round - 1, world->runners[rank].awaited);
  for (int rank = 0; rank < simulation->size; rank++)
    if (world->runners[rank].oldest)
      simulation_fault(simulation, rank, "has sent a frame that nobody receives");
}

static void clear(struct world *world, int rank) {
  struct runner *runner = &world->runners[rank];
  for (int reader = 0; runner->oldest && reader < world->simulation->size; reader++) {
    struct queued_frame *next = queue_of(world, rank, reader)->first;
    for (struct queued_frame *frame; (frame = next);) {
      next = frame->next;
      if (!frame->zero_copy_source)
        free(frame);
    }
  }
  for (struct queued_frame *sent; (sent = runner->zero_copy_sends); free(sent))
    runner->zero_copy_sends = sent->next_zero_copy;
  for (struct payload *payload; (payload = runner->oldest); free(payload))
    runner->oldest = payload->next;
  free(runner->plan.steps);
}

void simulation_run(struct simulation *simulation) {
  size_t size = (size_t)simulation->size;
  struct world world = {.simulation = simulation,
                        .runners = allocate(size * sizeof *world.runners),
                        .queues = allocate(size * size * sizeof *world.queues),
                        .ready = allocate(size * sizeof *world.ready)};
  for (int rank = 0; rank < simulation->size; rank++) {
    world.runners[rank] =
        (struct runner){.plan = {.call = &simulation->ranks[rank].call}, .more_rounds = true};
    wake_runner(&world, rank);
  }
  while (world.ready_count && !*simulation->fault)
    take_turn(&world, world.ready[--world.ready_count]);
  check_end(&world);
  for (int rank = 0; rank < simulation->size; rank++)
    clear(&world, rank);
  free(world.runners);
  free(world.queues);
  free(world.ready);
  free(world.list.extents);
  free(world.reduced.extents);
}

void simulation_init(struct simulation *simulation, int size, bool has_clocks) {
  *simulation =
      (struct simulation){size, allocate((size_t)size * sizeof(struct simulated_rank)), ""};
  for (int rank = 0; has_clocks && rank < size; rank++) {
    simulation->ranks[rank].clock = allocate((size_t)size * sizeof(uint32_t));
    simulation->ranks[rank].clock[rank] = 1;
  }
}

void simulation_free(struct simulation *simulation) {
  for (int rank = 0; rank < simulation->size; rank++) {
    for (int buffer = 0; buffer < SIM_BUFFERS; buffer++)
      symbolic_buffer_free(&simulation->ranks[rank].buffers[buffer]);
    free(simulation->ranks[rank].clock);
  }
  free(simulation->ranks);
}
