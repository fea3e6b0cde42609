#include "plans/tape.h"

#include "base/numbers.h"
#include "support/check.h"
#include "support/random.h"

static void resize(struct strip *strip) {
  strip->capacity = strip->count + strip->count / 4 + 8;
  strip->runs = realloc(strip->runs, (size_t)strip->capacity * sizeof *strip->runs);
  CHECK(strip->runs);
}

static void push(struct strip *strip, struct run run) {
  if (!strip->runs || strip->count == strip->capacity)
    resize(strip);
  strip->runs[strip->count++] = run;
}

/* Gives memory back, as thousands of ranks may each have thousands of runs. */
static struct run pop(struct strip *strip) {
  struct run run = strip->runs[--strip->count];
  if (strip->capacity > 2 * strip->count + 16)
    resize(strip);
  return run;
}

static uint64_t elements_in(const struct run *run, size_t bytes) {
  return run->element_size ? bytes >> log2_down(run->element_size) : 0;
}

void strip_append(struct strip *strip, struct run run) {
  struct run *last = strip->count ? &strip->runs[strip->count - 1] : NULL;
  if (last && last->position + elements_in(last, last->bytes) == run.position &&
      last->terms == run.terms && last->order == run.order &&
      last->element_size == run.element_size && last->is_final == run.is_final)
    last->bytes += run.bytes;
  else if (run.bytes)
    push(strip, run);
}

/* Takes so many bytes off the front of a run. */
static struct run cut(struct run *run, size_t bytes) {
  if (run->element_size && bytes & (run->element_size - 1U))
    *run = (struct run){.bytes = run->bytes};
  struct run front = *run;
  front.bytes = bytes;
  run->bytes -= bytes;
  run->position += elements_in(run, bytes);
  return front;
}

uint64_t weight_of(int rank, bool is_scaled) {
  return mix(is_scaled, (uint64_t)rank);
}

uint64_t order_of(uint64_t left, uint64_t right) {
  return mix(left, right);
}

bool strip_fold(struct strip *result, const struct run *a, const struct run *b, size_t bytes) {
  struct run left = {0};
  struct run right = {0};
  while (bytes) {
    if (!left.bytes)
      left = *a++;
    if (!right.bytes)
      right = *b++;
    struct run sum = cut(&left, size_min(left.bytes, right.bytes));
    struct run term = cut(&right, sum.bytes);
    if (sum.position != term.position || sum.element_size != term.element_size)
      return false;
    sum.terms += term.terms;
    sum.order = order_of(sum.order, term.order);
    sum.is_final |= term.is_final;
    strip_append(result, sum);
    bytes -= sum.bytes;
  }
  return true;
}

/* ---- A reel: the runs before a head, and those after it in reverse ---- */

struct reel {
  struct strip before, after;
  size_t head;
};

/* Removes the run after the head, or its first `limit` bytes. */
static struct run take_next(struct reel *reel, size_t limit) {
  if (!reel->after.count)
    return (struct run){.bytes = limit};
  struct run *next = &reel->after.runs[reel->after.count - 1];
  if (next->bytes > limit)
    return cut(next, limit);
  return pop(&reel->after);
}

static void put(struct reel *reel, struct run run) {
  strip_append(&reel->before, run);
  reel->head += run.bytes;
}

static void seek(struct reel *reel, size_t offset) {
  while (reel->head > offset) {
    push(&reel->after, pop(&reel->before));
    reel->head -= reel->after.runs[reel->after.count - 1].bytes;
  }
  while (reel->head < offset)
    put(reel, take_next(reel, offset - reel->head));
}

/* ---- A tape: many reels, since to move a head costs a step for each run that it passes ---- */

/* The reel that holds `offset`, with its head there. */
static struct reel *reel_at(struct tape *tape, size_t offset) {
  size_t index = offset / tape->reel_bytes;
  if (index >= tape->reel_count) {
    tape->reels = realloc(tape->reels, (index + 1) * sizeof *tape->reels);
    CHECK(tape->reels);
    while (tape->reel_count <= index)
      tape->reels[tape->reel_count++] = (struct reel){0};
  }
  seek(&tape->reels[index], offset % tape->reel_bytes);
  return &tape->reels[index];
}

void tape_read(struct tape *tape, size_t offset, size_t bytes, struct strip *strip) {
  strip->count = 0;
  for (size_t end = offset + bytes; offset < end;) {
    struct reel *reel = reel_at(tape, offset);
    struct run run = take_next(reel, size_min(end - offset, tape->reel_bytes - reel->head));
    put(reel, run);
    strip_append(strip, run);
    offset += run.bytes;
  }
}

void tape_write(struct tape *tape, size_t offset, const struct run *runs, int count) {
  for (int i = 0; i < count; i++) {
    for (struct run rest = runs[i]; rest.bytes;) {
      struct reel *reel = reel_at(tape, offset);
      struct run run = cut(&rest, size_min(rest.bytes, tape->reel_bytes - reel->head));
      for (size_t left = run.bytes; left;)
        left -= take_next(reel, left).bytes;
      put(reel, run);
      offset += run.bytes;
    }
  }
}

void tape_free(struct tape *tape) {
  for (size_t i = 0; i < tape->reel_count; i++) {
    free(tape->reels[i].before.runs);
    free(tape->reels[i].after.runs);
  }
  free(tape->reels);
}
