#include "stream/fusion.h"

#include "core/task.h"
#include "fault/fault.h"
#include "stream/stream.h"

#include <stdlib.h>
#include <string.h>

/* Above these, the two extra copies cost more than the hops that they save. */
#define PART_MAX_BYTES (4 * KIB)
#define WHOLE_MAX_BYTES (128 * KIB)
#define FIRST_RIDERS 32

struct riders {
  size_t count, capacity, bytes;
  struct rider {
    const void *input;
    void *output;
    size_t bytes;
  } at[];
};

struct fusion {
  struct request request;
  size_t part_count, unstarted, references;
  char *buffer;
  struct operation *parts[];
};

static size_t bytes_of(const struct operation *operation) {
  return operation->request.call.signature.count * operation->request.call.element_size;
}

static size_t bytes_with_riders(const struct operation *operation) {
  return bytes_of(operation) + (operation->riders ? operation->riders->bytes : 0);
}

static size_t rider_count(const struct operation *operation) {
  return operation->riders ? operation->riders->count : 0;
}

size_t fusion_call_count(const struct operation *operation) {
  return 1 + rider_count(operation);
}

struct extent fusion_buffer(const struct operation *operation, size_t call, bool is_output) {
  if (call == 0)
    return operation_buffer(operation, is_output);
  const struct rider *rider = &operation->riders->at[call - 1];
  return (struct extent){is_output ? rider->output : rider->input, rider->bytes};
}

static bool can_join(const struct operation *operation, const struct operation *first) {
  const struct signature *signature = &operation->request.call.signature;
  const struct signature *model = &first->request.call.signature;
  return signature->collective == COLLECTIVE_ALL_REDUCE && signature->type == model->type &&
         signature->op == model->op && signature->op != SIGNATURE_PREMUL_SUM &&
         bytes_of(operation) <= PART_MAX_BYTES;
}

/* ---- Riders ---- */

/* Follows the rule of fusion_submit, so that no operation's riders straddle two wholes. */
void fusion_note(struct list *operations, struct operation *last) {
  if (last->request.kind != REQUEST_COLLECTIVE || !can_join(last, last))
    return;
  last->fused_bytes = bytes_of(last);
  for (struct list *link = last->link.previous; link != operations; link = link->previous) {
    const struct operation *earlier = CONTAINER_OF(link, struct operation, link);
    if (earlier->comm != last->comm || earlier->request.kind != REQUEST_COLLECTIVE)
      continue;
    if (can_join(earlier, last) && earlier->fused_bytes + bytes_of(last) <= WHOLE_MAX_BYTES)
      last->fused_bytes += earlier->fused_bytes;
    return;
  }
}

static bool make_room_for_rider(struct operation *operation) {
  struct riders *riders = operation->riders;
  if (riders && riders->count < riders->capacity)
    return true;
  size_t capacity = riders ? 4 * riders->capacity : FIRST_RIDERS;
  struct riders *grown = realloc(riders, sizeof *grown + capacity * sizeof *grown->at);
  if (!grown)
    return false;
  if (!operation->riders)
    grown->count = grown->bytes = 0;
  grown->capacity = capacity;
  operation->riders = grown;
  return true;
}

bool fusion_add_rider(struct operation *last, const void *input, void *output, size_t count,
                      ecclDataType_t type, ecclRedOp_t op) {
  const struct call *call = &last->request.call;
  if (last->request.kind != REQUEST_COLLECTIVE || !can_join(last, last) ||
      type != call->signature.type || op != call->signature.op || count > PART_MAX_BYTES ||
      (last->stream && last->stream->device))
    return false;
  size_t bytes = count * call->element_size;
  if (!input || !output || (input != output && bytes_overlap(input, bytes, output, bytes)) ||
      bytes > PART_MAX_BYTES || last->fused_bytes + bytes > WHOLE_MAX_BYTES ||
      !make_room_for_rider(last))
    return false;
  last->riders->at[last->riders->count++] = (struct rider){input, output, bytes};
  last->riders->bytes += bytes;
  last->fused_bytes += bytes;
  return true;
}

/* ---- Wholes ---- */

