#include "reduce/type.h"

const struct type_traits type_traits[TYPE_LIMIT] = {
    [ecclInt8] = {"int8", 1, 1, 4, 0},
    [ecclUint8] = {"uint8", 1, 1, 4, 0},
    [ecclInt16] = {"int16", 2, 2, 4, 0},
    [ecclUint16] = {"uint16", 2, 2, 4, 0},
    [ecclInt32] = {"int32", 4, 4, 8, 0},
    [ecclUint32] = {"uint32", 4, 4, 8, 0},
    [ecclInt64] = {"int64", 8, 8, 16, 0},
    [ecclUint64] = {"uint64", 8, 8, 16, 0},
    [ecclBool] = {"bool", 1, 1, 0, 0},
    [ecclFloat8e4m3] = {"float8e4m3", 1, 4, 0, 1},
    [ecclFloat8e5m2] = {"float8e5m2", 1, 4, 0, 1},
    [ecclFloat16] = {"float16", 2, 4, 0, 2},
    [ecclBfloat16] = {"bfloat16", 2, 4, 0, 2},
    [ecclFloat32] = {"float32", 4, 4, 0, 4},
    [ecclFloat64] = {"float64", 8, 8, 0, 8},
    [ecclComplex64] = {"complex64", 8, 8, 0, 4},
    [ecclComplex128] = {"complex128", 16, 16, 0, 8},
};

static const char *const op_names[REDUCE_OP_LIMIT] = {
    [ecclSum] = "sum", [ecclProd] = "prod",     [ecclMax] = "max",     [ecclMin] = "min",
    [ecclAvg] = "avg", [ecclBitAnd] = "bitand", [ecclBitOr] = "bitor", [ecclBitXor] = "bitxor",
};

size_t type_size(ecclDataType_t type) {
  return (unsigned)type < TYPE_LIMIT ? type_traits[type].size : 0;
}

size_t type_float_size(ecclDataType_t type) {
  return (unsigned)type < TYPE_LIMIT ? type_traits[type].float_size : 0;
}

size_t type_accumulator_size(ecclDataType_t type, ecclRedOp_t op) {
  if ((unsigned)type >= TYPE_LIMIT)
    return 0;
  const struct type_traits *traits = &type_traits[type];
  return op == ecclAvg && traits->average_size ? traits->average_size : traits->accumulator_size;
}

const char *type_name(ecclDataType_t type) {
  return type_size(type) != 0 ? type_traits[type].name : "unknown";
}

const char *reduce_op_name(ecclRedOp_t op) {
  return (unsigned)op < REDUCE_OP_LIMIT && op_names[op] ? op_names[op] : "unknown";
}
