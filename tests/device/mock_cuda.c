/* A libcuda.so.1 on top of the toy device, for machines without a GPU. It keeps the driver's rules
 * on current contexts, default streams and pinned memory, as its documentation states them.
 *
 * CUDA lets any call block or synchronise. Here a kernel's first launch under lazy loading, a
 * module load, an allocation and a free all wait for the whole device, and a copy of pageable
 * memory waits for its stream. Meanwhile each holds the lock that other threads need to queue work.
 */
#include "mock_cuda.h"

#include "toy/toy.h"

#include <cuda.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

// NOLINTBEGIN(performance-no-int-to-ptr,readability-inconsistent-declaration-parameter-name)

struct CUctx_st {
  struct toy_queue *default_stream;
  CUstream streams;
  pthread_mutex_t lock;
  CUmoduleLoadingMode loading;
};

struct CUstream_st {
  struct toy_queue *queue;
  bool is_blocking;
  CUstream next;
};

struct CUevent_st {
  struct toy_queue *queue;
  uint64_t position;
};

static struct CUctx_st primary = {.lock = PTHREAD_MUTEX_INITIALIZER};
static _Thread_local int context_depth;
static _Thread_local CUstreamCaptureStatus capture;

#define NEEDS_CONTEXT                                                                              \
  if (!context_depth)                                                                              \
  return CUDA_ERROR_INVALID_CONTEXT

static CUresult result_of(const char *failure) {
  return failure ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS;
}

/* Work on a blocking stream waits for the default stream, so in the mock the two share a queue. */
static struct toy_queue *queue_of(CUstream stream) {
  return stream && !stream->is_blocking ? stream->queue : primary.default_stream;
}

static CUresult drain(struct toy_queue *queue) {
  return result_of(toy_queue_wait(queue, toy_queue_position(queue)));
}

/* The caller holds the lock. */
static void drain_device(void) {
  drain(primary.default_stream);
  for (CUstream stream = primary.streams; stream; stream = stream->next)
    drain(stream->queue);
}

static void synchronize_implicitly(void) {
  pthread_mutex_lock(&primary.lock);
  drain_device();
  pthread_mutex_unlock(&primary.lock);
}

