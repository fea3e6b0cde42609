#include "datatype.h"

/* ---- Predefined types ---- */

enum type_class { SIGNED, UNSIGNED, REAL, COMPLEX, BOOLEAN, BYTE, TEXT };

/* The search is linear, so the commonest types come first. The sizes come from MPI, because the
 * sizes of Fortran's types depend on its compiler. */
static struct predefined {
  MPI_Datatype handle;
  enum type_class type_class;
  int size;
} predefined[40];
static size_t predefined_count;

static void add_predefined(enum type_class type_class, MPI_Datatype handle) {
  int size = 0;
  if (handle != MPI_DATATYPE_NULL && PMPI_Type_size(handle, &size) == MPI_SUCCESS && size > 0)
    predefined[predefined_count++] = (struct predefined){handle, type_class, size};
}

void datatypes_start(void) {
  add_predefined(REAL, MPI_DOUBLE);
  add_predefined(SIGNED, MPI_INT);
  add_predefined(BYTE, MPI_BYTE);
  add_predefined(REAL, MPI_FLOAT);
  add_predefined(TEXT, MPI_CHAR);
  add_predefined(SIGNED, MPI_LONG);
  add_predefined(SIGNED, MPI_LONG_LONG);
  add_predefined(REAL, MPI_DOUBLE_PRECISION);
  add_predefined(SIGNED, MPI_INTEGER);
  add_predefined(REAL, MPI_REAL);
  add_predefined(UNSIGNED, MPI_UNSIGNED);
  add_predefined(UNSIGNED, MPI_UNSIGNED_LONG);
  add_predefined(UNSIGNED, MPI_UNSIGNED_LONG_LONG);
  add_predefined(SIGNED, MPI_INT64_T);
  add_predefined(SIGNED, MPI_INT32_T);
  add_predefined(SIGNED, MPI_INT16_T);
  add_predefined(SIGNED, MPI_INT8_T);
  add_predefined(UNSIGNED, MPI_UINT64_T);
  add_predefined(UNSIGNED, MPI_UINT32_T);
  add_predefined(UNSIGNED, MPI_UINT16_T);
  add_predefined(UNSIGNED, MPI_UINT8_T);
  add_predefined(SIGNED, MPI_SHORT);
  add_predefined(UNSIGNED, MPI_UNSIGNED_SHORT);
  add_predefined(SIGNED, MPI_SIGNED_CHAR);
  add_predefined(UNSIGNED, MPI_UNSIGNED_CHAR);
  add_predefined(BOOLEAN, MPI_C_BOOL);
  add_predefined(COMPLEX, MPI_C_DOUBLE_COMPLEX);
  add_predefined(COMPLEX, MPI_C_FLOAT_COMPLEX);
  add_predefined(COMPLEX, MPI_DOUBLE_COMPLEX);
  add_predefined(COMPLEX, MPI_COMPLEX);
#if defined(MPI_REAL8) && defined(MPI_REAL4) && defined(MPI_INTEGER8) && defined(MPI_INTEGER4)
  add_predefined(REAL, MPI_REAL8);
  add_predefined(REAL, MPI_REAL4);
  add_predefined(SIGNED, MPI_INTEGER8);
  add_predefined(SIGNED, MPI_INTEGER4);
#endif
}

uint64_t datatypes_hash(void) {
  uint64_t hash = 0;
  for (size_t i = 0; i < predefined_count; i++)
    hash = hash * 31 + (uint64_t)predefined[i].size;
  return hash;
}

static const struct predefined *find_predefined(MPI_Datatype handle) {
  for (size_t i = 0; i < predefined_count; i++)
    if (predefined[i].handle == handle)
      return &predefined[i];
  return NULL;
}

/* ---- Reductions ---- */

static bool find_type(const struct predefined *known, ecclDataType_t *type) {
  static const struct {
    enum type_class type_class;
    int size;
    ecclDataType_t type;
  } types[] = {
      {REAL, 8, ecclFloat64},   {REAL, 4, ecclFloat32},      {SIGNED, 4, ecclInt32},
      {SIGNED, 8, ecclInt64},   {UNSIGNED, 4, ecclUint32},   {UNSIGNED, 8, ecclUint64},
      {SIGNED, 2, ecclInt16},   {UNSIGNED, 2, ecclUint16},   {SIGNED, 1, ecclInt8},
      {UNSIGNED, 1, ecclUint8}, {COMPLEX, 8, ecclComplex64}, {COMPLEX, 16, ecclComplex128},
      {BOOLEAN, 1, ecclBool},   {BYTE, 1, ecclUint8},
  };
  for (size_t i = 0; i < LENGTH(types); i++) {
    *type = types[i].type;
    if (types[i].type_class == known->type_class && types[i].size == known->size)
      return true;
  }
  return false;
}

