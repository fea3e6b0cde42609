/* A shared-memory segment with its rings, its bounce ring and its readers, under seeded random
 * operations. The test plays the writer and the readers, which use a second mapping as a peer does.
 * The model is each reader's queue of the frames that it has yet to consume. */
#include "support/harness.h"
#include "support/random.h"
#include "transport/shm/segment.h"
#include "transport/shm/shm.h"

enum { MAX_READERS = 12, STEPS = 12000, STEPS_PER_PHASE = 400 };

struct model_frame {
  int number; /* among all frames of the writer */
  size_t bytes;
  size_t offset; /* in the segment; 0 for a payload in the cell */
};

static struct {
  struct shm_segment *segment;
  struct mapping peer_mapping;
  size_t window;
  uint64_t random;
  int reader_count;
  struct model_reader {
    struct shm_reader reader;
    struct ring *ring; /* in `peer_mapping` */
    uint32_t sent, consumed;
    struct model_frame frames[RING_CELLS];
  } readers[MAX_READERS];

  int frames;
  size_t cost_before[STEPS + 1]; /* what all earlier frames take of the window together */
  int full_rings, full_bounce_rings;
} model;

static size_t draw(size_t limit) {
  return draw_below(&model.random, limit);
}

static void start(uint64_t seed, int readers) {
  memset(&model, 0, sizeof model);
  model.random = seed;
  model.reader_count = readers;
  model.window = link_window(&shm_transport.link, readers + 1);
  CHECK((model.segment = shm_segment_create(readers, model.window)));
  CHECK(mapping_open(&model.peer_mapping, model.segment->descriptor, false));
}

static void add_reader(int index) {
  struct model_reader *own = &model.readers[index];
  size_t ring = shm_segment_next_ring(model.segment);
  CHECK((own->ring = (void *)mapping_at(&model.peer_mapping, ring, sizeof *own->ring)));
  shm_segment_touch_next_ring(model.segment);
  shm_segment_add_reader(model.segment, &own->reader, index);
  /* Start close to where the frames' numbers wrap. */
  own->sent = own->consumed = own->reader.sent = own->reader.consumed = UINT32_MAX - 100;
  ring_consume(own->ring, own->consumed);
}

static void finish(void) {
  mapping_close(&model.peer_mapping);
  shm_segment_destroy(model.segment);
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
  const struct model_reader *blamed = &model.readers[slowest->rank];
  CHECK(blamed->consumed != blamed->sent);
  for (const struct model_reader *own = model.readers; own < model.readers + model.reader_count;
       own++)
    for (uint32_t n = own->consumed; n != own->sent; n++)
      CHECK(!own->frames[n % RING_CELLS].offset ||
            own->frames[n % RING_CELLS].number >= oldest_frame(blamed));
  model.full_bounce_rings++;
}

static void check_is_free(size_t offset, size_t bytes) {
  CHECK(offset >= model.segment->bounce_offset && offset % SHARING_DISTANCE == 0);
  CHECK(mapping_at(&model.peer_mapping, offset, bytes));
  for (const struct model_reader *own = model.readers; own < model.readers + model.reader_count;
       own++) {
    for (uint32_t n = own->consumed; n != own->sent; n++) {
      const struct model_frame *frame = &own->frames[n % RING_CELLS];
      CHECK(!frame->offset || frame->offset + frame->bytes <= offset ||
            offset + bytes <= frame->offset);
    }
  }
}

/* A payload in the bounce ring has these bytes only at its start. */
static void make_payload(int number, char payload[CELL_INLINE_BYTES]) {
  for (size_t i = 0; i < CELL_INLINE_BYTES; i++)
    payload[i] = (char)mix((uint64_t)number, i);
}

