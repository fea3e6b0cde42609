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
    if (!channels_may_join(world, reader) ||
        queue_of(world, world->rank, reader)->length == WINDOW_FRAMES ||
        (!runner->sending && !channels_write(world, step->from)))
      return false;
    channels_post(world, step, reader);
  }
  if (runner->sending)
    channels_let_go(runner, runner->sending);
  runner->sending = NULL;
  return true;
}

static bool run_receive(struct world *world, const struct step *step) {
  const struct envelope *envelope = channels_expect(world, step->ranks.first, step->to);
  if (!envelope)
    return false;
  if (envelope->answered_at) {
    tape_read(&world->actor->tapes[tape_of(envelope->answered_at)],
              offset_of(envelope->answered_at), envelope->bytes, &world->strip);
    if (envelope->answered_at != step->to.data || world->strip.count != 1 ||
        world->strip.runs->terms != AWAITED)
      return FAULT(world, "has not kept the place of rank %d's answer", step->ranks.first);
  }
  channels_hear(world->actor, envelope->letter);
  if (!memory_store(world, step->to, envelope->letter->runs, envelope->letter->run_count))
    return false;
  channels_release(world, step->ranks.first);
  return true;
}

/* Writes what the strip holds as the result of a reduction or scaling. */
static bool store_result(struct world *world, const struct step *step, struct strip *strip) {
  size_t element_size =
      bytes_of(world, (struct span){.count = 1, .is_accumulator = step->to.is_accumulator});
  size_t bytes = bytes_of(world, step->from);
  if (step->from.data < step->to.data + bytes_of(world, step->to) &&
      step->to.data < step->from.data + bytes &&
      (step->from.data != step->to.data || bytes != bytes_of(world, step->to)))
    return FAULT(world, "has a result that partly overlaps its operand");
  for (struct run *run = strip->runs; run != strip->runs + strip->count; run++) {
    if (run->is_final)
      return FAULT(world, "reduces a result that has been rounded");
    run->bytes = run->bytes / run->element_size * element_size;
    run->element_size = (uint8_t)element_size;
    run->is_final = !step->to.is_accumulator;
    if (step->kind == STEP_SCALE && run->terms == weight_of(world->rank, false))
      run->terms = run->order = weight_of(world->rank, true);
    else if (step->kind == STEP_SCALE)
      return FAULT(world, "scales something other than its input");
  }
  return memory_store(world, step->to, strip->runs, strip->count);
}

static bool run_reduce(struct world *world, const struct step *step) {
  struct runner *runner = world->runner;
  for (; runner->rank_index < step->ranks.count; runner->rank_index++) {
    int writer = rank_in(&step->ranks, runner->rank_index);
    if (writer != world->rank && !channels_expect(world, writer, step->from))
      return false;
  }
  if (!memory_load(world, step->from))
    return false;
  struct strip sums[2] = {world->folded};
  bool fits = true;
  for (int i = 0; i < step->ranks.count && fits; i++) {
    int writer = rank_in(&step->ranks, i);
    struct strip operand = world->strip;
    if (writer != world->rank) {
      const struct letter *letter = queue_of(world, writer, world->rank)->first->letter;
      channels_hear(world->actor, letter);
      operand = (struct strip){letter->runs, letter->run_count, 0};
    }
    struct strip *sum = &sums[(step->ranks.count - 1 - i) % 2];
    sum->count = 0;
    for (int run = 0; i == 0 && run < operand.count; run++)
      strip_append(sum, operand.runs[run]);
    fits = i == 0 ||
           strip_fold(sum, sums[sum == sums].runs, operand.runs, bytes_of(world, step->from));
  }
  world->folded = sums[0];
  free(sums[1].runs);
  if (!fits)
    return FAULT(world, "reduces elements that do not belong together");
  if (!store_result(world, step, &world->folded))
    return false;
  for (int i = 0; i < step->ranks.count; i++)
    if (rank_in(&step->ranks, i) != world->rank)
      channels_release(world, rank_in(&step->ranks, i));
  return true;
}

