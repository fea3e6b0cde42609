/* Reductions through the bridge and through MPI itself, on values for which any order is exact. */
#include "unmodified.h"

#include <stdint.h>
#include <string.h>

enum reduction {
  ALLREDUCE,
  REDUCE,
  REDUCE_SCATTER_BLOCK,
  REDUCE_SCATTER,
  SCAN,
  EXSCAN,
  REDUCTIONS
};
enum kind { INTEGER, REAL, COMPLEX, BOOLEAN, BYTE };

#define COUNT 5
#define ELEMENTS (2 * COUNT * MAX_RANKS)

struct params {
  enum reduction reduction;
  bool in_place;
  MPI_Datatype type;
  enum kind kind;
  MPI_Op op;
};

union elements {
  char bytes[16 * ELEMENTS];
  float floats[2 * ELEMENTS];
  double doubles[2 * ELEMENTS];
};

/* Minima and maxima get negative inputs, which tell signed types from unsigned ones. Sums get no
 * negative inputs, because Open MPI saturates sums of narrow types. */
static void fill(const struct params *params, size_t size, union elements *elements) {
  size_t part = params->kind == COMPLEX ? size / 2 : size;
  memset(elements, 0, sizeof *elements);
  for (int i = 0; i < 2 * ELEMENTS && (size_t)(i + 1) * part <= sizeof *elements; i++) {
    int64_t value = (i / (world_rank + 1) + world_rank) % (params->kind == BOOLEAN ? 2 : 3);
    value -= params->op == MPI_MAX || params->op == MPI_MIN;
    if (params->kind != REAL && params->kind != COMPLEX)
      memcpy(elements->bytes + (size_t)i * part, &value, part);
    else if (part == sizeof(float))
      elements->floats[i] = (float)value;
    else
      elements->doubles[i] = (double)value;
  }
}

/* Returns how many elements of `recv` are defined. */
static int reduce(const struct params *params, void *send, void *recv, bool is_reference) {
  MPI_Comm comm = MPI_COMM_WORLD;
  bool is_root = world_rank == 0;
  void *own = params->in_place ? MPI_IN_PLACE : send;
  int counts[MAX_RANKS];
  for (int peer = 0; peer < world_size; peer++)
    counts[peer] = (peer + 1) % 3 * COUNT;
  switch (params->reduction) {
  case ALLREDUCE:
    CALL(is_reference, MPI_Allreduce, own, recv, COUNT, params->type, params->op, comm);
    return ELEMENTS;
  case REDUCE:
    CALL(is_reference, MPI_Reduce, is_root ? own : send, is_root ? recv : NULL, COUNT, params->type,
         params->op, 0, comm);
    return ELEMENTS;
  case REDUCE_SCATTER_BLOCK:
    CALL(is_reference, MPI_Reduce_scatter_block, own, recv, COUNT, params->type, params->op, comm);
    return params->in_place ? COUNT : ELEMENTS;
  case SCAN:
    CALL(is_reference, MPI_Scan, own, recv, COUNT, params->type, params->op, comm);
    return ELEMENTS;
  case EXSCAN:
    CALL(is_reference, MPI_Exscan, own, recv, COUNT, params->type, params->op, comm);
    return is_root ? 0 : ELEMENTS;
  default:
    CALL(is_reference, MPI_Reduce_scatter, own, recv, counts, params->type, params->op, comm);
    return params->in_place ? counts[world_rank] : ELEMENTS;
  }
}

static void compare(const struct params *params) {
  int size = 0;
  MPI_Type_size(params->type, &size);
  union elements send;
  union elements results[2];
  int defined = 0;
  for (int is_reference = 0; is_reference < 2; is_reference++) {
    fill(params, (size_t)size, &send);
    results[is_reference] = send;
    defined = reduce(params, &send, &results[is_reference], is_reference);
  }
  /* MPI may use the rest of an in-place buffer as scratch space, but programs expect it not to. */
  size_t bytes = (size_t)defined * (size_t)size;
  if (memcmp(results[0].bytes, results[1].bytes, bytes) == 0 &&
      memcmp(results[0].bytes + bytes, send.bytes + bytes, sizeof send - bytes) == 0)
    return;
  char name[MPI_MAX_OBJECT_NAME];
  MPI_Type_get_name(params->type, name, &size);
  case_fail("reduction %d of %s with operation %#x differs %s", params->reduction, name,
            (unsigned)MPI_Op_c2f(params->op), params->in_place ? "in place" : "out of place");
}

