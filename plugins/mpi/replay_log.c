#include "replay_log.h"

#include "bridge.h"

#include <stdlib.h>
#include <string.h>

/* ECCL's flow control charges at least this many bytes for each message, beyond its payload. */
#define MESSAGE_OVERHEAD_BYTES 256

/* Over shared memory, ECCL also blocks a rank that is this many collectives ahead of a reader. The
 * value is RING_CELLS in the library's shm transport. */
#define SHARED_MEMORY_WINDOW_CALLS 64

/* Inputs are aligned for any type. */
#define ALIGNMENT 16

/* An entry is followed by the counts and offsets of uneven send blocks, then those of uneven
 * receive blocks, then the input. The fields are narrow because a run of short calls pays for each
 * cache line that it fills. */
struct entry {
  _Alignas(ALIGNMENT) size_t bytes; /* of the entry and everything that follows it */
  size_t count;
  uint32_t number; /* the low 32 bits of the call's number */
  uint16_t root, send_blocks, recv_blocks;
  uint8_t kind, type, op, element_size;
  bool sends_uneven, receives_uneven;
};

/* A stopped rank blocks its peers, which block their peers in turn. Each pair of ranks may
 * therefore add one window to the lag. Only shared memory limits the number of calls; the other
 * transports limit just the bytes. */
void replay_log_init(struct replay_log *log, ecclComm_t comm) {
  int size = 0;
  int rank = 0;
  ecclCommCount(comm, &size);
  ecclCommUserRank(comm, &rank);
  size_t pairs = (size_t)size * (size_t)(size - 1) / 2;
  *log = (struct replay_log){.max_calls = pairs * (SHARED_MEMORY_WINDOW_CALLS + 1)};
  for (int peer = 0; peer < size; peer++) {
    const char *transport = "";
    if (peer != rank &&
        (ecclCommGetTransport(comm, peer, &transport) || strcmp(transport, "shm") != 0))
      log->max_calls = SIZE_MAX;
  }
}

/* ---- Appending ---- */

static size_t table_length(const struct blocks *blocks) {
  return blocks->counts ? 2 * (size_t)blocks->number : 0;
}

COLD static bool grow(struct segment *segment, size_t bytes) {
  size_t capacity = 2 * segment->used + bytes;
  char *entries = realloc(segment->entries, capacity);
  if (!entries)
    return false;
  segment->entries = entries;
  segment->capacity = capacity;
  return true;
}

/* Returns the end of what it wrote. */
static size_t *store_table(size_t *table, const struct blocks *blocks) {
  size_t offset = 0;
  for (int block = 0; blocks->counts && block < blocks->number; block++) {
    table[block] = blocks->counts[block];
    table[blocks->number + block] = offset;
    offset += blocks->counts[block];
  }
  return table + table_length(blocks);
}

static void store_uneven_input(char *input, const struct call *call) {
  const struct blocks *send = &call->send;
  for (int block = 0; block < send->number; block++)
    if (send->counts[block])
      input = mempcpy(input, send->data + send->offsets[block] * call->element_size,
                      send->counts[block] * call->element_size);
}

void replay_log_append(struct replay_log *log, uint64_t number, const struct call *call) {
  if (log->window_used > REPLAY_LOG_WINDOW_BYTES || log->calls > log->max_calls)
    replay_log_rotate(log);
  size_t input_bytes = call_bytes(call, &call->send);
  size_t table_entries = table_length(&call->send) + table_length(&call->recv);
  size_t bytes = sizeof(struct entry) + table_entries * sizeof(size_t) + input_bytes;
  bytes = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
  struct segment *segment = &log->segments[log->newer];
  if ((!segment->entries || segment->used + bytes > segment->capacity) && !grow(segment, bytes))
    return;
  struct entry *entry = (struct entry *)(segment->entries + segment->used);
  segment->used += bytes;
  *entry = (struct entry){.bytes = bytes,
                          .count = call->count,
                          .number = (uint32_t)number,
                          .root = (uint16_t)call->root,
                          .send_blocks = (uint16_t)call->send.number,
                          .recv_blocks = (uint16_t)call->recv.number,
                          .kind = (uint8_t)call->kind,
                          .type = (uint8_t)call->type,
                          .op = (uint8_t)call->op,
                          .element_size = (uint8_t)call->element_size,
                          .sends_uneven = call->send.counts != NULL,
                          .receives_uneven = call->recv.counts != NULL};
  size_t *input = store_table(store_table((size_t *)(entry + 1), &call->send), &call->recv);
  if (call->send.counts)
    store_uneven_input((char *)input, call);
  else if (input_bytes)
    memcpy(input, call->send.data, input_bytes);
  /* Uneven gathers and scatters consist of sends and receives, which a peer accepts while it is
   * blocked in another call. They therefore do not count towards the window of calls. */
  log->calls += call->kind != CALL_GATHER_V && call->kind != CALL_SCATTER_V;
  log->window_used += MESSAGE_OVERHEAD_BYTES +
                      (call->send.number > 1 ? bytes / (size_t)call->send.number : input_bytes);
}

/* ---- Finding ---- */

static struct entry *find_entry(const struct segment *segment, uint64_t number) {
  for (size_t offset = 0; offset < segment->used;) {
    struct entry *entry = (struct entry *)(segment->entries + offset);
    if (entry->number == (uint32_t)number)
      return entry;
    offset += entry->bytes;
  }
  return NULL;
}

/* Returns the end of what it read. */
static size_t *load_table(size_t *table, struct blocks *blocks) {
  blocks->counts = table;
  blocks->offsets = table + blocks->number;
  return table + table_length(blocks);
}

bool replay_log_find(const struct replay_log *log, uint64_t number, struct call *call) {
  struct entry *entry = find_entry(&log->segments[log->newer], number);
  if (!entry && !(entry = find_entry(&log->segments[!log->newer], number)))
    return false;
  *call = (struct call){.kind = (enum call_kind)entry->kind,
                        .root = entry->root,
                        .type = (ecclDataType_t)entry->type,
                        .op = (ecclRedOp_t)entry->op,
                        .element_size = entry->element_size,
                        .count = entry->count,
                        .send.number = entry->send_blocks,
                        .recv.number = entry->recv_blocks};
  size_t *rest = (size_t *)(entry + 1);
  if (entry->sends_uneven)
    rest = load_table(rest, &call->send);
  if (entry->receives_uneven)
    rest = load_table(rest, &call->recv);
  call->send.data = (char *)rest;
  return true;
}

/* ---- Dropping ---- */

void replay_log_rotate(struct replay_log *log) {
  log->newer = !log->newer;
  log->window_used = log->calls = 0;
  struct segment *segment = &log->segments[log->newer];
  segment->used = 0;
  if (segment->capacity > 4 * REPLAY_LOG_WINDOW_BYTES) {
    free(segment->entries);
    *segment = (struct segment){0};
  }
}

void replay_log_clear(struct replay_log *log) {
  replay_log_rotate(log);
  replay_log_rotate(log);
}

void replay_log_free(struct replay_log *log) {
  free(log->segments[0].entries);
  free(log->segments[1].entries);
}
