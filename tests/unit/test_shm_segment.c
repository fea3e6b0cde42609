/* A shared-memory segment with its rings, its window and its readers, and the pool that holds their
 * payloads, under seeded random operations. The test plays the writer and the readers, which use a
 * second mapping of the rings as a peer does. The model is each reader's queue of the frames that
 * it has yet to consume. */
#include "base/lock.h"
#include "support/harness.h"
#include "support/random.h"
#include "transport/shm/segment.h"
#include "transport/shm/shm.h"

#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MAX_READERS = 12, STEPS = 12000, STEPS_PER_PHASE = 400, MARK_BYTES = 352, PROCESS = 7 };

struct model_frame {
  int number; /* among all frames of the writer */
  size_t bytes;
  const char *in_pool; /* NULL for a payload in the cell */
  size_t reserved;
};

static struct {
  struct shm_segment *segment;
  struct mapping peer_mapping;
  size_t window;
  uint64_t random, ended_process;
  int reader_count;
  struct model_reader {
    struct channel channel;
    struct shm_reader *reader;
    struct ring_view ring; /* in `peer_mapping` */
    uint32_t sent, consumed;
    struct model_frame frames[RING_CELLS];
  } readers[MAX_READERS];

  int frames;
  size_t cost_before[STEPS + 1]; /* what all earlier frames take of the window together */
  int full_rings, full_windows;
} model;

static struct pool *pool;

static void open_pool(void) {
  library_lock();
  pool = pool_of(arenas);
}

static void close_pool(void) {
  pools_close();
  library_unlock();
}

static void update_readers(void) {
  shm_readers_free_done(pool);
  shm_readers_release_consumed(pool);
}

static size_t draw(size_t limit) {
  return draw_below(&model.random, limit);
}

static void add_reader(int index) {
  struct model_reader *own = &model.readers[index];
  size_t cell_bytes = model.segment->cell_bytes;
  void *ring =
      mapping_at(&model.peer_mapping, shm_segment_next_ring(model.segment), ring_bytes(cell_bytes));
  CHECK(ring && model.segment->descriptor >= 0);
  own->ring = (struct ring_view){ring, cell_bytes};
  own->channel.peer = index;
  own->channel.arena = arenas;
  CHECK((own->reader = shm_reader_create(model.segment, &own->channel)));
  shm_segment_touch_next_ring(model.segment);
  shm_segment_add_reader(model.segment, own->reader);
  /* Start close to where the frames' numbers wrap. */
  own->sent = own->consumed = own->reader->sent = own->reader->consumed = UINT32_MAX - 100;
  ring_consume(ring, own->consumed);
}

static void start(uint64_t seed, int readers, size_t cell_bytes) {
  open_pool();
  memset(&model, 0, sizeof model);
  model.random = seed;
  model.reader_count = readers;
  model.window = link_window(&shm_transport.link, readers + 1);
  CHECK((model.segment = shm_segment_create(readers, cell_bytes, model.window)));
  CHECK(mapping_open(&model.peer_mapping, model.segment->descriptor, false));
  model.segment->head = UINT32_MAX - MIB; /* the positions wrap too */
  for (int i = 0; i < readers; i++)
    add_reader(i);
  CHECK(model.segment->descriptor < 0);
}

static void close_writer(struct slots *slots) {
  shm_segment_close(model.segment);
  for (int i = 0; i < model.reader_count; i++)
    shm_reader_close(model.readers[i].reader, PROCESS, slots);
}

/* The pool keeps only the block that it is filling. */
static void finish(void) {
  CHECK(pool_bytes_in_use(pool) <= POOL_BLOCK_BYTES);
  mapping_close(&model.peer_mapping);
  close_pool();
}

/* ---- Writing ---- */

static int oldest_frame(const struct model_reader *own) {
  return own->consumed == own->sent ? model.frames : own->frames[own->consumed % RING_CELLS].number;
}

