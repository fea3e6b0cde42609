/* The heap of ecclMemAlloc, under seeded random operations. The model is a list of the allocated
 * blocks. Reads and writes through a segment's descriptor stand for a peer that has mapped it. */
#include "support/harness.h"
#include "support/random.h"

#include "base/lock.h"
#include "memory/heap.h"
#include "memory/mapping.h"

#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_BLOCKS = 96, MAX_RETIRED = 256, STAMPS = 4, STEPS = 6000 };

/* As in memory/heap.c. */
#define LARGE_BLOCK_BYTES (16 * KIB)
#define FIRST_SEGMENT_BYTES (32 * MIB)
#define MAX_CACHED_BYTES (64 * MIB)

struct model_block {
  char *start;
  size_t bytes;
  uint64_t seed; /* of its contents */
  bool is_unshared;
};

static struct {
  struct model_block blocks[MAX_BLOCKS];
  struct model_block retired[MAX_RETIRED]; /* unshared and then freed: never to be reused */
  size_t count, retired_count;
  uint64_t random;
} model;

static struct error error;

static size_t draw(size_t limit) {
  return draw_below(&model.random, limit);
}

/* ---- Contents. Filling whole blocks would be slow, so each has a few bytes from end to end. ----
 */

static size_t stamp_offset(const struct model_block *block, size_t stamp) {
  return (block->bytes - 1) * stamp / (STAMPS - 1);
}

static char stamp_value(const struct model_block *block, size_t offset) {
  return (char)(mix(block->seed, offset) | 1);
}

static void write_stamps(struct model_block *block) {
  block->seed = draw(SIZE_MAX);
  for (size_t i = 0; i < STAMPS; i++)
    block->start[stamp_offset(block, i)] = stamp_value(block, stamp_offset(block, i));
}

static void check_stamps(const struct model_block *block) {
  for (size_t i = 0; i < STAMPS; i++)
    CHECK_EQUAL(block->start[stamp_offset(block, i)], stamp_value(block, stamp_offset(block, i)));
}

/* ---- Operations ---- */

static size_t draw_size(void) {
  switch (draw(8)) {
  case 0:
    return LARGE_BLOCK_BYTES - 1 + draw(3);
  case 1:
    return 1 + draw(draw(16) ? MIB : FIRST_SEGMENT_BYTES + MIB);
  default:
    return 1 + draw((size_t)1 << draw(18));
  }
}

/* A large block also owns the rest of its last page. */
static size_t owned_bytes(const struct model_block *block) {
  return round_up(block->bytes, block->bytes < LARGE_BLOCK_BYTES ? CACHE_LINE : page_bytes());
}

static void check_disjoint(const struct model_block *block, const struct model_block *others,
                           size_t count) {
  for (size_t i = 0; i < count; i++)
    CHECK(
        !bytes_overlap(block->start, owned_bytes(block), others[i].start, owned_bytes(&others[i])));
}

static struct model_block *allocate_block(size_t bytes) {
  void *address = NULL;
  SUCCEEDS(heap_allocate(bytes, &address, &error));
  struct model_block block = {.start = address, .bytes = bytes};
  CHECK_EQUAL((uintptr_t)address % (bytes < LARGE_BLOCK_BYTES ? CACHE_LINE : page_bytes()), 0);
  check_disjoint(&block, model.blocks, model.count);
  check_disjoint(&block, model.retired, model.retired_count);
  write_stamps(&block);
  model.blocks[model.count] = block;
  return &model.blocks[model.count++];
}

static void free_block(struct model_block *block) {
  struct heap_location location;
  check_stamps(block);
  if (block->bytes > 1)
    RETURNS(ecclInvalidArgument, heap_free(block->start + 1 + draw(block->bytes - 1), &error));
  SUCCEEDS(heap_free(block->start, &error));
  RETURNS(ecclInvalidArgument, heap_free(block->start, &error));
  CHECK(!heap_find(block->start, 1, &location));
  if (block->is_unshared) {
    CHECK(model.retired_count < MAX_RETIRED);
    model.retired[model.retired_count++] = *block;
  }
  *block = model.blocks[--model.count];
}

static void free_all_blocks(void) {
  while (model.count > 0)
    free_block(&model.blocks[draw(model.count)]);
}

