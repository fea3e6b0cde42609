/* When preloaded into a rank of eccl-info, flips a bit in every long message that it receives. */
#include <dlfcn.h>
#include <eccl.h>

ecclResult_t ecclRecv(void *buf, size_t count, ecclDataType_t type, int peer, ecclComm_t comm,
                      ecclStream_t stream) {
  __typeof__(ecclRecv) *real = (__typeof__(ecclRecv) *)dlsym(RTLD_NEXT, "ecclRecv");
  ecclResult_t result = real(buf, count, type, peer, comm, stream);
  if (count > 10000)
    ((char *)buf)[count] ^= 1;
  return result;
}
