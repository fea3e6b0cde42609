/* Messages beyond every buffer, and counts beyond 31 and 32 bits. */
#include "base/numbers.h"
#include "support/call.h"
#include "support/harness.h"
#include "support/random.h"
#include "support/tables.h"

#include <sys/mman.h>
#include <unistd.h>

/* A buffer of gigabytes takes little memory if it is one tile that is mapped many times. The tile's
 * size is a multiple of any page size, and divides no power of two. */
#define TILE_BYTES (67 * 64 * KIB)

/* A receiver uses private memory for one tile in this many, for the last tile, and for the tiles
 * that hold bytes 2^31 and 2^32. In a shared tile, missing data would be hidden by the writes to
 * other tiles. */
enum { PRIVATE_STRIDE = 16 };

static bool is_private(size_t offset, size_t bytes) {
  size_t end = offset + TILE_BYTES;
  return offset / TILE_BYTES % PRIVATE_STRIDE == 1 || end >= bytes || offset >> 31 != end >> 31;
}

static char *map_tiles(size_t bytes, bool receiving) {
  const int access = PROT_READ | PROT_WRITE;
  int tile = memfd_create("tile", MFD_CLOEXEC);
  CHECK_EQUAL(ftruncate(tile, TILE_BYTES), 0);
  char *memory =
      mmap(NULL, bytes + TILE_BYTES, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  CHECK(memory != MAP_FAILED);
  for (size_t offset = 0; offset < bytes; offset += TILE_BYTES)
    if (!receiving || !is_private(offset, bytes))
      CHECK(mmap(memory + offset, TILE_BYTES, access, MAP_SHARED | MAP_FIXED | MAP_POPULATE, tile,
                 0) != MAP_FAILED);
  close(tile);
  return memory;
}

static void transfer(size_t bytes, ecclResult_t (*move)(char *, size_t, ecclComm_t)) {
  uint64_t *pattern = allocate(TILE_BYTES);
  for (size_t i = 0; i < TILE_BYTES / sizeof *pattern; i++)
    pattern[i] = mix(0, i);
  char *memory = map_tiles(bytes, my_rank == 1);
  if (my_rank == 0)
    memcpy(memory, pattern, TILE_BYTES);

  ecclComm_t comm = join();
  SUCCEEDS(move(memory, bytes, comm));
  leave(comm);

  for (size_t offset = 0; offset < bytes; offset += TILE_BYTES) {
    size_t length = bytes - offset < TILE_BYTES ? bytes - offset : TILE_BYTES;
    describe("the tile at byte %zu", offset);
    if (offset == 0 || is_private(offset, bytes))
      CHECK(memcmp(memory + offset, pattern, length) == 0);
  }
  CHECK(my_rank == 0 || all_bytes_are(memory + bytes, TILE_BYTES, 0));
  free(pattern);
}

static ecclResult_t send_to_rank_1(char *memory, size_t bytes, ecclComm_t comm) {
  if (my_rank == 0)
    return ecclSend(memory, bytes, ecclUint8, 1, comm, NULL);
  ecclStatus_t status;
  SUCCEEDS(ecclRecvTagged(memory, bytes + 1, ecclUint8, 0, 0, &status, comm, NULL));
  CHECK_EQUAL(status.count, bytes);
  return ecclSuccess;
}

static ecclResult_t broadcast(char *memory, size_t bytes, ecclComm_t comm) {
  return ecclBroadcast(memory, memory, bytes, ecclUint8, 0, comm, NULL);
}

static void a_message_beyond_31_bits(void) {
  transfer(((size_t)1 << 31) + 100, send_to_rank_1);
}

static void a_collective_beyond_32_bits(void) {
  transfer(((size_t)1 << 32) + 100, broadcast);
}

static void both_ranks_send_64_mib_first(void) {
  ecclComm_t comm = join();
  call_run((struct call){.kind = SHIFT, .type = ecclUint8, .count = 64 * MIB, .root = 1}, comm);
  leave(comm);
}

/* Complex elements are aligned for non-temporal stores, and integers seldom are, so both cases are
 * run. */
static void nontemporal_outputs(void) {
  static const enum kind kinds[] = {ALL_REDUCE, REDUCE, BROADCAST, ALL_GATHER, ALL_TO_ALL};
  ecclComm_t comm = join();
  for (size_t i = 0; i < 2 * LENGTH(kinds); i++) {
    struct call call = {kinds[i / 2], i % 2 ? ecclComplex128 : ecclInt32, ecclSum,
                        .zero_copy = i % 2, .seed = i};
    call.count = table_nontemporal_bytes(comm) / element_size(call.type) /
                     kind_blocks(call.kind, rank_count) +
                 7;
    call_run(call, comm);
  }
  leave(comm);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      /* A sanitizer would shadow every alias. */
      CASE(a_message_beyond_31_bits, .ranks = 2, .everywhere = true, .skip = SANITIZED),
      CASE(a_collective_beyond_32_bits, .ranks = 2, .everywhere = true, .skip = SANITIZED),
      CASE(nontemporal_outputs, .ranks = 2, .up_to = SANITIZED ? 2 : 3),
      CASE(both_ranks_send_64_mib_first, .ranks = 2, .everywhere = true),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
