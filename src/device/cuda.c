/* The device adaptor for a cudaStream_t. It uses the driver API, so it suits any version of the
 * CUDA runtime. The library calls it on any thread and without a lock (see eccl_device.h); a
 * queue's state never changes after `open`.
 *
 * The adaptor has no `hold`, so calls block their caller. Any CUDA call may wait for the whole
 * device while it keeps other threads from queuing work: a kernel's first launch does so under lazy
 * loading, and allocations and frees may in any mode. A stream that waited for the library's copies
 * would then deadlock. */
#include "base/numbers.h"
#include "device/builtin.h"
#include "device/runtime.h"

#include <cuda.h>
#include <stdlib.h>

// clang-format off
#define FUNCTIONS(X)                                                                               \
  X(cuCtxGetDevice) X(cuCtxGetStreamPriorityRange) X(cuCtxPopCurrent) X(cuCtxPushCurrent)          \
  X(cuDeviceGet) X(cuDeviceGetAttribute) X(cuDeviceGetCount) X(cuDevicePrimaryCtxRetain)           \
  X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) X(cuEventSynchronize) X(cuGetErrorName)      \
  X(cuInit) X(cuMemAlloc) X(cuMemFree) X(cuMemFreeHost) X(cuMemHostAlloc)                          \
  X(cuMemcpyAsync) X(cuPointerGetAttributes) X(cuStreamCreateWithPriority) X(cuStreamDestroy)      \
  X(cuStreamGetCtx) X(cuStreamIsCapturing) X(cuStreamSynchronize)
// clang-format on

static struct { FUNCTIONS(LOADER_POINTER) } driver;

struct queue {
  CUcontext context;
  CUstream native, to_host, to_device;
  int has_concurrent_managed_access;
};

static ecclDeviceFailure_t check(const char *function, CUresult result) {
  const char *name = NULL;
  if (result == CUDA_SUCCESS)
    return NULL;
  driver.cuGetErrorName(result, &name);
  return runtime_failure("%s: %s (%d)", function, name ? name : "unknown error", (int)result);
}

#define CALL(function, ...) check(#function, driver.function(__VA_ARGS__))

/* Makes one driver call in `context`, and restores the thread's current context. */
#define CALL_IN(context, function, ...)                                                            \
  (driver.cuCtxPushCurrent(context) == CUDA_SUCCESS                                                \
       ? pop_context(CALL(function, __VA_ARGS__))                                                  \
       : "the stream's CUDA context has been destroyed")

static ecclDeviceFailure_t pop_context(ecclDeviceFailure_t failure) {
  driver.cuCtxPopCurrent(&(CUcontext){NULL});
  return failure;
}

static ecclDeviceFailure_t load(void) {
#define ENTRY(function) LOADER_ENTRY(driver, function)
  const struct loader_entry functions[] = {FUNCTIONS(ENTRY)};
  PROPAGATE(runtime_load("libcuda.so.1", functions, ARRAY_LENGTH(functions)));
  return CALL(cuInit, 0);
}

/* ---- Opening and closing ---- */

static void close_queue(void *state) {
  struct queue *queue = state;
  if (driver.cuCtxPushCurrent(queue->context) == CUDA_SUCCESS) {
    if (queue->to_host)
      driver.cuStreamDestroy(queue->to_host);
    if (queue->to_device)
      driver.cuStreamDestroy(queue->to_device);
    pop_context(NULL);
  }
  free(queue);
}

/* The queue's context must be current. */
static ecclDeviceFailure_t init_queue(struct queue *queue) {
  CUdevice device = 0;
  PROPAGATE(CALL(cuCtxGetDevice, &device));
  PROPAGATE(CALL(cuDeviceGetAttribute, &queue->has_concurrent_managed_access,
                 CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, device));
  int least = 0;
  int greatest = 0;
  PROPAGATE(CALL(cuCtxGetStreamPriorityRange, &least, &greatest));
  /* Blocking streams would wait for unrelated work on the default stream. */
  PROPAGATE(CALL(cuStreamCreateWithPriority, &queue->to_host, CU_STREAM_NON_BLOCKING, greatest));
  return CALL(cuStreamCreateWithPriority, &queue->to_device, CU_STREAM_NON_BLOCKING, greatest);
}

static ecclDeviceFailure_t open_queue(void *native, void **state) {
  CUcontext context = NULL;
  CUresult result = driver.cuStreamGetCtx(native, &context);
  if (result == CUDA_ERROR_INVALID_CONTEXT)
    return "a default stream needs a current context; call cudaSetDevice first";
  PROPAGATE(check("cuStreamGetCtx", result));
  PROPAGATE(CALL(cuCtxPushCurrent, context));
  struct queue *queue = calloc(1, sizeof *queue);
  if (!queue)
    return pop_context("out of memory");
  queue->context = context;
  queue->native = native;
  ecclDeviceFailure_t failure = pop_context(init_queue(queue));
  if (failure)
    close_queue(queue);
  else
    *state = queue;
  return failure;
}

/* ---- Marks ---- */

/* A captured graph would be replayed without the library's transfers. */
static ecclDeviceFailure_t check_not_capturing(const struct queue *queue) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  PROPAGATE(CALL_IN(queue->context, cuStreamIsCapturing, queue->native, &status));
  return status == CU_STREAM_CAPTURE_STATUS_NONE ? NULL : "calls cannot be captured in a graph";
}

