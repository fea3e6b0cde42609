#include "toy.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct toy_bench toy_bench = {.lateness_us = 100};

struct allocation {
  struct allocation *next;
  enum toy_memory kind;
  char *address, *contents; /* these differ for device memory, whose address faults */
  size_t bytes;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct allocation *allocations;

void *toy_allocate(enum toy_memory kind, size_t bytes) {
  struct allocation *made = malloc(sizeof *made);
  char *contents = malloc(bytes + 1);
  char *address = kind == TOY_DEVICE
                      ? mmap(NULL, bytes + 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                      : contents;
  if (!made || !contents || address == MAP_FAILED)
    abort();
  toy_bench.pinned_bytes += kind == TOY_PINNED ? bytes : 0;
  pthread_mutex_lock(&mutex);
  *made = (struct allocation){allocations, kind, address, contents, bytes};
  allocations = made;
  pthread_mutex_unlock(&mutex);
  return address;
}

void toy_free(void *memory) {
  pthread_mutex_lock(&mutex);
  struct allocation **link = &allocations;
  while ((*link)->address != memory)
    link = &(*link)->next;
  struct allocation *freed = *link;
  *link = freed->next;
  pthread_mutex_unlock(&mutex);
  toy_bench.pinned_bytes -= freed->kind == TOY_PINNED ? freed->bytes : 0;
  if (freed->kind == TOY_DEVICE)
    munmap(freed->address, freed->bytes + 1);
  free(freed->contents);
  free(freed);
}

/* Returns the rest of the allocation from `address` on. */
static struct allocation locate(const void *address) {
  struct allocation rest = {.kind = TOY_PAGEABLE, .contents = (char *)address, .bytes = SIZE_MAX};
  pthread_mutex_lock(&mutex);
  for (const struct allocation *known = allocations; known; known = known->next) {
    size_t offset = (uintptr_t)address - (uintptr_t)known->address;
    if (offset <= known->bytes) {
      rest = (struct allocation){.kind = known->kind,
                                 .contents = known->contents + offset,
                                 .bytes = known->bytes - offset};
      break;
    }
  }
  pthread_mutex_unlock(&mutex);
  return rest;
}

enum toy_memory toy_kind_of(const void *address) {
  return locate(address).kind;
}

const char *toy_copy(void *to, const void *from, size_t bytes) {
  struct allocation target = locate(to);
  struct allocation source = locate(from);
  if (bytes > target.bytes || bytes > source.bytes)
    return "illegal address";
  memcpy(target.contents, source.contents, bytes);
  return NULL;
}

const char *toy_transfer(void *to, const void *from, size_t bytes) {
  enum toy_memory target = toy_kind_of(to);
  if (target == TOY_PAGEABLE || toy_kind_of(from) == TOY_PAGEABLE)
    return "the copy engine cannot reach pageable memory";
  if (--toy_bench.transfers_to_fail == 0)
    return "the copy engine caught fire";
  if (--toy_bench.transfers_to_hang == 0)
    for (toy_bench.is_hung = true; toy_bench.is_hung;)
      usleep(1000);
  const char *failure = toy_copy(to, from, bytes);
  toy_bench.transfers++;
  *(target == TOY_PINNED ? &toy_bench.bytes_to_host : &toy_bench.bytes_to_device) += bytes;
  return failure;
}
