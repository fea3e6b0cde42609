/* Describes MPI's datatypes, and maps its reductions to ECCL's, for buffer.c and reductions.c. The
 * table of predefined types is filled in MPI_Init and is read-only afterwards. */
#ifndef ECCL_MPI_DATATYPE_H
#define ECCL_MPI_DATATYPE_H

#include "bridge.h"

#include <stdint.h>

struct datatype {
  MPI_Datatype handle;
  size_t size;              /* the bytes of data in one element */
  ptrdiff_t extent;         /* the bytes from one element to the next */
  bool is_contiguous;       /* the data lies in memory in order and without gaps */
  bool has_gap_only_at_end; /* of each element, as MPI_DOUBLE_INT has */
};

struct reduction {
  ecclDataType_t type;
  ecclRedOp_t op;
  size_t size;
};

void datatypes_start(void);
/* A hash of the predefined types' sizes. Ranks can exchange data as bytes only if these agree. */
uint64_t datatypes_hash(void);

/* Returns false if the handle is not valid. */
bool datatype_describe(MPI_Datatype handle, struct datatype *datatype);

enum reduction_method {
  REDUCTION_DECLINED, /* the standard does not define it, or the bridge does not know the type */
  REDUCTION_NATIVE,   /* ECCL computes the same result as MPI, with what is now in `reduction` */
  REDUCTION_GATHERED, /* only MPI has the operator; see gathered_reduction.h */
};

enum reduction_method datatype_find_reduction(MPI_Datatype handle, MPI_Op op,
                                              struct reduction *reduction);

#endif
