#include "plans/world.h"

#define OFFSET_BITS 44

char *simulated_address(int buffer, size_t offset) {
  uintptr_t address = ((uintptr_t)(buffer + 1) << OFFSET_BITS) + offset;
  return (char *)address; // NOLINT(performance-no-int-to-ptr)
}

size_t buffer_of(const char *address) {
  return ((uintptr_t)address >> OFFSET_BITS) - 1;
}

size_t offset_of(const char *address) {
  return (uintptr_t)address % ((uintptr_t)1 << OFFSET_BITS);
}

static struct symbolic_buffer *buffer_at(struct simulated_rank *self, const char *address) {
  size_t buffer = buffer_of(address);
  if (buffer == SIM_SCRATCH)
    buffer += offset_of(address) / FRAME_MAX_BYTES % SCRATCH_AREAS;
  return &self->buffers[buffer];
}

char *address_of(const struct world *world, struct span span) {
  const struct call *call = &world->self->call;
  char *buffers[] = {(char *)call->input, call->output, simulated_address(SIM_SCRATCH, 0)};
  return span_address(buffers, span);
}

size_t bytes_of(const struct world *world, struct span span) {
  return span_bytes(&world->self->call, span);
}

bool has_type_of(struct world *world, struct span span, const struct extent *extents, int count) {
  size_t element_size =
      bytes_of(world, (struct span){.count = 1, .is_accumulator = span.is_accumulator});
  for (int i = 0; i < count; i++)
    if (extents[i].element_size != element_size)
      return FAULT(world, "reads bytes that hold nothing, or another type");
  return true;
}

bool memory_load(struct world *world, struct span span) {
  if (buffer_of(address_of(world, span)) > SIM_SCRATCH)
    return FAULT(world, "reads outside its buffers");
  symbolic_buffer_read(buffer_at(world->self, address_of(world, span)),
                       offset_of(address_of(world, span)), bytes_of(world, span), &world->list);
  return has_type_of(world, span, world->list.extents, world->list.count);
}

static bool is_writable(const struct simulated_rank *self, const char *address, size_t bytes) {
  size_t offset = offset_of(address);
  if (buffer_of(address) == SIM_SCRATCH)
    return offset < SCRATCH_BYTES && offset % FRAME_MAX_BYTES + bytes <= FRAME_MAX_BYTES;
  return buffer_of(address) == SIM_OUTPUT && offset >= self->output_start &&
         offset + bytes <= self->output_end;
}

static bool is_not_being_read(struct world *world, const char *address, size_t bytes) {
  for (struct queued_frame **link = &world->runner->zero_copy_sends, *sent; (sent = *link);) {
    if (sent->consumed_at && sent->consumed_at <= world->self->clock[sent->reader]) {
      *link = sent->next_zero_copy;
      free(sent);
    } else if (address < sent->zero_copy_source + sent->bytes &&
               sent->zero_copy_source < address + bytes) {
      return FAULT(world, "changes bytes that rank %d may still be reading", sent->reader);
    } else {
      link = &sent->next_zero_copy;
    }
  }
  return true;
}

bool memory_store(struct world *world, struct span span, const struct extent *extents, int count) {
  size_t bytes = bytes_of(world, span);
  if (!bytes)
    return true;
  if (!is_writable(world->self, address_of(world, span), bytes))
    return FAULT(world, "writes outside its output and scratch areas");
  if (buffer_of(address_of(world, span)) != SIM_SCRATCH &&
      !is_not_being_read(world, address_of(world, span), bytes))
    return false;
  symbolic_buffer_write(buffer_at(world->self, address_of(world, span)),
                        offset_of(address_of(world, span)), extents, count);
  return true;
}