void test_reductions(void) {
  MPI_Datatype f90_real;
  MPI_Datatype f90_complex;
  MPI_Datatype f90_integer;
  MPI_Type_create_f90_real(12, 100, &f90_real);
  MPI_Type_create_f90_complex(6, 30, &f90_complex);
  MPI_Type_create_f90_integer(9, &f90_integer);
  const struct {
    enum kind kind;
    MPI_Op ops[8];
    MPI_Datatype types[24];
  } families[] = {
      {INTEGER,
       {MPI_SUM, MPI_PROD, MPI_MAX, MPI_MIN, MPI_BAND, MPI_BOR, MPI_BXOR},
       {MPI_INT, MPI_LONG, MPI_LONG_LONG, MPI_SHORT, MPI_SIGNED_CHAR, MPI_INT8_T, MPI_INT16_T,
        MPI_INT32_T, MPI_INT64_T, MPI_INTEGER, MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4,
        MPI_INTEGER8, f90_integer}},
      {INTEGER,
       {MPI_SUM, MPI_PROD, MPI_BAND, MPI_BOR, MPI_BXOR},
       {MPI_UNSIGNED, MPI_UNSIGNED_LONG, MPI_UNSIGNED_LONG_LONG, MPI_UNSIGNED_SHORT,
        MPI_UNSIGNED_CHAR, MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T}},
      {REAL,
       {MPI_SUM, MPI_PROD, MPI_MAX, MPI_MIN},
       {MPI_FLOAT, MPI_DOUBLE, MPI_REAL, MPI_DOUBLE_PRECISION, MPI_REAL4, MPI_REAL8, f90_real}},
      {COMPLEX,
       {MPI_SUM},
       {MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX, MPI_COMPLEX, MPI_DOUBLE_COMPLEX, MPI_COMPLEX8,
        MPI_COMPLEX16, f90_complex}},
      {BOOLEAN, {MPI_LAND, MPI_LOR, MPI_LXOR}, {MPI_C_BOOL, MPI_LOGICAL}},
      {INTEGER, {MPI_LAND, MPI_LOR, MPI_LXOR}, {MPI_INT, MPI_UINT8_T}},
      {BYTE, {MPI_BAND, MPI_BOR, MPI_BXOR}, {MPI_BYTE}},
  };
  int turn = 0;
  for (int family = 0; family < LENGTH(families); family++)
    for (const MPI_Datatype *type = families[family].types; *type; type++)
      for (const MPI_Op *op = families[family].ops; *op; op++, turn++)
        compare(&(struct params){turn % REDUCTIONS, turn / REDUCTIONS % 2, *type,
                                 families[family].kind, *op});

  /* MPI is no reference here: some versions compare unsigned types as signed. */
  for (const MPI_Datatype *type = families[1].types; *type; type++) {
    uint64_t least = world_rank ? UINT64_MAX : 1;
    SERVED(MPI_Allreduce(MPI_IN_PLACE, &least, 1, *type, MPI_MIN, MPI_COMM_WORLD));
    EXPECT((uint8_t)least == 1);
  }
}

/* ---- Operations that only MPI has ---- */

/* What lies between a pair's parts, or after them, belongs to the program. */
static void check_locations(void) {
  struct {
    double value;
    int rank, untouched;
  } pairs[] = {{world_rank - world_rank % 2, world_rank, 7}, {-world_rank, world_rank, 8}};
  MPI_Comm comm = MPI_COMM_WORLD;
  SERVED(MPI_Allreduce(MPI_IN_PLACE, pairs, 2, MPI_DOUBLE_INT, MPI_MINLOC, comm));
  EXPECT(pairs[0].value == 0 && pairs[0].rank == 0 && pairs[0].untouched == 7);
  EXPECT(pairs[1].rank == world_size - 1 && pairs[1].untouched == 8);

  struct {
    short value, untouched;
    int rank;
  } narrow = {(short)world_rank, 9, 10 + world_rank};
  SERVED(MPI_Scan(MPI_IN_PLACE, &narrow, 1, MPI_SHORT_INT, MPI_MINLOC, comm));
  EXPECT(narrow.value == 0 && narrow.untouched == 9 && narrow.rank == 10);

  double fortran[] = {world_rank, world_rank};
  SERVED(MPI_Allreduce(MPI_IN_PLACE, fortran, 1, MPI_2DOUBLE_PRECISION, MPI_MAXLOC, comm));
  EXPECT(fortran[1] == world_size - 1);
}