static ecclDeviceFailure_t mark(void *state, void **mark) {
  const struct queue *queue = state;
  PROPAGATE(check_not_capturing(queue));
  CUevent event = NULL;
  PROPAGATE(CALL_IN(queue->context, cuEventCreate, &event,
                    CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING));
  ecclDeviceFailure_t failure = CALL_IN(queue->context, cuEventRecord, event, queue->native);
  if (failure)
    driver.cuEventDestroy(event);
  *mark = event;
  return failure;
}

static ecclDeviceFailure_t wait_for_mark(void *state, void *mark) {
  const struct queue *queue = state;
  PROPAGATE(CALL(cuCtxPushCurrent, queue->context));
  ecclDeviceFailure_t failure = CALL(cuEventSynchronize, mark);
  driver.cuEventDestroy(mark);
  return pop_context(failure);
}

/* ---- Data ---- */

static ecclDeviceFailure_t copy_all(const struct queue *queue, CUstream stream,
                                    const ecclDeviceCopy_t *copies, size_t count) {
  PROPAGATE(CALL(cuCtxPushCurrent, queue->context));
  ecclDeviceFailure_t failure = NULL;
  for (const ecclDeviceCopy_t *copy = copies; copy < copies + count && !failure; copy++) {
    void *to = stream == queue->to_host ? copy->host : copy->device;
    void *from = stream == queue->to_host ? copy->device : copy->host;
    failure = CALL(cuMemcpyAsync, (CUdeviceptr)to, (CUdeviceptr)from, copy->bytes, stream);
  }
  CUresult result = driver.cuStreamSynchronize(stream);
  return pop_context(failure ? failure : check("cuStreamSynchronize", result));
}

static ecclDeviceFailure_t copy_to_host(void *state, const ecclDeviceCopy_t *copies, size_t count) {
  return copy_all(state, ((struct queue *)state)->to_host, copies, count);
}

static ecclDeviceFailure_t copy_to_device(void *state, const ecclDeviceCopy_t *copies,
                                          size_t count) {
  return copy_all(state, ((struct queue *)state)->to_device, copies, count);
}

static ecclDeviceFailure_t allocate_staging(void *state, size_t bytes, void **memory) {
  return CALL_IN(((struct queue *)state)->context, cuMemHostAlloc, memory, bytes, 0);
}

static void free_staging(void *state, void *memory) {
  (void)CALL_IN(((struct queue *)state)->context, cuMemFreeHost, memory);
}

static int is_host_accessible(void *state, const void *buffer, size_t bytes) {
  (void)bytes;
  const struct queue *queue = state;
  unsigned type = 0;
  unsigned is_managed = 0;
  CUpointer_attribute attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                      CU_POINTER_ATTRIBUTE_IS_MANAGED};
  void *values[] = {&type, &is_managed};
  if (CALL_IN(queue->context, cuPointerGetAttributes, ARRAY_LENGTH(values), attributes, values,
              (CUdeviceptr)buffer))
    return 0;
  /* Ordinary host memory is unknown to the driver, and so has the type 0. */
  return is_managed ? queue->has_concurrent_managed_access : !type || type == CU_MEMORYTYPE_HOST;
}

/* ---- Tools ---- */

/* The primary context is kept for the life of the process, as the runtime keeps it. */
static ecclDeviceFailure_t create_stream(int index, void **native) {
  int count = 0;
  CUdevice device = 0;
  CUcontext context = NULL;
  PROPAGATE(CALL(cuDeviceGetCount, &count));
  if (!count)
    return "there is no CUDA device";
  PROPAGATE(CALL(cuDeviceGet, &device, index % count));
  PROPAGATE(CALL(cuDevicePrimaryCtxRetain, &context, device));
  return CALL_IN(context, cuStreamCreateWithPriority, (CUstream *)native, CU_STREAM_NON_BLOCKING,
                 0);
}

/* Returns NULL for an invalid stream, which makes CALL_IN fail. */
static CUcontext context_of(void *native) {
  CUcontext context = NULL;
  driver.cuStreamGetCtx(native, &context);
  return context;
}

static void destroy_stream(void *native) {
  (void)CALL_IN(context_of(native), cuStreamDestroy, native);
}

static ecclDeviceFailure_t allocate_buffer(void *native, size_t bytes, void **buffer) {
  CUdeviceptr address = 0;
  PROPAGATE(CALL_IN(context_of(native), cuMemAlloc, &address, size_max(bytes, 1)));
  *buffer = (void *)address; // NOLINT(performance-no-int-to-ptr)
  return NULL;
}

static void free_buffer(void *native, void *buffer) {
  (void)CALL_IN(context_of(native), cuMemFree, (CUdeviceptr)buffer);
}

static ecclDeviceFailure_t copy(void *native, void *to, const void *from, size_t bytes) {
  return CALL_IN(context_of(native), cuMemcpyAsync, (CUdeviceptr)to, (CUdeviceptr)from, bytes,
                 native);
}

static ecclDeviceFailure_t synchronize(void *native) {
  return CALL_IN(context_of(native), cuStreamSynchronize, native);
}

static const ecclDeviceTools_t tools = {
    .createStream = create_stream,
    .destroyStream = destroy_stream,
    .allocateBuffer = allocate_buffer,
    .freeBuffer = free_buffer,
    .copy = copy,
    .synchronize = synchronize,
};

const ecclDeviceAdaptor_t cuda_adaptor = {
    .version = ECCL_DEVICE_ADAPTOR_VERSION,
    .name = "cuda",
    .load = load,
    .open = open_queue,
    .close = close_queue,
    .mark = mark,
    .wait = wait_for_mark,
    .copyToHost = copy_to_host,
    .copyToDevice = copy_to_device,
    .allocateStaging = allocate_staging,
    .freeStaging = free_staging,
    .isHostAccessible = is_host_accessible,
    .tools = &tools,
};
