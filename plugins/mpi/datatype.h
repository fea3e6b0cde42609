/* What the bridge needs to know of MPI's datatypes and operations. */
#ifndef ECCL_MPI_DATATYPE_H
#define ECCL_MPI_DATATYPE_H

#include "bridge.h"

#include <stdint.h>

struct datatype {
  MPI_Datatype handle;
  size_t size;        /* of one element's data */
  ptrdiff_t extent;   /* from one element to the next */
  bool is_contiguous; /* elements lie in memory as they travel: in order and without gaps */
};

struct reduction {
  ecclDataType_t type;
  ecclRedOp_t op;
  size_t size;
};

void datatypes_start(void);
/* Of the predefined types' sizes, which ranks must share to exchange data as bytes. */
uint64_t datatypes_hash(void);

/* False if the handle is not valid. */
bool datatype_describe(MPI_Datatype handle, struct datatype *datatype);

/* False unless ECCL computes what MPI would. */
bool datatype_find_reduction(MPI_Datatype handle, MPI_Op op, struct reduction *reduction);

#endif
