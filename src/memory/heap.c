#include "memory/heap.h"

#include "base/list.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/numbers.h"
#include "base/system.h"
#include "memory/mapping.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#define FIRST_SEGMENT_BYTES (32 * MIB)
/* A block of this size or more shares no page with another block. Peers may write only to such
 * pages, since only they can be unshared. */
#define LARGE_BLOCK_BYTES (16 * KIB)
/* Up to this much freed memory stays resident, so that reusing it takes no page faults. */
#define MAX_CACHED_BYTES (64 * MIB)
/* A fork looks for untouched pages in blocks of this size and more. */
#define SPARSE_BLOCK_BYTES (4 * MIB)
#define SIZE_CLASSES 64

struct segment {
  struct mapping mapping;
  int descriptor;
  char *snapshot; /* the child's private copy, during a fork */
};

struct block {
  char *start;
  size_t bytes;
  struct block *previous, *next; /* the adjacent blocks in the segment */
  struct zone *zone;             /* NULL for a block that a forked child inherited */
  uint32_t segment;
  bool is_free, is_unshared;
  struct list link; /* in a free list, while the block is free */
};

struct zone {
  struct list free[SIZE_CLASSES]; /* list c has the free blocks of 2^c up to 2^(c+1) bytes */
  size_t bytes;
};

static struct heap {
  struct segment segments[HEAP_SEGMENTS];
  uint32_t segment_count;
  struct zone small, large;
  size_t cached_bytes;
  void *used; /* a tsearch tree of the allocated blocks */
} heap;

/* ---- Finding blocks ---- */

/* Overlapping blocks compare as equal, so that a search for any byte finds its block. */
static int compare_blocks(const void *first, const void *second) {
  const struct block *a = first;
  const struct block *b = second;
  if ((uintptr_t)a->start + a->bytes <= (uintptr_t)b->start)
    return -1;
  return (uintptr_t)b->start + b->bytes <= (uintptr_t)a->start;
}

static struct block *find_block(const void *address) {
  struct block *const *found =
      tfind(&(struct block){(char *)address, .bytes = 1}, &heap.used, compare_blocks);
  return found ? *found : NULL;
}

bool heap_find(const void *address, size_t bytes, struct heap_location *location) {
  ASSERT_ARENA_LOCKED(NULL);
  const struct block *block = heap.segment_count ? find_block(address) : NULL;
  const char *start = address;
  if (!block || block->is_unshared || bytes > (size_t)(block->start + block->bytes - start))
    return false;
  const struct segment *segment = &heap.segments[block->segment];
  *location = (struct heap_location){block->segment, segment->descriptor,
                                     (uint64_t)(start - segment->mapping.base)};
  return true;
}

/* ---- Allocating ---- */

static int class_of(size_t bytes) {
  return 63 - __builtin_clzll(bytes);
}

static void set_free(struct block *block) {
  block->is_free = true;
  list_append(&block->zone->free[class_of(block->bytes)], &block->link);
}

static struct block *take_free(struct zone *zone, size_t bytes) {
  for (int size_class = class_of(bytes); zone->bytes && size_class < SIZE_CLASSES; size_class++) {
    LIST_FOR_EACH(struct block, block, &zone->free[size_class], link) {
      if (block->bytes >= bytes) {
        list_remove(&block->link);
        return block;
      }
    }
  }
  return NULL;
}

static struct block *add_segment(struct zone *zone, size_t bytes) {
  struct segment segment = {.descriptor = -1};
  bytes = round_up(size_max(bytes, FIRST_SEGMENT_BYTES) + zone->bytes, FIRST_SEGMENT_BYTES);
  /* Segments double in size, so the address space runs out long before the table does. */
  struct block *block = heap.segment_count < HEAP_SEGMENTS ? malloc(sizeof *block) : NULL;
  if (!block || (segment.descriptor = mapping_create(bytes)) < 0 ||
      !mapping_open(&segment.mapping, segment.descriptor, true)) {
    descriptor_close(&segment.descriptor);
    free(block);
    return NULL;
  }
  madvise(segment.mapping.base, bytes, MADV_HUGEPAGE);
  for (int size_class = 0; !zone->bytes && size_class < SIZE_CLASSES; size_class++)
    list_init(&zone->free[size_class]);
  zone->bytes += bytes;
  *block = (struct block){segment.mapping.base, bytes, .zone = zone, .segment = heap.segment_count};
  heap.segments[heap.segment_count++] = segment;
  return block;
}