static void write_frame(int first, int count) {
  for (struct model_reader *own = model.readers + first; own < model.readers + first + count;
       own++) {
    bool is_full = own->sent - own->consumed == RING_CELLS;
    CHECK_EQUAL(shm_reader_has_free_cell(&own->reader), !is_full);
    model.full_rings += is_full;
    if (is_full)
      return;
  }
  const size_t lengths[] = {draw(CELL_INLINE_BYTES + 2), draw(4 * KIB), draw(FRAME_MAX_BYTES),
                            FRAME_MAX_BYTES};
  /* Every other phase has only short frames, which fill the rings before the bounce ring. */
  size_t kinds = model.frames / STEPS_PER_PHASE % 2 ? 2 : LENGTH(lengths);
  struct model_frame frame = {model.frames, .bytes = lengths[draw(kinds)]};
  char payload[CELL_INLINE_BYTES];
  make_payload(frame.number, payload);

  uint64_t position = model.segment->head;
  if (frame.bytes > CELL_INLINE_BYTES) {
    size_t reserved = frame.bytes + draw(CACHE_LINE);
    const struct shm_reader *slowest = shm_segment_reserve(model.segment, reserved, &position);
    if (slowest) {
      check_refusal(slowest, frame.bytes);
      return;
    }
    frame.offset = shm_segment_offset(model.segment, position);
    check_is_free(frame.offset, reserved);
    memcpy(model.segment->mapping.base + frame.offset, payload, sizeof payload);
  }
  for (struct model_reader *own = model.readers + first; own < model.readers + first + count;
       own++) {
    struct cell *cell = ring_cell(own->reader.ring, own->reader.sent);
    cell->bytes = (uint32_t)frame.bytes;
    if (frame.offset)
      cell->location.offset = frame.offset;
    else
      cell_fill(cell, payload, frame.bytes);
    shm_reader_publish(&own->reader, position);
    own->frames[own->sent++ % RING_CELLS] = frame;
  }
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
  const char *found =
      frame->offset ? model.peer_mapping.base + cell->location.offset : cell->payload;
  char expected[CELL_INLINE_BYTES];
  make_payload(frame->number, expected);
  CHECK(memcmp(found, expected, size_min(frame->bytes, sizeof expected)) == 0);
  ring_consume(own->ring, ++own->consumed);
}

/* ---- Cases ---- */

static void random_operations_match_the_model(void) {
  static const int reader_counts[] = {1, 2, 3, MAX_READERS};
  for (size_t seed = 0; seed < LENGTH(reader_counts); seed++) {
    int readers = reader_counts[seed];
    describe("%d readers", readers);
    start(seed, readers);
    for (int i = 0; i < readers; i++)
      add_reader(i);
    for (int step = 0; step < STEPS; step++) {
      int first = (int)draw((size_t)readers);
      if (draw(2))
        write_frame(first, 1 + (int)draw((size_t)(readers - first)));
      /* In half of the phases, one reader stalls. */
      int stalled = (int)(mix(seed, step / STEPS_PER_PHASE) % (2 * (size_t)readers));
      for (int i = 0; i < readers; i++)
        if (i != stalled && draw(4))
          read_frame(&model.readers[i]);
    }
    CHECK(model.full_rings > 0 && model.full_bounce_rings > 0);
    CHECK(model.segment->start_position > 2 * model.segment->bounce_bytes);
    finish();
  }
}

static void rings_and_slots_do_not_overlap(void) {
  for (int readers = 1; readers <= MAX_READERS; readers++) {
    describe("%d readers", readers);
    start(0, readers);
    const struct shm_segment *segment = model.segment;
    /* Both are handed out from the end. */
    size_t rings_end = segment->slots_offset;
    size_t slots_end = segment->bounce_offset;
    for (int i = 0; i < readers; i++) {
      CHECK(shm_segment_next_ring(segment) + sizeof(struct ring) <= rings_end);
      rings_end = shm_segment_next_ring(segment);
      for (int slot = segment->slots_per_reader; slot-- > 0;) {
        CHECK(shm_segment_next_slot(segment, slot) + segment->slot_bytes <= slots_end);
        slots_end = shm_segment_next_slot(segment, slot);
      }
      CHECK(segment->descriptor >= 0);
      add_reader(i);
    }
    CHECK(slots_end >= segment->slots_offset);
    CHECK(segment->descriptor < 0);
    finish();
  }
}

static void flags_reach_the_other_side(void) {
  start(0, 1);
  add_reader(0);
  struct ring *writers = model.readers->reader.ring;
  struct ring *readers = model.readers->ring;
  CHECK(!ring_take_wake_request(&writers->reader_sleeps));
  ring_request_wake(&readers->reader_sleeps);
  CHECK(!ring_take_wake_request(&readers->writer_sleeps));
  CHECK(ring_take_wake_request(&writers->reader_sleeps));
  CHECK(!ring_take_wake_request(&writers->reader_sleeps));

  CHECK(!ring_was_reclaimed(readers));
  ring_reclaim(writers);
  CHECK(ring_was_reclaimed(readers));
  finish();
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(random_operations_match_the_model, .ranks = 1),
      CASE(rings_and_slots_do_not_overlap, .ranks = 1),
      CASE(flags_reach_the_other_side, .ranks = 1),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
