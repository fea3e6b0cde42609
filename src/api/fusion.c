#include "api/fusion.h"

#include "engine/failure.h"

#include <stdlib.h>
#include <string.h>

/* Above these, the two extra copies cost more than the hops that they save. */
#define PART_MAX_BYTES (4 * KIB)
#define WHOLE_MAX_BYTES (128 * KIB)

struct fusion {
  struct request request;
  size_t part_count, unstarted, references;
  char *buffer;
  struct operation *parts[];
};

static size_t bytes_of(const struct operation *operation) {
  return operation->request.call.signature.count * operation->request.call.element_size;
}

static bool can_join(const struct operation *operation, const struct operation *first) {
  const struct signature *signature = &operation->request.call.signature;
  const struct signature *model = &first->request.call.signature;
  return signature->collective == COLLECTIVE_ALL_REDUCE && signature->type == model->type &&
         signature->op == model->op && signature->op != SIGNATURE_PREMUL_SUM &&
         bytes_of(operation) <= PART_MAX_BYTES;
}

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

static void scatter_results(struct request *request, const struct error *error) {
  struct fusion *fusion = CONTAINER_OF(request, struct fusion, request);
  for (size_t i = 0; i < fusion->part_count; i++) {
    struct operation *part = fusion->parts[i];
    if (!error && part->request.call.output != part->request.owner)
      memcpy(part->request.call.output, part->request.owner, bytes_of(part));
  }
  /* Reporting one part may start another, and then frees it. */
  for (size_t i = 0; i < fusion->part_count; i++)
    fusion->parts[i]->request.done(&fusion->parts[i]->request, error);
  fusion_drop(fusion);
}

static void describe_whole(struct fusion *fusion, size_t bytes) {
  struct call *call = &fusion->request.call;
  *call = fusion->parts[0]->request.call;
  uint64_t digest = HASH_START;
  for (size_t i = 0; i < fusion->part_count; i++) {
    const struct signature *signature = &fusion->parts[i]->request.call.signature;
    digest = hash_bytes(digest, &signature->count, sizeof signature->count);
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
  size_t count = 0;
  size_t bytes = 0;
  for (struct operation *part = first;
       part && can_join(part, first) && bytes + bytes_of(part) <= WHOLE_MAX_BYTES;
       part = next_collective(operations, part)) {
    count++;
    bytes += bytes_of(part);
  }
  if (count < 2)
    return false;
  struct fusion *fusion = malloc(sizeof *fusion + count * sizeof(struct operation *) + bytes);
  if (!fusion) {
    failure_no_memory(first->comm->context);
    return false;
  }
  fusion->part_count = fusion->unstarted = count;
  fusion->references = 1;
  char *place = fusion->buffer = (char *)(fusion->parts + count);
  struct operation *part = first;
  for (size_t i = 0; i < count; i++, part = next_collective(operations, part)) {
    fusion->parts[i] = part;
    part->fusion = fusion;
    part->request.done = done;
    part->request.owner = place;
    place += bytes_of(part);
  }
  describe_whole(fusion, bytes);
  operation_submit_request(first->comm, &fusion->request, scatter_results);
  return true;
}

void *fusion_keep_in_place(struct operation *part) {
  part->fusion->references++;
  part->request.call.input = part->request.call.output = part->request.owner;
  return part->request.owner;
}

void fusion_start(struct operation *part) {
  if (part->request.call.input != part->request.owner)
    memcpy(part->request.owner, part->request.call.input, bytes_of(part));
  if (--part->fusion->unstarted == 0)
    request_start(&part->fusion->request);
}