/* Each operation lists the type classes for which the MPI standard defines it. The complex product
 * is left to MPI, because C treats infinities in it differently from ECCL. */
static bool find_op(enum type_class type_class, MPI_Op handle, ecclRedOp_t *op) {
  enum { INTEGERS = 1 << SIGNED | 1 << UNSIGNED, ORDERED = INTEGERS | 1 << REAL };
  static const struct {
    MPI_Op handle;
    unsigned type_classes;
    ecclRedOp_t op;
  } ops[] = {
      {MPI_SUM, ORDERED | 1 << COMPLEX, ecclSum},
      {MPI_MAX, ORDERED, ecclMax},
      {MPI_MIN, ORDERED, ecclMin},
      {MPI_PROD, ORDERED, ecclProd},
      {MPI_BAND, INTEGERS | 1 << BYTE, ecclBitAnd},
      {MPI_BOR, INTEGERS | 1 << BYTE, ecclBitOr},
      {MPI_BXOR, INTEGERS | 1 << BYTE, ecclBitXor},
      {MPI_LAND, 1 << BOOLEAN, ecclMin},
      {MPI_LOR, 1 << BOOLEAN, ecclMax},
  };
  for (size_t i = 0; i < LENGTH(ops); i++) {
    *op = ops[i].op;
    if (ops[i].handle == handle)
      return ops[i].type_classes & 1U << type_class;
  }
  return false;
}

bool datatype_find_reduction(MPI_Datatype handle, MPI_Op op, struct reduction *reduction) {
  const struct predefined *known = find_predefined(handle);
  if (!known)
    return false;
  reduction->size = (size_t)known->size;
  return find_op(known->type_class, op, &reduction->op) && find_type(known, &reduction->type);
}

/* ---- Layout ---- */

/* Returns the combiner that made a type. For a duplicate or a contiguous run, `inner` gets the type
 * that is repeated. */
static int decode(MPI_Datatype handle, MPI_Datatype *inner) {
  int combiner = MPI_UNDEFINED;
  int repeats = 0;
#if MPI_VERSION >= 4
  MPI_Count lengths[4];
  MPI_Count large_repeats = 0;
  PMPI_Type_get_envelope_c(handle, lengths, lengths + 1, lengths + 2, lengths + 3, &combiner);
  if (inner && (combiner == MPI_COMBINER_DUP || combiner == MPI_COMBINER_CONTIGUOUS))
    PMPI_Type_get_contents_c(handle, lengths[0], 0, lengths[2], 1, &repeats, NULL, &large_repeats,
                             inner);
#else
  int lengths[3];
  PMPI_Type_get_envelope(handle, lengths, lengths + 1, lengths + 2, &combiner);
  if (inner && (combiner == MPI_COMBINER_DUP || combiner == MPI_COMBINER_CONTIGUOUS))
    PMPI_Type_get_contents(handle, lengths[0], 0, 1, &repeats, NULL, inner);
#endif
  return combiner;
}

/* A type without gaps is not always contiguous, because it can list its parts in any order. */
static bool keeps_order(MPI_Datatype handle) {
  MPI_Datatype inner = MPI_DATATYPE_NULL;
  if (decode(handle, &inner) == MPI_COMBINER_NAMED)
    return true;
  if (inner == MPI_DATATYPE_NULL)
    return false;
  bool is_in_order = keeps_order(inner);
  int combiner = decode(inner, NULL);
  bool is_predefined = combiner == MPI_COMBINER_NAMED || combiner == MPI_COMBINER_F90_REAL ||
                       combiner == MPI_COMBINER_F90_COMPLEX || combiner == MPI_COMBINER_F90_INTEGER;
  if (!is_predefined)
    PMPI_Type_free(&inner);
  return is_in_order;
}

bool datatype_describe(MPI_Datatype handle, struct datatype *datatype) {
  const struct predefined *known = find_predefined(handle);
  if (known) {
    *datatype = (struct datatype){handle, (size_t)known->size, known->size, true};
    return true;
  }
  MPI_Count size = 0;
  MPI_Count lower_bound = 0;
  MPI_Count extent = 0;
  if (handle == MPI_DATATYPE_NULL || PMPI_Type_size_x(handle, &size) != MPI_SUCCESS ||
      PMPI_Type_get_extent_x(handle, &lower_bound, &extent) != MPI_SUCCESS)
    return false;
  *datatype = (struct datatype){handle, (size_t)size, (ptrdiff_t)extent,
                                size == extent && keeps_order(handle)};
  return true;
}