static void check_refusal(const struct shm_reader *slowest, size_t bytes) {
  int oldest = model.frames;
  for (int i = 0; i < model.reader_count; i++)
    if (oldest_frame(&model.readers[i]) < oldest)
      oldest = oldest_frame(&model.readers[i]);
  /* Plans rely on a frame going through if it fits the window. */
  CHECK(model.cost_before[model.frames] - model.cost_before[oldest] + bytes + FRAME_OVERHEAD >
        model.window);
  /* The reader that is blamed holds the oldest frame, or no payload lies between the two. */
  const struct model_reader *blamed = &model.readers[slowest->channel->peer];
  CHECK(blamed->consumed != blamed->sent);
  for (const struct model_reader *own = model.readers; own < model.readers + model.reader_count;
       own++)
    for (uint32_t n = own->consumed; n != own->sent; n++)
      CHECK(!own->frames[n % RING_CELLS].in_pool ||
            own->frames[n % RING_CELLS].number >= oldest_frame(blamed));
  model.full_windows++;
}

static void check_is_free(const char *start, size_t bytes) {
  CHECK((uintptr_t)start % SHARING_DISTANCE == 0);
  for (const struct model_reader *own = model.readers; own < model.readers + model.reader_count;
       own++) {
    for (uint32_t n = own->consumed; n != own->sent; n++) {
      const struct model_frame *frame = &own->frames[n % RING_CELLS];
      CHECK(!bytes_overlap(start, bytes, frame->in_pool, frame->reserved));
    }
  }
}

/* A payload in the pool has these bytes only at its start. */
static void make_payload(int number, char payload[MARK_BYTES]) {
  for (size_t i = 0; i < MARK_BYTES; i++)
    payload[i] = (char)mix((uint64_t)number, i);
}

static void write_frame(int first, int count) {
  for (struct model_reader *own = model.readers + first; own < model.readers + first + count;
       own++) {
    bool is_full = own->sent - own->consumed == RING_CELLS;
    CHECK_EQUAL(shm_reader_has_free_cell(own->reader), !is_full);
    model.full_rings += is_full;
    if (is_full)
      return;
  }
  const size_t lengths[] = {draw(MARK_BYTES + 2), draw(4 * KIB), draw(FRAME_MAX_BYTES),
                            FRAME_MAX_BYTES};
  /* Every other phase has only short frames, which fill the rings before the window. */
  size_t kinds = model.frames / STEPS_PER_PHASE % 2 ? 2 : LENGTH(lengths);
  struct model_frame frame = {model.frames, .bytes = lengths[draw(kinds)]};
  char payload[MARK_BYTES];
  make_payload(frame.number, payload);

  uint32_t position = model.segment->head;
  struct pool_extent extent = {0};
  if (frame.bytes > ring_inline_bytes(model.readers->ring)) {
    frame.reserved = round_up(frame.bytes + draw(CACHE_LINE), SHARING_DISTANCE);
    const struct shm_reader *slowest =
        shm_segment_reserve(model.segment, frame.reserved, &position);
    if (slowest) {
      check_refusal(slowest, frame.bytes);
      return;
    }
    if (pool_would_grow(pool, frame.reserved))
      update_readers();
    CHECK(pool_allocate(pool, frame.reserved, &extent));
    check_is_free(extent.block->memory + extent.offset, frame.reserved);
    frame.in_pool = memcpy(extent.block->memory + extent.offset, payload,
                           size_min(frame.bytes, sizeof payload));
  }
  for (struct model_reader *own = model.readers + first; own < model.readers + first + count;
       own++) {
    struct cell *cell = ring_cell(own->reader->ring, own->reader->sent);
    cell->bytes = (uint32_t)frame.bytes;
    if (frame.in_pool)
      cell->location.kind = LOCATION_POOL;
    else
      cell_fill(cell, payload, frame.bytes);
    CHECK(!frame.in_pool || pool_retain(pool, &extent));
    shm_reader_publish(own->reader, position, extent.block);
    own->frames[own->sent++ % RING_CELLS] = frame;
  }
  if (frame.in_pool)
    pool_release(pool, extent.block);
  model.cost_before[model.frames + 1] =
      model.cost_before[model.frames] + frame.bytes + FRAME_OVERHEAD;
  model.frames++;
}

/* ---- Reading ---- */

static void read_frame(struct model_reader *own) {
  CHECK_EQUAL(ring_is_published(own->ring, own->consumed), own->consumed != own->sent);
  if (own->consumed == own->sent)
    return;
  const struct model_frame *frame = &own->frames[own->consumed % RING_CELLS];
  const struct cell *cell = ring_cell(own->ring, own->consumed);
  CHECK_EQUAL(cell->bytes, frame->bytes);
  const char *found = frame->in_pool ? frame->in_pool : cell->payload;
  char expected[MARK_BYTES];
  make_payload(frame->number, expected);
  CHECK(memcmp(found, expected, size_min(frame->bytes, sizeof expected)) == 0);
  ring_consume(own->ring.shared, ++own->consumed);
}

