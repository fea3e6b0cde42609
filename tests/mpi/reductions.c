/* Reductions through the bridge and through MPI itself, on values for which any order is exact. */
#include "unmodified.h"

#include <stdint.h>
#include <string.h>

enum reduction { ALLREDUCE, REDUCE, REDUCE_SCATTER_BLOCK, REDUCE_SCATTER, REDUCTIONS };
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
  const struct {
    enum kind kind;
    MPI_Op ops[8];
    MPI_Datatype types[24];
  } families[] = {
      {INTEGER,
       {MPI_SUM, MPI_PROD, MPI_MAX, MPI_MIN, MPI_BAND, MPI_BOR, MPI_BXOR},
       {MPI_INT, MPI_LONG, MPI_LONG_LONG, MPI_SHORT, MPI_SIGNED_CHAR, MPI_INT8_T, MPI_INT16_T,
        MPI_INT32_T, MPI_INT64_T, MPI_INTEGER, MPI_INTEGER4, MPI_INTEGER8}},
      {INTEGER,
       {MPI_SUM, MPI_PROD, MPI_BAND, MPI_BOR, MPI_BXOR},
       {MPI_UNSIGNED, MPI_UNSIGNED_LONG, MPI_UNSIGNED_LONG_LONG, MPI_UNSIGNED_SHORT,
        MPI_UNSIGNED_CHAR, MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T}},
      {REAL,
       {MPI_SUM, MPI_PROD, MPI_MAX, MPI_MIN},
       {MPI_FLOAT, MPI_DOUBLE, MPI_REAL, MPI_DOUBLE_PRECISION, MPI_REAL4, MPI_REAL8}},
      {COMPLEX,
       {MPI_SUM},
       {MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX, MPI_COMPLEX, MPI_DOUBLE_COMPLEX}},
      {BOOLEAN, {MPI_LAND, MPI_LOR}, {MPI_C_BOOL}},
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

// NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature.
static void append_digit(void *earlier, void *later, int *count, MPI_Datatype *type) {
  (void)count, (void)type;
  *(int *)later |= *(int *)earlier << 1;
}

void test_declined(void) {
  MPI_Comm comm = MPI_COMM_WORLD;
  MPI_Op op;
  int result = 0;
  MPI_Op_create(append_digit, false, &op);
  DECLINED(MPI_Allreduce(&(int){world_rank == world_size - 1}, &result, 1, MPI_INT, op, comm));
  EXPECT(result == 1);
  MPI_Op_free(&op);

  int located[] = {world_rank, world_rank};
  DECLINED(MPI_Allreduce(MPI_IN_PLACE, located, 1, MPI_2INT, MPI_MAXLOC, comm));
  EXPECT(located[1] == world_size - 1);

  long double precise = 1 + 0x1p-60L;
  DECLINED(MPI_Allreduce(MPI_IN_PLACE, &precise, 1, MPI_LONG_DOUBLE, MPI_MAX, comm));
  EXPECT(precise == 1 + 0x1p-60L);

  DECLINED(MPI_Allreduce(&(int){1 << world_rank}, &result, 1, MPI_INT, MPI_LAND, comm));
  EXPECT(result == 1);
  DECLINED(MPI_Scan(&(int){1}, &result, 1, MPI_INT, MPI_SUM, comm));
  EXPECT(result == world_rank + 1);
  DECLINED(MPI_Allreduce(&world_rank, &result, 1, MPI_INT, MPI_SUM, MPI_COMM_SELF));
  EXPECT(result == world_rank);

  MPI_Comm inter = case_intercommunicator();
  DECLINED(MPI_Allreduce(&world_rank, &result, 1, MPI_INT, MPI_MIN, inter));
  EXPECT(result == 1 - world_rank % 2);
  MPI_Comm_free(&inter);
}
