/* The entry points for memory that peers on this host can map. */
#include "api/report.h"
#include "memory/heap.h"

ecclResult_t ecclMemAlloc(void **ptr, size_t bytes) {
  REQUIRE(NULL, ptr);
  *ptr = NULL;
  struct error error;
  return CALL_LOCKED(NULL, bytes ? heap_allocate(bytes, ptr, &error) : ecclSuccess, &error);
}

ecclResult_t ecclMemFree(void *ptr) {
  struct error error;
  return CALL_LOCKED(NULL, ptr ? heap_free(ptr, &error) : ecclSuccess, &error);
}
