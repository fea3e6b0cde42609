#include "api/report.h"
#include "base/lock.h"
#include "memory/heap.h"

ecclResult_t ecclMemAlloc(void **ptr, size_t bytes) {
  REQUIRE(NULL, ptr);
  *ptr = NULL;
  struct error error;
  library_lock();
  ecclResult_t result = bytes ? heap_allocate(bytes, ptr, &error) : ecclSuccess;
  library_unlock();
  return result ? report_rejection(__func__, NULL, &error) : ecclSuccess;
}

ecclResult_t ecclMemFree(void *ptr) {
  struct error error;
  library_lock();
  ecclResult_t result = ptr ? heap_free(ptr, &error) : ecclSuccess;
  library_unlock();
  return result ? report_rejection(__func__, NULL, &error) : ecclSuccess;
}
