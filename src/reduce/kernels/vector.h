/* Vectors of VECTOR_BYTES bytes, and the few primitives that each instruction set supplies. */
#ifndef ECCL_REDUCE_KERNELS_VECTOR_H
#define ECCL_REDUCE_KERNELS_VECTOR_H

#include "base/nontemporal.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "lanes are taken to be little-endian");

/* For functions that must be inlined, so that their constant arguments select the code. */
#ifdef __OPTIMIZE__
#define SPECIALISED static inline __attribute__((always_inline))
#else
#define SPECIALISED static inline
#endif

#define VECTOR_OF(lane) lane __attribute__((vector_size(VECTOR_BYTES)))
typedef VECTOR_OF(int8_t) vector_int8;
typedef VECTOR_OF(uint8_t) vector_uint8;
typedef VECTOR_OF(int16_t) vector_int16;
typedef VECTOR_OF(uint16_t) vector_uint16;
typedef VECTOR_OF(int32_t) vector_int32;
typedef VECTOR_OF(uint32_t) vector_uint32;
typedef VECTOR_OF(int64_t) vector_int64;
typedef VECTOR_OF(uint64_t) vector_uint64;
typedef VECTOR_OF(float) vector_float32;
typedef VECTOR_OF(double) vector_float64;

/* Functions pass vectors as this one type, and cast them to the lane type that they need. */
typedef vector_uint32 vector;

/* Move the low `bytes` of a vector, at any alignment: a power of two from 16 to all of it. */
SPECIALISED vector vector_load_lanes(const char *address, size_t bytes);
SPECIALISED void vector_store_lanes(char *address, vector value, size_t bytes);

static inline bool vector_any_nan(vector_float32 a, vector_float32 b, vector_float32 c,
                                  vector_float32 d);

/* Each 32-bit lane of the result has the lower (or upper) 16 bits of `even`, and above them the
 * same 16 bits of `odd`. */
static inline vector vector_lower_halves(vector even, vector odd);
static inline vector vector_upper_halves(vector even, vector odd);

/* Convert between 32-bit lanes and narrower ones, packed at the low end. The values must fit. */
static inline vector vector_from_uint8(vector packed);
static inline vector vector_to_uint8(vector lanes);
static inline vector vector_from_uint16(vector packed);
static inline vector vector_to_uint16(vector lanes);
static inline vector vector_from_float16(vector packed);
static inline vector vector_to_float16(vector lanes);
/* A conversion that reads memory itself spares the processor a shuffle. */
static inline vector vector_load_float16(const char *address);
/* The lower half of `low`, and above it that of `high`. */
static inline vector vector_join(vector low, vector high);

/* No load or store uses a mask, since a masked access still touches the next cache line, which a
 * peer may be writing. */
SPECIALISED vector vector_load(const char *address, size_t bytes) {
  uint64_t word = 0;
  if (bytes > sizeof word)
    return vector_load_lanes(address, bytes);
  memcpy(&word, address, bytes);
  return (vector)(vector_uint64){word};
}

SPECIALISED void vector_store(char *address, vector value, size_t bytes) {
  uint64_t word = ((vector_uint64)value)[0];
  if (bytes > sizeof word)
    vector_store_lanes(address, value, bytes);
  else
    memcpy(address, &word, bytes);
}

SPECIALISED void vector_store_nontemporal(char *address, vector value, size_t bytes) {
  vector_int64 words = (vector_int64)value;
#pragma GCC unroll 4
  for (size_t unit = 0; unit < VECTOR_BYTES / NONTEMPORAL_UNIT; unit++)
    if (unit < bytes / NONTEMPORAL_UNIT)
      nontemporal_store(address + unit * NONTEMPORAL_UNIT,
                        (nontemporal_unit){words[2 * unit], words[2 * unit + 1]});
}

static inline vector vector_of(uint32_t lane) {
  return (vector){0} + lane;
}

#define VECTOR_IS_NAN(lanes) ((lanes) != (lanes))

/* A macro, so that the mask keeps the lanes of its comparison and the compiler sees a blend. */
#define VECTOR_SELECT(mask, if_set, if_clear)                                                      \
  ((vector)(((mask) & (__typeof__(mask))(if_set)) | (~(mask) & (__typeof__(mask))(if_clear))))

#endif
