#include "plans/symbolic_buffer.h"

#include "base/numbers.h"
#include "support/check.h"
#include "support/random.h"

static void resize(struct extent_list *list) {
  list->capacity = list->count + list->count / 4 + 8;
  list->extents = realloc(list->extents, (size_t)list->capacity * sizeof *list->extents);
  CHECK(list->extents);
}

static void push(struct extent_list *list, struct extent extent) {
  if (!list->extents || list->count == list->capacity)
    resize(list);
  list->extents[list->count++] = extent;
}

/* Gives memory back, as thousands of ranks may each have thousands of extents. */
static struct extent pop(struct extent_list *list) {
  struct extent extent = list->extents[--list->count];
  if (list->capacity > 2 * list->count + 16)
    resize(list);
  return extent;
}

static uint64_t elements_in(const struct extent *extent, size_t bytes) {
  return extent->element_size ? bytes / extent->element_size : 0;
}

void extent_list_append(struct extent_list *list, struct extent extent) {
  struct extent *last = list->count ? &list->extents[list->count - 1] : NULL;
  if (last && last->position + elements_in(last, last->bytes) == extent.position &&
      last->terms == extent.terms && last->order == extent.order &&
      last->element_size == extent.element_size && last->is_final == extent.is_final)
    last->bytes += extent.bytes;
  else if (extent.bytes)
    push(list, extent);
}

/* Takes so many bytes off the front of an extent. */
static struct extent cut(struct extent *extent, size_t bytes) {
  if (extent->element_size && bytes % extent->element_size)
    *extent = (struct extent){.bytes = extent->bytes};
  struct extent front = *extent;
  front.bytes = bytes;
  extent->bytes -= bytes;
  extent->position += elements_in(extent, bytes);
  return front;
}

uint64_t weight_of(int rank, bool is_scaled) {
  return mix(is_scaled, (uint64_t)rank);
}

uint64_t order_of(uint64_t left, uint64_t right) {
  return mix(left, right);
}

bool extent_list_reduce(struct extent_list *result, const struct extent *a, const struct extent *b,
                        size_t bytes) {
  struct extent left = {0};
  struct extent right = {0};
  while (bytes) {
    if (!left.bytes)
      left = *a++;
    if (!right.bytes)
      right = *b++;
    struct extent sum = cut(&left, size_min(left.bytes, right.bytes));
    struct extent term = cut(&right, sum.bytes);
    if (sum.position != term.position || sum.element_size != term.element_size)
      return false;
    sum.terms += term.terms;
    sum.order = order_of(sum.order, term.order);
    bool stays_in_order = sum.end_rank && sum.end_rank == term.first_rank;
    sum.first_rank = stays_in_order ? sum.first_rank : 0;
    sum.end_rank = stays_in_order ? term.end_rank : 0;
    sum.is_final |= term.is_final;
    extent_list_append(result, sum);
    bytes -= sum.bytes;
  }
  return true;
}

/* ---- A page is a gap buffer: the extents before a cursor, and those after it in reverse ---- */

struct page {
  struct extent_list before, after;
  size_t cursor;
};

/* Removes the extent after the cursor, or its first `limit` bytes. */
static struct extent take_next(struct page *page, size_t limit) {
  if (!page->after.count)
    return (struct extent){.bytes = limit};
  struct extent *next = &page->after.extents[page->after.count - 1];
  if (next->bytes > limit)
    return cut(next, limit);
  return pop(&page->after);
}

static void put(struct page *page, struct extent extent) {
  extent_list_append(&page->before, extent);
  page->cursor += extent.bytes;
}

static void seek(struct page *page, size_t offset) {
  while (page->cursor > offset) {
    push(&page->after, pop(&page->before));
    page->cursor -= page->after.extents[page->after.count - 1].bytes;
  }
  while (page->cursor < offset)
    put(page, take_next(page, offset - page->cursor));
}

/* ---- A buffer has many pages, since a cursor takes a step for each extent that it passes ---- */

/* The page that holds `offset`, with its cursor there. */
static struct page *page_at(struct symbolic_buffer *buffer, size_t offset) {
  size_t index = offset / buffer->page_size;
  if (index >= buffer->page_count) {
    buffer->pages = realloc(buffer->pages, (index + 1) * sizeof *buffer->pages);
    CHECK(buffer->pages);
    while (buffer->page_count <= index)
      buffer->pages[buffer->page_count++] = (struct page){0};
  }
  seek(&buffer->pages[index], offset % buffer->page_size);
  return &buffer->pages[index];
}

void symbolic_buffer_read(struct symbolic_buffer *buffer, size_t offset, size_t bytes,
                          struct extent_list *list) {
  list->count = 0;
  for (size_t end = offset + bytes; offset < end;) {
    struct page *page = page_at(buffer, offset);
    struct extent extent =
        take_next(page, size_min(end - offset, buffer->page_size - page->cursor));
    put(page, extent);
    extent_list_append(list, extent);
    offset += extent.bytes;
  }
}

void symbolic_buffer_write(struct symbolic_buffer *buffer, size_t offset,
                           const struct extent *extents, int count) {
  for (int i = 0; i < count; i++) {
    for (struct extent rest = extents[i]; rest.bytes;) {
      struct page *page = page_at(buffer, offset);
      struct extent extent = cut(&rest, size_min(rest.bytes, buffer->page_size - page->cursor));
      for (size_t left = extent.bytes; left;)
        left -= take_next(page, left).bytes;
      put(page, extent);
      offset += extent.bytes;
    }
  }
}

void symbolic_buffer_free(struct symbolic_buffer *buffer) {
  for (size_t i = 0; i < buffer->page_count; i++) {
    free(buffer->pages[i].before.extents);
    free(buffer->pages[i].after.extents);
  }
  free(buffer->pages);
}
