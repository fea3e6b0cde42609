/* Compresses floats without loss. The exponents of real data carry a few of their bits, and the low
 * mantissa bits are noise. So the values are split into planes, one for each of their bytes, and
 * zstd gets only the planes that look as if they will shrink.
 *
 * Called by transport/tcp/coder.c, without the library lock. One thread at a time uses a workspace.
 */
#ifndef ECCL_TRANSPORT_TCP_PLANES_H
#define ECCL_TRANSPORT_TCP_PLANES_H

#include "transport/link_model.h"

#define MAX_PLANES 8
/* The most bytes that values of `bytes` can take. */
#define PLANES_MAX_BYTES(bytes) ((bytes) + MAX_PLANES * sizeof(uint32_t))

/* The pointers start as NULL. */
struct planes_workspace {
  struct ZSTD_CCtx_s *compressor;
  struct ZSTD_DCtx_s *decompressor;
  _Alignas(CACHE_LINE) char planes[FRAME_MAX_BYTES];
};

/* Loads zstd, which the other functions need, and returns whether it is there. Called with the
 * library lock. */
bool planes_load(void);
void planes_free(struct planes_workspace *workspace);

/* `width` is the bytes of one float. Returns the bytes that it has written, or 0 if no plane has
 * shrunk. */
size_t planes_encode(struct planes_workspace *workspace, size_t width, char *to, const char *values,
                     size_t bytes);
/* Returns false unless the `coded_bytes` at `from` hold exactly `bytes` of values. errno is then
 * ENOMEM or EBADMSG. */
bool planes_decode(struct planes_workspace *workspace, size_t width, char *values, size_t bytes,
                   const char *from, size_t coded_bytes);

#endif