static void read_as_peer(const struct model_block *block) {
  size_t offset = stamp_offset(block, draw(STAMPS));
  const char *address = block->start + offset;
  struct heap_location location;
  CHECK(!heap_find(address, owned_bytes(block) - offset + 1, &location));
  CHECK_EQUAL(heap_find(address, block->bytes - offset, &location), !block->is_unshared);
  if (block->is_unshared)
    return;
  char seen = 0;
  CHECK_EQUAL(pread(location.descriptor, &seen, 1, (off_t)location.offset), 1);
  CHECK_EQUAL(seen, stamp_value(block, offset));
}

static void unshare_and_write_as_peer(struct model_block *block) {
  struct heap_location location;
  if (block->is_unshared || block->bytes < LARGE_BLOCK_BYTES || block->bytes > MIB)
    return;
  size_t offset = stamp_offset(block, draw(STAMPS));
  CHECK(heap_find(block->start + offset, 1, &location));
  heap_unshare_pages(block->start + offset, 1 + draw(block->bytes - offset));
  block->is_unshared = true;
  CHECK_EQUAL(pwrite(location.descriptor, "", 1, (off_t)location.offset), 1);
  check_stamps(block);
}

static void run_steps(int steps) {
  for (int step = 0; step < steps; step++) {
    describe("step %d, with %zu blocks", step, model.count);
    /* Allocating gets less likely as the model fills up, so that it stays about half full. */
    if (draw(MAX_BLOCKS) >= model.count)
      allocate_block(draw_size());
    else
      free_block(&model.blocks[draw(model.count)]);
    if (model.count > 0)
      read_as_peer(&model.blocks[draw(model.count)]);
    if (model.count > 0 && draw(32) == 0)
      unshare_and_write_as_peer(&model.blocks[draw(model.count)]);
  }
}

/* ---- Cases. Each runs in a new process, and so starts with an empty heap. ---- */

static void start(uint64_t seed) {
  model.random = seed;
  library_lock();
}

static void finish(void) {
  free_all_blocks();
  library_unlock();
}

static void random_operations_match_the_model(void) {
  start(1);
  run_steps(STEPS);
  finish();
}

static struct stat segment_status(const struct model_block *block) {
  struct heap_location location;
  struct stat status;
  CHECK(heap_find(block->start, 1, &location));
  CHECK_EQUAL(fstat(location.descriptor, &status), 0);
  return status;
}

static void freed_blocks_merge_into_a_whole_segment(void) {
  start(2);
  const struct model_block *first = allocate_block(LARGE_BLOCK_BYTES);
  const char *segment = first->start;
  size_t segment_bytes = (size_t)segment_status(first).st_size;
  for (int step = 0; step < STEPS / 4; step++) {
    if (draw(MAX_BLOCKS) >= model.count)
      allocate_block(LARGE_BLOCK_BYTES + draw(100 * KIB));
    else
      free_block(&model.blocks[draw(model.count)]);
  }
  free_all_blocks();
  CHECK(allocate_block(segment_bytes)->start == segment);
  finish();
}

static void freed_pages_go_back_to_the_system(void) {
  start(3);
  struct model_block *block = allocate_block(MAX_CACHED_BYTES + MIB);
  const struct model_block *neighbour = allocate_block(LARGE_BLOCK_BYTES);
  CHECK(neighbour->start == block->start + block->bytes);
  size_t segment_blocks = (size_t)segment_status(block).st_blocks;
  free_block(block);
  CHECK((size_t)segment_status(&model.blocks[0]).st_blocks < segment_blocks);
  finish();
}

static void a_forked_child_gets_a_private_copy(void) {
  start(4);
  run_steps(STEPS / 10);
  allocate_block(FIRST_SEGMENT_BYTES);
  library_unlock();
  pid_t child = fork_dependent();
  library_lock();
  if (child == 0) {
    for (size_t i = 0; i < model.count; i++) {
      check_stamps(&model.blocks[i]);
      write_stamps(&model.blocks[i]);
      model.blocks[i].is_unshared = true;
    }
    run_steps(STEPS / 10);
    finish();
    _exit(EXIT_SUCCESS);
  }
  int status = -1;
  CHECK_EQUAL(waitpid(child, &status, 0), child);
  CHECK_EQUAL(status, 0);
  run_steps(STEPS / 10);
  finish();
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(random_operations_match_the_model, .ranks = 1),
      CASE(freed_blocks_merge_into_a_whole_segment, .ranks = 1),
      CASE(freed_pages_go_back_to_the_system, .ranks = 1),
      CASE(a_forked_child_gets_a_private_copy, .ranks = 1),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
