/* Packs and unpacks datatypes with gaps, mostly by having MPI copy them. It runs on the
 * program's threads, one at a time under a mutex in packing.c. */
#ifndef ECCL_MPI_PACKING_H
#define ECCL_MPI_PACKING_H

#include "datatype.h"

/* Both functions return false if MPI fails, as it does for a datatype that is not committed. */
bool packing_pack(const struct datatype *datatype, const void *elements, size_t count,
                  void *packed);
/* `bytes` may be too few to fill all elements. */
bool packing_unpack(const struct datatype *datatype, void *elements, size_t count,
                    const void *packed, size_t bytes);

#endif