static bool run_step(struct world *world, const struct step *step) {
  if (step->from.count != step->to.count)
    return FAULT(world, "has a step from %u elements to %u", step->from.count, step->to.count);
  if (step_sends(step))
    return run_send(world, step);
  if (step->kind == STEP_RECEIVE)
    return run_receive(world, step);
  if (step->kind != STEP_COPY)
    return run_reduce(world, step);
  if (step->from.data == step->to.data)
    return true;
  world->actor->bytes_moved += bytes_of(world, step->to);
  return memory_load(world, step->from) &&
         has_type_of(world, step->to, world->strip.runs, world->strip.count) &&
         memory_store(world, step->to, world->strip.runs, world->strip.count);
}

/* ---- Turns ---- */

static void take_turn(struct world *world, int rank) {
  world->rank = rank;
  struct actor *actor = world->actor = &world->simulation->actors[rank];
  struct runner *runner = world->runner = &world->runners[rank];
  runner->is_ready = false;
  while (!runner->is_done) {
    for (; runner->step < runner->plan.count; runner->step++, runner->rank_index = 0)
      if (!run_step(world, &runner->plan.steps[runner->step]))
        return;
    actor->steps += (size_t)runner->plan.count;
    runner->plan.count = runner->step = 0;
    runner->is_done = !runner->more_rounds;
    if (!runner->is_done)
      runner->more_rounds = actor->call.planner(&runner->plan, &actor->call, runner->round++);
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
      simulation_fault(simulation, rank, "has sent a frame that nobody takes");
}

static void clear(struct world *world, int rank) {
  struct runner *runner = &world->runners[rank];
  for (int reader = 0; runner->oldest && reader < world->simulation->size; reader++) {
    struct envelope *next = queue_of(world, rank, reader)->first;
    for (struct envelope *envelope; (envelope = next);) {
      next = envelope->next;
      if (!envelope->lent)
        free(envelope);
    }
  }
  for (struct envelope *loan; (loan = runner->loans); free(loan))
    runner->loans = loan->next_loan;
  for (struct letter *letter; (letter = runner->oldest); free(letter))
    runner->oldest = letter->next;
  free(runner->plan.steps);
}

void simulation_run(struct simulation *simulation) {
  size_t size = (size_t)simulation->size;
  struct world world = {.simulation = simulation,
                        .runners = allocate(size * sizeof *world.runners),
                        .queues = allocate(size * size * sizeof *world.queues),
                        .ready = allocate(size * sizeof *world.ready)};
  for (int rank = 0; rank < simulation->size; rank++) {
    world.runners[rank] = (struct runner){.plan = {.call = &simulation->actors[rank].call,
                                                   .scratch = simulated_address(TAPE_SCRATCH, 0)},
                                          .more_rounds = true};
    wake_runner(&world, rank);
  }
  while (world.ready_first < world.ready_end && !*simulation->fault)
    take_turn(&world, world.ready[world.ready_first++ % size]);
  check_end(&world);
  for (int rank = 0; rank < simulation->size; rank++)
    clear(&world, rank);
  free(world.runners);
  free(world.queues);
  free(world.ready);
  free(world.strip.runs);
  free(world.folded.runs);
}

void simulation_init(struct simulation *simulation, int size, bool has_clocks) {
  *simulation = (struct simulation){size, allocate((size_t)size * sizeof(struct actor)), ""};
  for (int rank = 0; has_clocks && rank < size; rank++) {
    simulation->actors[rank].clock = allocate((size_t)size * sizeof(uint32_t));
    simulation->actors[rank].clock[rank] = 1;
  }
}

void simulation_free(struct simulation *simulation) {
  for (int rank = 0; rank < simulation->size; rank++) {
    for (int tape = 0; tape < TAPES; tape++)
      tape_free(&simulation->actors[rank].tapes[tape]);
    free(simulation->actors[rank].clock);
  }
  free(simulation->actors);
}
