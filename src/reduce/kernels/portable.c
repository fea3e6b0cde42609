/* The kernels for any processor, in whatever 16-byte vectors the compiler has. */
#define ISA reduce_portable
#define ISA_NAME "portable"
#define VECTOR_BYTES 16

#include "reduce/kernels/table.h"

SPECIALISED vector vector_load_lanes(const char *address, size_t bytes) {
  vector value = {0};
  memcpy(&value, address, bytes);
  return value;
}

SPECIALISED void vector_store_lanes(char *address, vector value, size_t bytes) {
  memcpy(address, &value, bytes);
}

static inline bool vector_any_nan(vector_float32 a, vector_float32 b, vector_float32 c,
                                  vector_float32 d) {
  vector_uint64 is_nan =
      (vector_uint64)(VECTOR_IS_NAN(a) | VECTOR_IS_NAN(b) | VECTOR_IS_NAN(c) | VECTOR_IS_NAN(d));
  return (is_nan[0] | is_nan[1]) != 0;
}

static inline vector vector_lower_halves(vector even, vector odd) {
  return (even & 0xffff) | (odd << 16);
}

static inline vector vector_upper_halves(vector even, vector odd) {
  return (even >> 16) | (odd & 0xffff0000);
}

static inline vector vector_from_uint8(vector packed) {
  vector_uint8 zero = {0};
  return vector_from_uint16((vector)__builtin_shufflevector(
      (vector_uint8)packed, zero, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23));
}

static inline vector vector_to_uint8(vector lanes) {
  vector_uint8 bytes = (vector_uint8)vector_to_uint16(lanes);
  return (vector)__builtin_shufflevector(bytes, bytes, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22,
                                         24, 26, 28, 30);
}

static inline vector vector_from_uint16(vector packed) {
  vector_uint16 zero = {0};
  return (vector)__builtin_shufflevector((vector_uint16)packed, zero, 0, 8, 1, 9, 2, 10, 3, 11);
}

static inline vector vector_to_uint16(vector lanes) {
  vector_uint16 zero = {0};
  return (vector)__builtin_shufflevector((vector_uint16)lanes, zero, 0, 2, 4, 6, 8, 10, 12, 14);
}

static inline vector vector_from_float16(vector packed) {
  return minifloat_widen(minifloat_float16, vector_from_uint16(packed));
}

static inline vector vector_to_float16(vector lanes) {
  return vector_to_uint16(minifloat_round(minifloat_float16, lanes));
}

static inline vector vector_load_float16(const char *address) {
  return vector_from_float16(vector_load(address, VECTOR_BYTES / 2));
}

static inline vector vector_join(vector low, vector high) {
  return (vector)(vector_uint64){((vector_uint64)low)[0], ((vector_uint64)high)[0]};
}