CUresult cuGetErrorName(CUresult error, const char **name) {
  *name = error == CUDA_ERROR_ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS" : NULL;
  return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/* ---- Devices and contexts ---- */

CUresult cuInit(unsigned flags) {
  if (!primary.default_stream) {
    const char *loading = getenv("CUDA_MODULE_LOADING");
    bool is_eager = loading && strcmp(loading, "EAGER") == 0;
    primary.loading = is_eager ? CU_MODULE_EAGER_LOADING : CU_MODULE_LAZY_LOADING;
    primary.default_stream = toy_queue_create();
  }
  return flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
  *count = 1;
  return primary.default_stream ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  *device = 0;
  return ordinal ? CUDA_ERROR_INVALID_DEVICE : CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  *value = attribute == CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS;
  return device ? CUDA_ERROR_INVALID_DEVICE : CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  *context = &primary;
  return device ? CUDA_ERROR_INVALID_DEVICE : CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  if (context != &primary)
    return CUDA_ERROR_INVALID_CONTEXT;
  context_depth++;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
  NEEDS_CONTEXT;
  context_depth--;
  *context = &primary;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
  NEEDS_CONTEXT;
  *device = 0;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest) {
  NEEDS_CONTEXT;
  *least = 0;
  *greatest = -5;
  return CUDA_SUCCESS;
}

/* ---- Memory ---- */

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
  NEEDS_CONTEXT;
  if (!bytes)
    return CUDA_ERROR_INVALID_VALUE;
  synchronize_implicitly();
  *address = (CUdeviceptr)toy_allocate(TOY_DEVICE, bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t bytes, unsigned flags) {
  NEEDS_CONTEXT;
  synchronize_implicitly();
  *address = (CUdeviceptr)toy_allocate(TOY_UNIFIED, bytes);
  return flags ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemFree(CUdeviceptr address) {
  NEEDS_CONTEXT;
  synchronize_implicitly();
  toy_free((void *)address);
  return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **memory, size_t bytes, unsigned flags) {
  (void)flags;
  NEEDS_CONTEXT;
  if (capture != CU_STREAM_CAPTURE_STATUS_NONE) {
    capture = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  }
  synchronize_implicitly();
  *memory = toy_allocate(TOY_PINNED, bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *memory) {
  return cuMemFree((CUdeviceptr)memory);
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *memory, unsigned flags) {
  NEEDS_CONTEXT;
  *address = (CUdeviceptr)memory;
  return toy_kind_of(memory) == TOY_PINNED && !flags ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

// NOLINTNEXTLINE(readability-non-const-parameter)
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **values,
                                CUdeviceptr address) {
  static const unsigned types[] = {[TOY_PINNED] = CU_MEMORYTYPE_HOST,
                                   [TOY_UNIFIED] = CU_MEMORYTYPE_DEVICE,
                                   [TOY_DEVICE] = CU_MEMORYTYPE_DEVICE};
  enum toy_memory kind = toy_kind_of((void *)address);
  for (unsigned i = 0; i < count; i++) {
    if (attributes[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
      *(unsigned *)values[i] = types[kind];
    else if (attributes[i] == CU_POINTER_ATTRIBUTE_IS_MANAGED)
      *(unsigned *)values[i] = kind == TOY_UNIFIED;
    else
      return CUDA_ERROR_INVALID_VALUE;
  }
  return CUDA_SUCCESS;
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  NEEDS_CONTEXT;
  pthread_mutex_lock(&primary.lock);
  toy_queue_copy(queue_of(stream), (void *)to, (void *)from, bytes);
  bool blocks =
      toy_kind_of((void *)to) == TOY_PAGEABLE || toy_kind_of((void *)from) == TOY_PAGEABLE;
  CUresult result = blocks ? drain(queue_of(stream)) : CUDA_SUCCESS;
  pthread_mutex_unlock(&primary.lock);
  return result;
}

/* ---- Modules and kernels ---- */

CUresult cuModuleGetLoadingMode(CUmoduleLoadingMode *mode) {
  *mode = primary.loading;
  return CUDA_SUCCESS;
}

/* The image is not read: the mock's kernels are host functions. */
CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  NEEDS_CONTEXT;
  synchronize_implicitly();
  *module = (CUmodule)image;
  return image ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuModuleUnload(CUmodule module) {
  NEEDS_CONTEXT;
  synchronize_implicitly();
  return module ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuLaunchKernel(CUfunction kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **parameters, void **extra) {
  NEEDS_CONTEXT;
  if (!(grid_x && grid_y && grid_z && block_x && block_y && block_z) || shared_bytes || extra)
    return CUDA_ERROR_INVALID_VALUE;
  pthread_mutex_lock(&primary.lock);
  if (primary.loading == CU_MODULE_LAZY_LOADING && !kernel->is_loaded)
    drain_device();
  kernel->is_loaded = true;
  toy_queue_launch(queue_of(stream), kernel->apply, *(int **)parameters[0],
                   (size_t)(*(int *)parameters[1]), *(int *)parameters[2]);
  pthread_mutex_unlock(&primary.lock);
  return CUDA_SUCCESS;
}

/* ---- Streams and events ---- */

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority) {
  (void)priority;
  NEEDS_CONTEXT;
  if (!(*stream = malloc(sizeof **stream)))
    return CUDA_ERROR_OUT_OF_MEMORY;
  pthread_mutex_lock(&primary.lock);
  **stream =
      (struct CUstream_st){toy_queue_create(), !(flags & CU_STREAM_NON_BLOCKING), primary.streams};
  primary.streams = *stream;
  pthread_mutex_unlock(&primary.lock);
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
  pthread_mutex_lock(&primary.lock);
  CUstream *link = &primary.streams;
  while (*link != stream)
    link = &(*link)->next;
  *link = stream->next;
  pthread_mutex_unlock(&primary.lock);
  toy_queue_destroy(stream->queue);
  free(stream);
  return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) {
  if (!stream)
    NEEDS_CONTEXT;
  *context = &primary;
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
  (void)stream;
  NEEDS_CONTEXT;
  *status = capture;
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  (void)stream;
  (void)mode;
  capture = CU_STREAM_CAPTURE_STATUS_ACTIVE;
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  (void)stream;
  bool is_valid = capture == CU_STREAM_CAPTURE_STATUS_ACTIVE;
  capture = CU_STREAM_CAPTURE_STATUS_NONE;
  *graph = NULL;
  return is_valid ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult cuStreamSynchronize(CUstream stream) {
  NEEDS_CONTEXT;
  return drain(queue_of(stream));
}

CUresult cuStreamWaitValue32(CUstream stream, CUdeviceptr address, cuuint32_t value,
                             unsigned flags) {
  NEEDS_CONTEXT;
  if (flags != CU_STREAM_WAIT_VALUE_GEQ || toy_kind_of((void *)address) != TOY_PINNED)
    return CUDA_ERROR_INVALID_VALUE;
  pthread_mutex_lock(&primary.lock);
  toy_queue_await(queue_of(stream), (_Atomic uint32_t *)address, value);
  pthread_mutex_unlock(&primary.lock);
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  (void)flags;
  NEEDS_CONTEXT;
  *event = calloc(1, sizeof **event);
  return *event ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuEventDestroy(CUevent event) {
  free(event);
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  NEEDS_CONTEXT;
  pthread_mutex_lock(&primary.lock);
  *event = (struct CUevent_st){queue_of(stream), toy_queue_position(queue_of(stream))};
  pthread_mutex_unlock(&primary.lock);
  return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
  return event->queue ? result_of(toy_queue_wait(event->queue, event->position)) : CUDA_SUCCESS;
}

// NOLINTEND(performance-no-int-to-ptr,readability-inconsistent-declaration-parameter-name)
