/* The format: the length of each plane as a uint32_t, the planes, and the values that do not fill a
 * group of vectors. A plane of full length is raw, and a shorter one is a zstd frame. */
#include "transport/tcp/planes.h"

#include "base/loader.h"
#include "base/log.h"
#include "transport/tcp/zstd.h"

#include <errno.h>
#include <string.h>

#define SPECIALISED static inline __attribute__((always_inline))

typedef uint64_t vector __attribute__((vector_size(16)));

static struct { ZSTD_FUNCTIONS(ZSTD_POINTER) } zstd;

bool planes_load(void) {
#define ENTRY(result, name, parameters) LOADER_ENTRY(zstd, name)
  static const struct loader_entry entries[] = {ZSTD_FUNCTIONS(ENTRY)};
  static bool has_tried;
  static struct error error;
  if (!has_tried && loader_load("libzstd.so.1", false, entries, ARRAY_LENGTH(entries), &error))
    LOG(LOG_INFO, "values travel uncompressed, because zstd cannot be loaded (%s)", error.text);
  has_tried = true;
  return !error.result;
}

void planes_free(struct planes_workspace *workspace) {
  if (workspace->compressor)
    zstd.ZSTD_freeCCtx(workspace->compressor);
  if (workspace->decompressor)
    zstd.ZSTD_freeDCtx(workspace->decompressor);
}

/* ---- Splitting and joining ---- */

/* The lowest bit of each float in a word. */
SPECIALISED uint64_t lowest_bits(size_t width) {
  return UINT64_MAX / (UINT64_MAX >> (64 - 8 * width));
}

/* Exchanges bytes among `width` vectors of floats, so that vector p has byte p of them all. The
 * floats change their order, which does not matter, and a second call restores it. */
SPECIALISED void transpose(vector *group, size_t width) {
#pragma GCC unroll 3
  for (size_t distance = 1; distance < width; distance *= 2) {
    uint64_t lower = lowest_bits(2 * distance) * (UINT64_MAX >> (64 - 8 * distance));
#pragma GCC unroll 8
    for (size_t i = 0; i < width; i++) {
      if (i & distance)
        continue;
      vector exchanged = (group[i] >> 8 * distance ^ group[i + distance]) & lower;
      group[i + distance] ^= exchanged;
      group[i] ^= exchanged << 8 * distance;
    }
  }
}

/* The sign is as random as the mantissa, so it is rotated out of the exponent's byte. */
SPECIALISED void split_as(size_t width, char *planes, const char *values, size_t length) {
  uint64_t lowest = lowest_bits(width);
  for (size_t offset = 0; offset < length; offset += sizeof(vector)) {
    vector group[MAX_PLANES];
#pragma GCC unroll 8
    for (size_t i = 0; i < width; i++, values += sizeof(vector)) {
      memcpy(&group[i], values, sizeof(vector));
      group[i] = (group[i] << 1 & ~lowest) | (group[i] >> (8 * width - 1) & lowest);
    }
    transpose(group, width);
#pragma GCC unroll 8
    for (size_t i = 0; i < width; i++)
      memcpy(planes + i * length + offset, &group[i], sizeof(vector));
  }
}

SPECIALISED void join_as(size_t width, char *values, const char *const *planes, size_t length) {
  uint64_t lowest = lowest_bits(width);
  for (size_t offset = 0; offset < length; offset += sizeof(vector)) {
    vector group[MAX_PLANES];
#pragma GCC unroll 8
    for (size_t i = 0; i < width; i++)
      memcpy(&group[i], planes[i] + offset, sizeof(vector));
    transpose(group, width);
#pragma GCC unroll 8
    for (size_t i = 0; i < width; i++, values += sizeof(vector)) {
      group[i] = (group[i] & ~lowest) >> 1 | (group[i] & lowest) << (8 * width - 1);
      memcpy(values, &group[i], sizeof(vector));
    }
  }
}

#define FOR_WIDTH(function, width, ...)                                                            \
  do {                                                                                             \
    if ((width) == 1)                                                                              \
      function(1, __VA_ARGS__);                                                                    \
    else if ((width) == 2)                                                                         \
      function(2, __VA_ARGS__);                                                                    \
    else if ((width) == 4)                                                                         \
      function(4, __VA_ARGS__);                                                                    \
    else                                                                                           \
      function(MAX_PLANES, __VA_ARGS__);                                                           \
  } while (0)

static size_t plane_length(size_t width, size_t bytes) {
  return bytes / width / sizeof(vector) * sizeof(vector);
}

/* ---- Compressing ---- */