static struct operation *next_collective(struct list *operations, struct operation *operation) {
  const struct ecclComm *comm = operation->comm;
  do
    operation = LIST_NEXT(operations, operation, link);
  while (operation && (operation->comm != comm || operation->request.kind != REQUEST_COLLECTIVE));
  return operation;
}

void fusion_drop(struct fusion *fusion) {
  if (--fusion->references == 0)
    free(fusion);
}

static void copy_inputs(const struct operation *part) {
  char *place = part->fused_place;
  if (part->request.call.input != place)
    memcpy(place, part->request.call.input, bytes_of(part));
  place += bytes_of(part);
  for (size_t i = 0; i < rider_count(part); place += part->riders->at[i++].bytes)
    memcpy(place, part->riders->at[i].input, part->riders->at[i].bytes);
}

static void copy_results(const struct operation *part) {
  const char *place = part->fused_place;
  if (part->request.call.output != place)
    memcpy(part->request.call.output, place, bytes_of(part));
  place += bytes_of(part);
  for (size_t i = 0; i < rider_count(part); place += part->riders->at[i++].bytes)
    memcpy(part->riders->at[i].output, place, part->riders->at[i].bytes);
}

static void scatter_results(struct request *request, const struct error *error) {
  struct fusion *fusion = CONTAINER_OF(request, struct fusion, request);
  for (size_t i = 0; !error && i < fusion->part_count; i++)
    copy_results(fusion->parts[i]);
  /* Reporting one part may start another, and then frees it. */
  for (size_t i = 0; i < fusion->part_count; i++)
    fusion->parts[i]->request.done(&fusion->parts[i]->request, error);
  fusion_drop(fusion);
}

static void describe_whole(struct fusion *fusion, const struct operation *first, size_t bytes) {
  struct call *call = &fusion->request.call;
  *call = first->request.call;
  uint64_t digest = HASH_START;
  for (size_t i = 0; i < fusion->part_count; i++) {
    const struct operation *part = fusion->parts[i];
    digest = hash_word(digest, bytes_of(part));
    for (size_t rider = 0; rider < rider_count(part); rider++)
      digest = hash_word(digest, part->riders->at[rider].bytes);
  }
  size_t count = bytes / call->element_size;
  call->signature.count = count;
  call->signature.digest = signature_digest(digest);
  call->input = call->output = fusion->buffer;
  call->in_place = true;
  call->input_blocks = call->output_blocks = (struct blocks){.longest = count, .total = count};
  fusion->request.kind = REQUEST_COLLECTIVE;
}

bool fusion_submit(struct list *operations, struct operation *first,
                   void (*done)(struct request *, const struct error *)) {
  if (!can_join(first, first))
    return false;
  size_t count = 1;
  size_t bytes = bytes_with_riders(first);
  for (struct operation *part = next_collective(operations, first);
       part && can_join(part, first) && bytes + bytes_with_riders(part) <= WHOLE_MAX_BYTES;
       part = next_collective(operations, part)) {
    count++;
    bytes += bytes_with_riders(part);
  }
  if (count < 2 && !first->riders)
    return false;
  struct fusion *fusion = malloc(sizeof *fusion + count * sizeof(struct operation *) + bytes);
  if (!fusion) {
    fault_no_memory(first->comm->context);
    return false;
  }
  fusion->part_count = fusion->unstarted = count;
  fusion->references = 1;
  char *place = fusion->buffer = (char *)(fusion->parts + count);
  struct operation *part = first;
  for (size_t i = 0; part && i < count; i++, part = next_collective(operations, part)) {
    fusion->parts[i] = part;
    part->fusion = fusion;
    part->request.done = done;
    part->fused_place = place;
    place += bytes_with_riders(part);
  }
  describe_whole(fusion, first, bytes);
  {
    fusion->request.done = scatter_results;
    comm_submit(first->comm, &fusion->request);
  }
  return true;
}

void *fusion_keep_in_place(struct operation *part) {
  part->fusion->references++;
  part->request.call.input = part->request.call.output = part->fused_place;
  return part->fused_place;
}

struct request *fusion_request(const struct operation *part) {
  return &part->fusion->request;
}

void fusion_start(struct operation *part) {
  copy_inputs(part);
  if (--part->fusion->unstarted == 0)
    task_start(&part->fusion->request);
}
