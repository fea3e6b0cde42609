/* The part of zstd that transport/tcp/planes.c uses, from version 1.4 on. It is declared here, and
 * not taken from zstd's header, so that a build on a machine without that can still compress. */
#ifndef ECCL_TRANSPORT_TCP_ZSTD_H
#define ECCL_TRANSPORT_TCP_ZSTD_H

#include <stddef.h>

struct ZSTD_CCtx_s;
struct ZSTD_DCtx_s;

#define ECCL_ZSTD_MAGICNUMBER 0xFD2FB528U

/* Each is X(name in zstd's header, value). */
#define ZSTD_CONSTANTS(X)                                                                          \
  X(ZSTD_c_hashLog, 102)                                                                           \
  X(ZSTD_c_literalCompressionMode, 1002)                                                           \
  X(ZSTD_c_minMatch, 105)                                                                          \
  X(ZSTD_c_strategy, 107)                                                                          \
  X(ZSTD_c_targetLength, 106)                                                                      \
  X(ZSTD_fast, 1)                                                                                  \
  X(ZSTD_ps_enable, 1)

/* Each is X(result, name, parameters). */
#define ZSTD_FUNCTIONS(X)                                                                          \
  X(size_t, ZSTD_CCtx_setParameter, (struct ZSTD_CCtx_s *, unsigned, int))                         \
  X(size_t, ZSTD_compress2, (struct ZSTD_CCtx_s *, void *, size_t, const void *, size_t))          \
  X(struct ZSTD_CCtx_s *, ZSTD_createCCtx, (void))                                                 \
  X(struct ZSTD_DCtx_s *, ZSTD_createDCtx, (void))                                                 \
  X(size_t, ZSTD_decompressDCtx, (struct ZSTD_DCtx_s *, void *, size_t, const void *, size_t))     \
  X(size_t, ZSTD_findFrameCompressedSize, (const void *, size_t))                                  \
  X(size_t, ZSTD_freeCCtx, (struct ZSTD_CCtx_s *))                                                 \
  X(size_t, ZSTD_freeDCtx, (struct ZSTD_DCtx_s *))

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declared */
#define ZSTD_ENUMERATOR(name, value) ECCL_##name = (value),
#define ZSTD_POINTER(result, name, parameters) result(*name) parameters;
/* NOLINTEND(bugprone-macro-parentheses) */

enum { ZSTD_CONSTANTS(ZSTD_ENUMERATOR) };

#endif
