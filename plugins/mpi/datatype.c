#include "datatype.h"

/* ---- Predefined types ---- */

/* MPI defines the logical operations for C's integers, and not for OTHER_SIGNED ones. */
enum type_class {
  SIGNED,
  UNSIGNED,
  OTHER_SIGNED,
  REAL,
  COMPLEX,
  BOOLEAN,
  LOGICAL,
  PAIR,
  BYTE,
  TEXT
};

/* The search is linear, so the commonest types come first. The sizes come from MPI, because the
 * sizes of Fortran's types depend on its compiler. */
static struct predefined {
  MPI_Datatype handle;
  enum type_class type_class;
  int size, extent;
} predefined[64];
static size_t predefined_count;

static void add_predefined(enum type_class type_class, MPI_Datatype handle) {
  int size = 0;
  MPI_Aint lower_bound = 0;
  MPI_Aint extent = 0;
  if (handle != MPI_DATATYPE_NULL && PMPI_Type_size(handle, &size) == MPI_SUCCESS && size > 0 &&
      PMPI_Type_get_extent(handle, &lower_bound, &extent) == MPI_SUCCESS)
    predefined[predefined_count++] = (struct predefined){handle, type_class, size, (int)extent};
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
  add_predefined(OTHER_SIGNED, MPI_INTEGER);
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
  add_predefined(LOGICAL, MPI_LOGICAL);
  add_predefined(PAIR, MPI_DOUBLE_INT);
  add_predefined(PAIR, MPI_2DOUBLE_PRECISION);
  add_predefined(PAIR, MPI_2INT);
  add_predefined(PAIR, MPI_2INTEGER);
  add_predefined(PAIR, MPI_2REAL);
  add_predefined(PAIR, MPI_FLOAT_INT);
  add_predefined(PAIR, MPI_LONG_INT);
  add_predefined(PAIR, MPI_SHORT_INT);
  add_predefined(OTHER_SIGNED, MPI_AINT);
  add_predefined(OTHER_SIGNED, MPI_OFFSET);
  add_predefined(OTHER_SIGNED, MPI_COUNT);
  add_predefined(BOOLEAN, MPI_CXX_BOOL);
  add_predefined(COMPLEX, MPI_CXX_DOUBLE_COMPLEX);
  add_predefined(COMPLEX, MPI_CXX_FLOAT_COMPLEX);
  add_predefined(REAL, MPI_LONG_DOUBLE);
  /* An MPI without Fortran may lack these. */
#ifdef MPI_REAL8
  add_predefined(REAL, MPI_REAL8);
  add_predefined(REAL, MPI_REAL4);
  add_predefined(OTHER_SIGNED, MPI_INTEGER8);
  add_predefined(OTHER_SIGNED, MPI_INTEGER4);
  add_predefined(OTHER_SIGNED, MPI_INTEGER2);
  add_predefined(OTHER_SIGNED, MPI_INTEGER1);
  add_predefined(COMPLEX, MPI_COMPLEX16);
  add_predefined(COMPLEX, MPI_COMPLEX8);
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

static bool is_predefined(int combiner) {
  return combiner == MPI_COMBINER_NAMED || combiner == MPI_COMBINER_F90_REAL ||
         combiner == MPI_COMBINER_F90_COMPLEX || combiner == MPI_COMBINER_F90_INTEGER;
}

/* A type without gaps is not always contiguous, because it can list its parts in any order. */
static bool keeps_order(MPI_Datatype handle) {
  MPI_Datatype inner = MPI_DATATYPE_NULL;
  if (is_predefined(decode(handle, &inner)))
    return true;
  if (inner == MPI_DATATYPE_NULL)
    return false;
  bool is_in_order = keeps_order(inner);
  if (!is_predefined(decode(inner, NULL)))
    PMPI_Type_free(&inner);
  return is_in_order;
}

bool datatype_describe(MPI_Datatype handle, struct datatype *datatype) {
  const struct predefined *known = find_predefined(handle);
  if (known) {
    *datatype =
        (struct datatype){handle, (size_t)known->size, known->extent, known->size == known->extent,
                          .has_gap_only_at_end = handle != MPI_SHORT_INT};
    return true;
  }
  MPI_Count size = 0;
  MPI_Count lower_bound = 0;
  MPI_Count extent = 0;
  if (handle == MPI_DATATYPE_NULL || PMPI_Type_size_x(handle, &size) != MPI_SUCCESS ||
      PMPI_Type_get_extent_x(handle, &lower_bound, &extent) != MPI_SUCCESS)
    return false;
  *datatype = (struct datatype){handle, (size_t)size, (ptrdiff_t)extent,
                                .is_contiguous = size == extent && keeps_order(handle)};
  return true;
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
  enum type_class type_class = known->type_class == OTHER_SIGNED ? SIGNED : known->type_class;
  for (size_t i = 0; i < LENGTH(types); i++) {
    *type = types[i].type;
    if (types[i].type_class == type_class && types[i].size == known->size)
      return true;
  }
  return false;
}

/* Returns false for a type that is not predefined. */
static bool classify(MPI_Datatype handle, struct predefined *known) {
  const struct predefined *listed = find_predefined(handle);
  if (listed) {
    *known = *listed;
    return true;
  }
  int combiner = handle == MPI_DATATYPE_NULL ? MPI_UNDEFINED : decode(handle, NULL);
  if (combiner == MPI_COMBINER_NAMED || !is_predefined(combiner))
    return false;
  known->type_class = combiner == MPI_COMBINER_F90_REAL ? REAL : COMPLEX;
  if (combiner == MPI_COMBINER_F90_INTEGER)
    known->type_class = OTHER_SIGNED;
  return PMPI_Type_size(handle, &known->size) == MPI_SUCCESS;
}

enum {
  C_INTEGERS = 1 << SIGNED | 1 << UNSIGNED,
  INTEGERS = C_INTEGERS | 1 << OTHER_SIGNED,
  ORDERED = INTEGERS | 1 << REAL,
  BITS = INTEGERS | 1 << BYTE,
  TRUTH_VALUES = C_INTEGERS | 1 << BOOLEAN | 1 << LOGICAL
};

/* ECCL's complex product treats infinities otherwise than C's, and the value of Fortran's .TRUE.
 * depends on the compiler. So those stay with MPI's operators. */
static const struct operation {
  MPI_Op handle;
  unsigned defined_for; /* the type classes that the MPI standard allows */
  unsigned native_for;  /* those for which `op` gives the same result */
  ecclRedOp_t op;
} operations[] = {
    {MPI_SUM, ORDERED | 1 << COMPLEX, ORDERED | 1 << COMPLEX, ecclSum},
    {MPI_MAX, ORDERED, ORDERED, ecclMax},
    {MPI_MIN, ORDERED, ORDERED, ecclMin},
    {MPI_PROD, ORDERED | 1 << COMPLEX, ORDERED, ecclProd},
    {MPI_BAND, BITS, BITS, ecclBitAnd},
    {MPI_BOR, BITS, BITS, ecclBitOr},
    {MPI_BXOR, BITS, BITS, ecclBitXor},
    {MPI_LAND, TRUTH_VALUES, 1 << BOOLEAN, ecclMin},
    {MPI_LOR, TRUTH_VALUES, 1 << BOOLEAN, ecclMax},
    {MPI_LXOR, .defined_for = TRUTH_VALUES},
    {MPI_MAXLOC, .defined_for = 1 << PAIR},
    {MPI_MINLOC, .defined_for = 1 << PAIR},
    {.handle = MPI_REPLACE},
    {.handle = MPI_NO_OP},
    {.handle = MPI_OP_NULL},
};

enum reduction_method datatype_find_reduction(MPI_Datatype handle, MPI_Op op,
                                              struct reduction *reduction) {
  const struct operation *found = operations;
  while (found->handle != op)
    if (++found == operations + LENGTH(operations))
      return REDUCTION_GATHERED;
  struct predefined known;
  if (!classify(handle, &known) || !(found->defined_for & 1U << known.type_class))
    return REDUCTION_DECLINED;
  reduction->size = (size_t)known.size;
  reduction->op = found->op;
  bool is_native =
      found->native_for & 1U << known.type_class && find_type(&known, &reduction->type);
  return is_native ? REDUCTION_NATIVE : REDUCTION_GATHERED;
}
