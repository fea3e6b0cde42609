/* When preloaded into a rank of eccl-info, turns its first long send into a receive. Both ends of
 * that link then wait for each other. */
#include <dlfcn.h>
#include <eccl.h>
#include <stdbool.h>

ecclResult_t ecclSend(const void *buf, size_t count, ecclDataType_t type, int peer, ecclComm_t comm,
                      ecclStream_t stream) {
  static bool has_stalled;
  bool stalls = count > 10000 && !has_stalled;
  has_stalled |= stalls;
  void *real = dlsym(RTLD_NEXT, stalls ? "ecclRecv" : "ecclSend");
  return stalls ? ((__typeof__(ecclRecv) *)real)((void *)buf, count, type, peer, comm, stream)
                : ((__typeof__(ecclSend) *)real)(buf, count, type, peer, comm, stream);
}