/* Counts the equal pairs in a sample. Noise has half as many as the limit, and bytes that carry 7
 * bits have as many. */
static bool may_shrink(const char *plane, size_t length) {
  enum { SAMPLES = 256, PAIRS_LIMIT = 256 };
  uint16_t counts[UINT8_MAX + 1] = {0};
  size_t pairs = 0;
  /* An odd stride visits every position within the vectors. */
  for (size_t i = 0, stride = length / SAMPLES | 1; i < length; i += stride)
    pairs += counts[(uint8_t)plane[i]]++;
  return pairs > PAIRS_LIMIT;
}

/* Exponents repeat by chance alone, and their gain is all in the Huffman code. So zstd looks for
 * matches only in long strides, which still finds the runs of zeros. */
static struct ZSTD_CCtx_s *create_compressor(void) {
  static const int parameters[][2] = {{ECCL_ZSTD_c_strategy, ECCL_ZSTD_fast},
                                      {ECCL_ZSTD_c_targetLength, 256},
                                      {ECCL_ZSTD_c_minMatch, 7},
                                      {ECCL_ZSTD_c_hashLog, 6},
                                      {ECCL_ZSTD_c_literalCompressionMode, ECCL_ZSTD_ps_enable}};
  struct ZSTD_CCtx_s *compressor = zstd.ZSTD_createCCtx();
  for (size_t i = 0; compressor && i < ARRAY_LENGTH(parameters); i++)
    zstd.ZSTD_CCtx_setParameter(compressor, parameters[i][0], parameters[i][1]);
  return compressor;
}

size_t planes_encode(struct planes_workspace *workspace, size_t width, char *to, const char *values,
                     size_t bytes) {
  size_t length = plane_length(width, bytes);
  if (!length || (!workspace->compressor && !(workspace->compressor = create_compressor())))
    return 0;
  FOR_WIDTH(split_as, width, workspace->planes, values, length);
  char *next = to + width * sizeof(uint32_t);
  bool has_shrunk = false;
  for (size_t i = 0; i < width; i++) {
    const char *plane = workspace->planes + i * length;
    /* An error, as for a plane that does not fit, is a huge number. */
    size_t coded = may_shrink(plane, length)
                       ? zstd.ZSTD_compress2(workspace->compressor, next, length - 1, plane, length)
                       : length;
    has_shrunk |= coded < length;
    if (coded >= length)
      memcpy(next, plane, coded = length);
    memcpy(to + i * sizeof(uint32_t), &(uint32_t){(uint32_t)coded}, sizeof(uint32_t));
    next += coded;
  }
  size_t rest = bytes - width * length;
  memcpy(next, values + width * length, rest);
  return has_shrunk ? (size_t)(next - to) + rest : 0;
}

/* ---- Decompressing ---- */

/* Only the current format of zstd is let through to its parser. */
static bool decompress(struct planes_workspace *workspace, char *to, size_t length,
                       const char *from, size_t bytes) {
  if (!workspace->decompressor && !(workspace->decompressor = zstd.ZSTD_createDCtx())) {
    errno = ENOMEM;
    return false;
  }
  uint32_t magic = 0;
  memcpy(&magic, from, size_min(bytes, sizeof magic));
  bool is_valid =
      magic == ECCL_ZSTD_MAGICNUMBER && zstd.ZSTD_findFrameCompressedSize(from, bytes) == bytes &&
      zstd.ZSTD_decompressDCtx(workspace->decompressor, to, length, from, bytes) == length;
  errno = EBADMSG;
  return is_valid;
}

bool planes_decode(struct planes_workspace *workspace, size_t width, char *values, size_t bytes,
                   const char *from, size_t coded_bytes) {
  size_t length = plane_length(width, bytes);
  size_t rest = bytes - width * length;
  uint32_t lengths[MAX_PLANES] = {0};
  size_t expected = width * sizeof *lengths;
  memcpy(lengths, from, size_min(coded_bytes, expected));
  for (size_t i = 0; i < width; i++)
    expected += lengths[i];
  errno = EBADMSG;
  if (expected + rest != coded_bytes)
    return false;
  from += width * sizeof *lengths;
  const char *planes[MAX_PLANES] = {0};
  for (size_t i = 0; i < width; from += lengths[i++]) {
    char *room = workspace->planes + i * length;
    planes[i] = lengths[i] == length ? from : room;
    if (lengths[i] != length && !decompress(workspace, room, length, from, lengths[i]))
      return false;
  }
  FOR_WIDTH(join_as, width, values, planes, length);
  memcpy(values + width * length, from, rest);
  return true;
}
