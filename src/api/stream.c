/* The entry points for streams and for the device adaptors that streams are created with. */
#include "stream/stream.h"
#include "api/report.h"
#include "device/registry.h"
#include "stream/event.h"

ecclResult_t ecclDeviceAdaptorRegister(const ecclDeviceAdaptor_t *adaptor) {
  REQUIRE(NULL, adaptor);
  struct error error;
  return report_result(__func__, NULL, registry_add(adaptor, &error), &error);
}

ecclResult_t ecclDeviceAdaptorFind(const char *name, const ecclDeviceAdaptor_t **adaptor) {
  REQUIRE(NULL, name);
  REQUIRE(NULL, adaptor);
  struct error error;
  /* It is not logged, since programs call this to find out whether a device is there. */
  return registry_find(name, adaptor, &error) ? report_outcome(__func__, &error) : ecclSuccess;
}

ecclResult_t ecclStreamCreate(ecclStream_t *stream) {
  REQUIRE(NULL, stream);
  struct error error;
  return CALL_LOCKED(NULL, stream_create(stream, NULL, NULL, &error), &error);
}

ecclResult_t ecclStreamCreateFromDevice(ecclStream_t *stream, const char *adaptor,
                                        void *nativeStream) {
  REQUIRE(NULL, stream);
  REQUIRE(NULL, adaptor);
  struct error error;
  return CALL_LOCKED(NULL, stream_create(stream, adaptor, nativeStream, &error), &error);
}

ecclResult_t ecclStreamDestroy(ecclStream_t stream) {
  struct error error;
  return stream ? CALL_LOCKED(NULL, stream_destroy(stream, &error), &error) : ecclSuccess;
}

ecclResult_t ecclStreamSetTimeout(ecclStream_t stream, int timeoutMs) {
  REQUIRE(NULL, stream);
  if (timeoutMs < 0 && timeoutMs != ECCL_CONFIG_UNDEF_INT)
    return report_invalid(__func__, NULL, "timeoutMs is %d; give 0 for none", timeoutMs);
  stream->timeout_ms = timeoutMs;
  return ecclSuccess;
}

ecclResult_t ecclStreamAddCallback(ecclStream_t stream, void (*fn)(ecclResult_t result, void *arg),
                                   void *arg) {
  REQUIRE(NULL, stream);
  REQUIRE(NULL, fn);
  struct error error;
  return CALL_LOCKED(NULL, event_add_stream_callback(stream, fn, arg, &error), &error);
}

/* ---- Waiting ---- */

static ecclResult_t synchronize(const char *call, ecclStream_t stream, int64_t deadline) {
  if (!stream)
    return ecclSuccess;
  struct error error;
  stream_lock_for_wait(stream);
  ecclResult_t result = stream_synchronize(stream, deadline, &error);
  library_unlock();
  return report_wait(call, result, &error);
}

ecclResult_t ecclStreamSynchronize(ecclStream_t stream) {
  return synchronize(__func__, stream, NEVER);
}

ecclResult_t ecclStreamSynchronizeFor(ecclStream_t stream, int timeoutMs) {
  if (timeoutMs < 0)
    return report_invalid(__func__, NULL, "timeoutMs is %d, and must not be negative", timeoutMs);
  return synchronize(__func__, stream, clock_now() + timeoutMs * MILLISECOND);
}

ecclResult_t ecclStreamQuery(ecclStream_t stream) {
  if (!stream)
    return ecclSuccess;
  struct error error;
  library_lock();
  ecclResult_t result = stream_query(stream, &error);
  library_unlock();
  return report_wait(__func__, result, &error);
}