/* ---- Cases ---- */

static void random_operations_match_the_model(void) {
  static const int reader_counts[] = {1, 2, 3, MAX_READERS};
  for (size_t seed = 0; seed < LENGTH(reader_counts); seed++) {
    int readers = reader_counts[seed];
    describe("%d readers", readers);
    start(seed, readers, seed % 2 ? SHORT_CELL_BYTES : LONG_CELL_BYTES);
    for (int step = 0; step < STEPS; step++) {
      int first = (int)draw((size_t)readers);
      if (draw(2))
        write_frame(first, 1 + (int)draw((size_t)(readers - first)));
      /* In half of the phases, one reader stalls. */
      int stalled = (int)(mix(seed, step / STEPS_PER_PHASE) % (2 * (size_t)readers));
      for (int i = 0; i < readers; i++)
        if (i != stalled && draw(4))
          read_frame(&model.readers[i]);
      if (step % 50 == 0)
        pool_trim(pool);
      /* A frame that does not fit the rest of a block wastes that rest. */
      CHECK(pool_bytes_in_use(pool) <= 2 * model.window + 4 * POOL_BLOCK_BYTES);
    }
    CHECK(model.full_rings > 0 && model.full_windows > 0);
    close_writer(NULL);
    for (int i = 0; i < readers * RING_CELLS; i++)
      read_frame(&model.readers[i % readers]);
    update_readers();
    finish();
  }
}

static void fill_window(void) {
  while (!model.full_windows)
    write_frame(0, 1);
  CHECK(pool_bytes_in_use(pool) > 2 * POOL_BLOCK_BYTES);
}

static bool has_ended(uint64_t process) {
  return process == model.ended_process;
}

static void unread_frames_keep_their_blocks_until_the_reader_is_gone(void) {
  for (int has_died = 0; has_died < 2; has_died++) {
    start(0, 1, LONG_CELL_BYTES);
    fill_window();
    size_t in_use = pool_bytes_in_use(pool);
    close_writer(NULL);
    update_readers();
    shm_readers_forget_ended(has_ended);
    CHECK_EQUAL(pool_bytes_in_use(pool), in_use);
    if (has_died)
      model.ended_process = PROCESS;
    else
      ring_close(model.readers->ring.shared);
    shm_readers_forget_ended(has_ended);
    update_readers();
    finish();
  }
}

static void unread_slots_go_back_to_the_writer(void) {
  struct slots slots = {0};
  start(0, 1, LONG_CELL_BYTES);
  struct model_reader *own = model.readers;
  for (uint64_t offset = 1; offset <= 2; offset++) {
    struct cell *cell = ring_cell(own->reader->ring, own->reader->sent);
    cell->bytes = KIB;
    cell->location = (struct location){LOCATION_READERS_SLOT, .offset = offset};
    shm_reader_publish(own->reader, model.segment->head, NULL);
  }
  close_writer(&slots);
  ring_consume(own->ring.shared, own->consumed + 1);
  ring_close(own->ring.shared);
  update_readers();
  CHECK(slots.count == 1 && slots.owned->kind == LOCATION_READERS_SLOT && slots.owned->offset == 2);
  finish();
}

static void a_copy_cannot_be_used_once_its_block_is_free(void) {
  struct pool_extent first;
  struct pool_extent second;
  open_pool();
  CHECK(pool_allocate(pool, FRAME_MAX_BYTES, &first));
  pool_release(pool, first.block);
  CHECK(pool_retain(pool, &first));
  pool_release(pool, first.block);
  CHECK(pool_allocate(pool, FRAME_MAX_BYTES, &second) && !pool_retain(pool, &first));
  close_pool();
}

/* A kernel without NUMA, or a container, refuses the question. */
static bool has_memory_policies(void) {
  int policy = -1;
  return syscall(SYS_get_mempolicy, &policy, NULL, 0UL, NULL, 0UL) == 0 && policy == MPOL_DEFAULT;
}