static _Thread_local int digit_stride;

/* Joins two decimal numbers. An element is the number and ten to the power of its length, with
 * `digit_stride` ints from each to the next. On any other thread that would be 0. */
// NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature.
static void join_digits(void *earlier, void *later, int *count, MPI_Datatype *type) {
  (void)type;
  const int *left = earlier;
  int *right = later;
  for (int i = 0, step = digit_stride; i < *count; i++, left += 2 * step, right += 2 * step) {
    right[0] += left[0] * right[step];
    right[step] *= left[step];
  }
}

/* MPI is no reference here: MPICH 4.0 writes out of bounds if the type has gaps. */
static void check_digits(const struct params *params, int stride) {
  int send[4 * ELEMENTS];
  int recv[LENGTH(send)];
  for (int i = 0; i < LENGTH(send); i++)
    send[i] = recv[i] = i % (2 * stride) == stride ? 10 : (i + world_rank) % 10;
  reduce(params, send, recv, false);

  enum reduction reduction = params->reduction;
  int terms = reduction >= SCAN ? world_rank + (reduction == SCAN) : world_size;
  int count = (reduction == REDUCE && world_rank) || !terms ? 0 : COUNT;
  int first = reduction == REDUCE_SCATTER_BLOCK ? world_rank * COUNT : 0;
  for (int peer = 0; reduction == REDUCE_SCATTER && peer <= world_rank; peer++) {
    first += peer % 3 * COUNT;
    count = (peer + 1) % 3 * COUNT;
  }
  for (int i = 0; i < count; i++) {
    int expected = 0;
    for (int rank = 0; rank < terms; rank++)
      expected = 10 * expected + (2 * stride * (first + i) + rank) % 10;
    EXPECT(recv[2 * stride * i] == expected);
  }
  for (int i = 0; i < LENGTH(send); i++)
    EXPECT((i < 2 * stride * count && i % stride == 0) || recv[i] == send[i]);
}

static void check_function(MPI_Op op, int stride) {
  MPI_Datatype spaced;
  MPI_Datatype element;
  MPI_Type_create_resized(MPI_INT, 0, stride * (MPI_Aint)sizeof(int), &spaced);
  MPI_Type_contiguous(2, stride == 1 ? MPI_INT : spaced, &element);
  MPI_Type_commit(&element);
  digit_stride = stride;
  for (int turn = 0; turn < 2 * REDUCTIONS; turn++)
    check_digits(&(struct params){turn / 2, turn % 2, element, INTEGER, op}, stride);
  MPI_Type_free(&element);
  MPI_Type_free(&spaced);
}

void test_gathered_reductions(void) {
  check_locations();
  MPI_Op op;
  MPI_Op_create(join_digits, false, &op);
  check_function(op, 1);
  check_function(op, 2);
  MPI_Op_free(&op);
  long double precise = 1 + 0x1p-60L;
  SERVED(MPI_Allreduce(MPI_IN_PLACE, &precise, 1, MPI_LONG_DOUBLE, MPI_MAX, MPI_COMM_WORLD));
  EXPECT(precise == 1 + 0x1p-60L);
}

void test_declined(void) {
  static int too_long[100000];
  too_long[0] = 1 << world_rank;
  DECLINED(MPI_Scan(MPI_IN_PLACE, too_long, LENGTH(too_long), MPI_INT, MPI_LOR, MPI_COMM_WORLD));
  EXPECT(too_long[0] == 1);
  int result = 0;
  DECLINED(MPI_Allreduce(&world_rank, &result, 1, MPI_INT, MPI_SUM, MPI_COMM_SELF));
  EXPECT(result == world_rank);

  MPI_Comm inter = case_intercommunicator();
  DECLINED(MPI_Allreduce(&world_rank, &result, 1, MPI_INT, MPI_MIN, inter));
  EXPECT(result == 1 - world_rank % 2);
  MPI_Comm_free(&inter);
}
