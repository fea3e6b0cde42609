#include "plans/world.h"

#define TAPE_BITS 44

char *simulated_address(int tape, size_t offset) {
  uintptr_t address = ((uintptr_t)(tape + 1) << TAPE_BITS) + offset;
  return (char *)address; // NOLINT(performance-no-int-to-ptr)
}

size_t tape_of(const char *address) {
  return ((uintptr_t)address >> TAPE_BITS) - 1;
}

size_t offset_of(const char *address) {
  return (uintptr_t)address % ((uintptr_t)1 << TAPE_BITS);
}

static struct tape *tape_at(struct actor *actor, const char *address) {
  size_t tape = tape_of(address);
  if (tape == TAPE_SCRATCH)
    tape += offset_of(address) / FRAME_MAX_BYTES % SCRATCH_AREAS;
  return &actor->tapes[tape];
}

size_t bytes_of(const struct world *world, struct span span) {
  return span_bytes(&world->actor->call, span);
}

bool has_type_of(struct world *world, struct span span, const struct run *runs, int count) {
  size_t element_size =
      bytes_of(world, (struct span){.count = 1, .is_accumulator = span.is_accumulator});
  for (int i = 0; i < count; i++)
    if (runs[i].element_size != element_size)
      return FAULT(world, "reads bytes that hold nothing, or another type");
  return true;
}

bool memory_load(struct world *world, struct span span) {
  if (tape_of(span.data) > TAPE_SCRATCH)
    return FAULT(world, "reads outside its buffers");
  tape_read(tape_at(world->actor, span.data), offset_of(span.data), bytes_of(world, span),
            &world->strip);
  return has_type_of(world, span, world->strip.runs, world->strip.count);
}

static bool is_writable(const struct actor *actor, const char *address, size_t bytes) {
  size_t offset = offset_of(address);
  if (tape_of(address) == TAPE_SCRATCH)
    return offset < SCRATCH_BYTES && offset % FRAME_MAX_BYTES + bytes <= FRAME_MAX_BYTES;
  return tape_of(address) == TAPE_OUTPUT && offset >= actor->output_start &&
         offset + bytes <= actor->output_end;
}

static bool is_free_of_loans(struct world *world, const char *address, size_t bytes) {
  for (struct envelope **link = &world->runner->loans, *loan; (loan = *link);) {
    if (loan->released_at && loan->released_at <= world->actor->clock[loan->reader]) {
      *link = loan->next_loan;
      free(loan);
    } else if (address < loan->lent + loan->bytes && loan->lent < address + bytes) {
      return FAULT(world, "changes bytes that rank %d may still be reading", loan->reader);
    } else {
      link = &loan->next_loan;
    }
  }
  return true;
}

bool memory_store(struct world *world, struct span span, const struct run *runs, int count) {
  size_t bytes = bytes_of(world, span);
  if (!bytes)
    return true;
  if (!is_writable(world->actor, span.data, bytes))
    return FAULT(world, "writes outside its output and scratch areas");
  if (tape_of(span.data) != TAPE_SCRATCH && !is_free_of_loans(world, span.data, bytes))
    return false;
  tape_write(tape_at(world->actor, span.data), offset_of(span.data), runs, count);
  return true;
}