static void split_block(struct block *block, size_t bytes) {
  struct block *rest = block->bytes > bytes ? malloc(sizeof *rest) : NULL;
  if (!rest)
    return;
  *rest = (struct block){block->start + bytes, block->bytes - bytes, block,
                         block->next,          block->zone,          .segment = block->segment};
  if (rest->next)
    rest->next->previous = rest;
  block->next = rest;
  block->bytes = bytes;
  set_free(rest);
}

ecclResult_t heap_allocate(size_t bytes, void **address, struct error *error) {
  ASSERT_LOCKED();
  assert(bytes > 0);
  /* The kernel would create a segment of any size, and kill the process once it used the pages. */
  struct sysinfo machine;
  if (bytes > FIRST_SEGMENT_BYTES && sysinfo(&machine) == 0 &&
      bytes / machine.mem_unit > machine.totalram + machine.totalswap)
    return error_set(error, ecclSystemError, "%zu bytes are more memory than this machine has",
                     bytes);
  struct zone *zone = bytes < LARGE_BLOCK_BYTES ? &heap.small : &heap.large;
  bytes = round_up(bytes, zone == &heap.small ? CACHE_LINE : page_bytes());
  struct block *block = take_free(zone, bytes);
  if (!block && !(block = add_segment(zone, bytes)))
    return error_system(error, "cannot create %zu bytes of shared memory", bytes);
  split_block(block, bytes);
  if (!tsearch(block, &heap.used, compare_blocks)) {
    set_free(block);
    return error_no_memory(error);
  }
  block->is_free = false;
  heap.cached_bytes -= size_min(heap.cached_bytes, bytes);
  *address = block->start;
  return ecclSuccess;
}

/* ---- Freeing ---- */

static void advise_whole_pages(const struct block *block, int advice) {
  size_t skipped = -(uintptr_t)block->start % page_bytes();
  if (block->bytes > skipped)
    madvise(block->start + skipped, (block->bytes - skipped) / page_bytes() * page_bytes(), advice);
}

static void release_free_pages(struct zone *zone) {
  for (int size_class = class_of(page_bytes()); zone->bytes && size_class < SIZE_CLASSES;
       size_class++) {
    LIST_FOR_EACH(struct block, block, &zone->free[size_class], link) {
      advise_whole_pages(block, MADV_REMOVE);
    }
  }
}

static void merge_with_next(struct block *block) {
  struct block *next = block->next;
  assert(next->start == block->start + block->bytes);
  block->bytes += next->bytes;
  block->next = next->next;
  if (block->next)
    block->next->previous = block;
  free(next);
}

static void free_and_merge(struct block *block) {
  heap.cached_bytes += block->bytes;
  if (block->next && block->next->is_free) {
    list_remove(&block->next->link);
    merge_with_next(block);
  }
  if (block->previous && block->previous->is_free) {
    block = block->previous;
    list_remove(&block->link);
    merge_with_next(block);
  }
  set_free(block);
  if (heap.cached_bytes > MAX_CACHED_BYTES) {
    release_free_pages(&heap.small);
    release_free_pages(&heap.large);
    heap.cached_bytes = 0;
  }
}

/* A stalled peer may still write to the block's part of the segment, so that part is never reused.
 * Only its pages are given back. */
static void free_unshared(const struct block *block) {
  const struct segment *segment = &heap.segments[block->segment];
  advise_whole_pages(block, MADV_DONTNEED);
  if (block->zone)
    fallocate(segment->descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
              block->start - segment->mapping.base, (off_t)block->bytes);
}

ecclResult_t heap_free(void *address, struct error *error) {
  ASSERT_LOCKED();
  struct block *block = find_block(address);
  if (!block || block->start != address)
    return error_set(error, ecclInvalidArgument, "%p %s", address,
                     block ? "is inside a block of ecclMemAlloc, not its start"
                           : "did not come from ecclMemAlloc, or is already freed");
  tdelete(block, &heap.used, compare_blocks);
  if (block->is_unshared)
    free_unshared(block);
  else
    free_and_merge(block);
  return ecclSuccess;
}

