#include "reduce/divide.h"

#include "reduce/type.h"

#include <string.h>

#define DEFINE_DIVIDE(name, element, arithmetic)                                                   \
  static void name(char *values, size_t count, int divisor) {                                      \
    for (size_t i = 0; i < count; i++) {                                                           \
      element value;                                                                               \
      memcpy(&value, values + i * sizeof value, sizeof value);                                     \
      value = (element)((arithmetic)value / (arithmetic)divisor);                                  \
      memcpy(values + i * sizeof value, &value, sizeof value);                                     \
    }                                                                                              \
  }

/* Up to 32 bits, a quotient of doubles truncates to the exact answer, and comes much sooner. */
DEFINE_DIVIDE(divide_int8, int8_t, double)
DEFINE_DIVIDE(divide_uint8, uint8_t, double)
DEFINE_DIVIDE(divide_int16, int16_t, double)
DEFINE_DIVIDE(divide_uint16, uint16_t, double)
DEFINE_DIVIDE(divide_int32, int32_t, double)
DEFINE_DIVIDE(divide_uint32, uint32_t, double)
DEFINE_DIVIDE(divide_int64, int64_t, int64_t)
DEFINE_DIVIDE(divide_uint64, uint64_t, uint64_t)

static void (*const dividers[TYPE_LIMIT])(char *values, size_t count, int divisor) = {
    [ecclInt8] = divide_int8,     [ecclUint8] = divide_uint8,   [ecclInt16] = divide_int16,
    [ecclUint16] = divide_uint16, [ecclInt32] = divide_int32,   [ecclUint32] = divide_uint32,
    [ecclInt64] = divide_int64,   [ecclUint64] = divide_uint64,
};

void reduce_divide_integers(ecclDataType_t type, void *values, size_t count, int divisor) {
  if (dividers[type])
    dividers[type](values, count, divisor);
}