static void pages_stay_on_the_writers_numa_node(void) {
  start(0, 1, LONG_CELL_BYTES);
  struct pool_extent extent;
  CHECK(pool_allocate(pool, KIB, &extent));
  const void *addresses[] = {model.peer_mapping.base, extent.block->memory};
  for (size_t i = 0; i < LENGTH(addresses); i++) {
    int policy = -1;
    CHECK_EQUAL(syscall(SYS_get_mempolicy, &policy, NULL, 0UL, addresses[i], MPOL_F_ADDR), 0);
    /* Before Linux 5.14, the local policy reads as a preferred one. */
    CHECK(policy == MPOL_LOCAL || policy == MPOL_PREFERRED);
  }
  pool_release(pool, extent.block);
  close_writer(NULL);
  finish();
}

static void flags_reach_the_other_side(void) {
  start(0, 1, LONG_CELL_BYTES);
  struct ring *writers = model.readers->reader->ring.shared;
  struct ring *readers = model.readers->ring.shared;
  uint32_t reader_wakes = 0;
  uint32_t writer_wakes = 0;
  CHECK(!ring_take_wake_request(&writers->reader_wake_requests, &reader_wakes));
  ring_request_wake(&readers->reader_wake_requests);
  CHECK(!ring_take_wake_request(&readers->writer_wake_requests, &writer_wakes));
  CHECK(ring_take_wake_request(&writers->reader_wake_requests, &reader_wakes));
  CHECK(!ring_take_wake_request(&writers->reader_wake_requests, &reader_wakes));

  CHECK(!ring_was_reclaimed(readers, 3));
  ring_reclaim(writers, ring_cell_bit(3));
  CHECK(ring_was_reclaimed(readers, 3) && !ring_was_reclaimed(readers, 4));
  ring_forget_reclaim(writers, 3 + RING_CELLS);
  CHECK(!ring_was_reclaimed(readers, 3 + RING_CELLS));
  close_writer(NULL);
  finish();
}

enum side { WRITER = 1, READER = 2 };
enum { RING_LINES = (sizeof(struct ring) + RING_CELLS * LONG_CELL_BYTES) / SHARING_DISTANCE };

/* Adds `side` to the writers of each pair of cache lines that has changed since the last call. */
static void note_writes(enum side side, int writers[RING_LINES]) {
  static char before[RING_LINES][SHARING_DISTANCE];
  const char *ring = (const char *)model.readers->ring.shared;
  for (size_t line = 0; line < RING_LINES; line++)
    if (memcmp(before[line], ring + line * SHARING_DISTANCE, SHARING_DISTANCE) != 0)
      writers[line] |= (int)side;
  memcpy(before, ring, sizeof before);
}

static void no_cache_line_of_a_ring_has_two_writers(void) {
  start(0, 1, LONG_CELL_BYTES);
  struct ring *ring = model.readers->ring.shared;
  int writers[RING_LINES] = {0};
  uint32_t served[2] = {0};
  note_writes(READER, writers);
  for (int step = 0; step < 4 * RING_CELLS; step++) {
    write_frame(0, 1);
    ring_take_wake_request(&ring->reader_wake_requests, &served[0]);
    ring_request_wake(&ring->writer_wake_requests);
    ring_reclaim(ring, UINT64_MAX);
    note_writes(WRITER, writers);
    read_frame(model.readers);
    ring_take_wake_request(&ring->writer_wake_requests, &served[1]);
    ring_request_wake(&ring->reader_wake_requests);
    CHECK(ring_was_reclaimed(ring, 0));
    ring_close(ring);
    note_writes(READER, writers);
  }
  int lines[(WRITER | READER) + 1] = {0};
  for (size_t line = 0; line < RING_LINES; line++)
    lines[writers[line]]++;
  CHECK(lines[WRITER] > RING_CELLS && lines[READER] == 2 && lines[WRITER | READER] == 0);
  close_writer(NULL);
  finish();
}

int main(int argc, char **argv) {
  const struct test_case cases[] = {
      CASE(random_operations_match_the_model, .ranks = 1),
      CASE(unread_frames_keep_their_blocks_until_the_reader_is_gone, .ranks = 1),
      CASE(unread_slots_go_back_to_the_writer, .ranks = 1),
      CASE(a_copy_cannot_be_used_once_its_block_is_free, .ranks = 1),
      CASE(pages_stay_on_the_writers_numa_node, .ranks = 1, .skip = !has_memory_policies()),
      CASE(flags_reach_the_other_side, .ranks = 1),
      CASE(no_cache_line_of_a_ring_has_two_writers, .ranks = 1),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