/* ---- Unsharing ---- */

static bool replace_pages(void *pages, void *with, size_t bytes) {
  return mremap(with, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, pages) != MAP_FAILED;
}

void heap_unshare_pages(void *address, size_t bytes) {
  ASSERT_LOCKED();
  struct block *block = find_block(address);
  if (!block)
    return;
  block->is_unshared = true;
  size_t page_offset = (uintptr_t)address % page_bytes();
  char *pages = (char *)address - page_offset;
  bytes = round_up(page_offset + bytes, page_bytes());
  void *copy = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (copy == MAP_FAILED || !replace_pages(pages, memcpy(copy, pages, bytes), bytes))
    LOG(LOG_ERROR,
        "out of memory for a private copy of the buffer at %p, so a stalled peer may still write "
        "to it",
        address);
}

/* ---- Forking ----
 *
 * Shared pages are not copy-on-write. So the parent copies the allocated blocks into a private
 * snapshot of each segment before a fork, and the child maps the snapshot in the segment's
 * place. */

static off_t seek_until(int descriptor, off_t from, int whence, off_t end) {
  off_t found = lseek(descriptor, from, whence);
  if (found < 0)
    return whence == SEEK_DATA && errno != ENXIO ? from : end;
  return found < end ? found : end;
}

/* Reading a shared page that was never touched allocates it, so the holes of a long block are
 * skipped. */
static void copy_to_snapshot(const struct block *block) {
  const struct segment *segment = &heap.segments[block->segment];
  bool skips_holes = !block->is_unshared && block->bytes >= SPARSE_BLOCK_BYTES;
  off_t start = block->start - segment->mapping.base;
  for (off_t end = start + (off_t)block->bytes, stop = end; segment->snapshot && start < end;
       start = stop) {
    if (skips_holes) {
      start = seek_until(segment->descriptor, start, SEEK_DATA, end);
      stop = seek_until(segment->descriptor, start, SEEK_HOLE, end);
    }
    memcpy(segment->snapshot + start, segment->mapping.base + start, (size_t)(stop - start));
  }
}

static struct block *visited_block(const void *node, VISIT visit) {
  struct block *block = *(struct block *const *)node;
  return (visit == leaf || visit == postorder) && block->zone ? block : NULL;
}

static void visit_to_copy(const void *node, VISIT visit, int depth) {
  (void)depth;
  if (visited_block(node, visit))
    copy_to_snapshot(visited_block(node, visit));
}

static void visit_to_unshare(const void *node, VISIT visit, int depth) {
  (void)depth;
  struct block *block = visited_block(node, visit);
  if (block) {
    block->is_unshared = true;
    block->zone = NULL;
  }
}

static void take_snapshots(void) {
  for (uint32_t i = 0; i < heap.segment_count; i++) {
    void *pages = mmap(NULL, heap.segments[i].mapping.bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    heap.segments[i].snapshot = pages == MAP_FAILED ? NULL : pages;
  }
  twalk(heap.used, visit_to_copy);
}

static void drop_snapshots(void) {
  for (uint32_t i = 0; i < heap.segment_count; i++) {
    if (heap.segments[i].snapshot)
      munmap(heap.segments[i].snapshot, heap.segments[i].mapping.bytes);
  }
}

/* If there was no memory for a snapshot, the segment becomes inaccessible: a crash of the child is
 * better than its writing to the parent's buffers. */
static void adopt_snapshots(void) {
  for (uint32_t i = 0; i < heap.segment_count; i++) {
    struct segment *segment = &heap.segments[i];
    if (!segment->snapshot ||
        !replace_pages(segment->mapping.base, segment->snapshot, segment->mapping.bytes))
      mprotect(segment->mapping.base, segment->mapping.bytes, PROT_NONE);
    descriptor_close(&segment->descriptor);
  }
  twalk(heap.used, visit_to_unshare);
  heap.segment_count = 0;
  heap.small.bytes = heap.large.bytes = heap.cached_bytes = 0;
}

/* Registered before the lock's handlers, so that these run with the library lock held. */
__attribute__((constructor(LOCK_CONSTRUCTOR_PRIORITY - 1))) static void prepare_for_forks(void) {
  pthread_atfork(take_snapshots, drop_snapshots, adopt_snapshots);
}
