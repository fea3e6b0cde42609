/* Preloaded into eccl-perf: flips one bit in the last float of rank 1's all-reduce results. */
#include <dlfcn.h>
#include <eccl.h>

#define NEXT(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

ecclResult_t ecclAllReduce(const void *send, void *recv, size_t count, ecclDataType_t type,
                           ecclRedOp_t op, ecclComm_t comm, ecclStream_t stream) {
  ecclResult_t result = NEXT(ecclAllReduce)(send, recv, count, type, op, comm, stream);
  int rank = 0;
  NEXT(ecclCommUserRank)(comm, &rank);
  if (rank == 1 && count > 0)
    ((unsigned char *)recv)[(count - 1) * sizeof(float)] ^= 1;
  return result;
}
