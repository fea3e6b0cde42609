/* The device adaptor for a cl_command_queue. Buffers are SVM pointers, or pointers to Intel's
 * unified shared memory (USM), which SYCL uses. The library calls the adaptor on any thread and
 * without a lock (see eccl_device.h); after `open`, only allocate_staging changes a queue's state.
 *
 * The adaptor has no `hold`, so calls block their caller. Only a user event can make a queue wait
 * for the host, and while a user event is pending, releasing any object but an event is undefined.
 */
#include "base/numbers.h"
#include "device/builtin.h"
#include "device/runtime.h"

#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>
#include <CL/cl_ext.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define MAX_DEVICES 64

// clang-format off
#define FUNCTIONS(X)                                                                               \
  X(clCreateBuffer) X(clCreateCommandQueueWithProperties) X(clCreateContext) X(clEnqueueMapBuffer) \
  X(clEnqueueMarkerWithWaitList) X(clEnqueueSVMMemcpy) X(clEnqueueUnmapMemObject) X(clFinish)      \
  X(clFlush) X(clGetCommandQueueInfo) X(clGetDeviceIDs) X(clGetDeviceInfo)                         \
  X(clGetExtensionFunctionAddressForPlatform) X(clGetPlatformIDs) X(clReleaseCommandQueue)         \
  X(clReleaseEvent) X(clReleaseMemObject) X(clSVMAlloc) X(clSVMFree) X(clWaitForEvents)
// clang-format on

static struct { FUNCTIONS(LOADER_POINTER) } cl;

struct queue {
  cl_context context;
  cl_command_queue native, to_host, to_device;
  bool shares_all_svm; /* the host can access even coarse-grained SVM */
  cl_mem staging;
  /* Both functions are NULL if the device has no USM. */
  __typeof__(clGetMemAllocInfoINTEL) *get_usm_info;
  __typeof__(clEnqueueMemcpyINTEL) *enqueue_usm_copy;
};

static ecclDeviceFailure_t check(const char *function, cl_int status) {
  return status == CL_SUCCESS ? NULL : runtime_failure("%s returned error %d", function, status);
}

#define CALL(function, ...) check(#function, cl.function(__VA_ARGS__))

static ecclDeviceFailure_t load(void) {
#define ENTRY(function) LOADER_ENTRY(cl, function)
  const struct loader_entry functions[] = {FUNCTIONS(ENTRY)};
  return runtime_load("libOpenCL.so.1", functions, ARRAY_LENGTH(functions));
}

/* ---- Opening and closing ---- */

/* Returns 0 for a device from before OpenCL 2.0, which rejects the query. */
static cl_device_svm_capabilities svm_of(cl_device_id device) {
  cl_device_svm_capabilities svm = 0;
  cl.clGetDeviceInfo(device, CL_DEVICE_SVM_CAPABILITIES, sizeof svm, &svm, NULL);
  return svm;
}

static bool has_extension(cl_device_id device, const char *name) {
  size_t bytes = 0;
  cl.clGetDeviceInfo(device, CL_DEVICE_EXTENSIONS, 0, NULL, &bytes);
  char *names = calloc(bytes + 1, 1);
  bool found = names && !cl.clGetDeviceInfo(device, CL_DEVICE_EXTENSIONS, bytes, names, NULL) &&
               strstr(names, name);
  free(names);
  return found;
}

static void find_usm(struct queue *queue, cl_device_id device) {
  cl_platform_id platform = NULL;
  if (!has_extension(device, "cl_intel_unified_shared_memory") ||
      cl.clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform, NULL))
    return;
  void *get_info = cl.clGetExtensionFunctionAddressForPlatform(platform, "clGetMemAllocInfoINTEL");
  void *copy = cl.clGetExtensionFunctionAddressForPlatform(platform, "clEnqueueMemcpyINTEL");
  if (get_info && copy) {
    memcpy(&queue->get_usm_info, &get_info, sizeof get_info);
    memcpy(&queue->enqueue_usm_copy, &copy, sizeof copy);
  }
}

static ecclDeviceFailure_t create_queue(cl_context context, cl_device_id device,
                                        cl_command_queue *queue) {
  cl_int status = CL_SUCCESS;
  *queue = cl.clCreateCommandQueueWithProperties(context, device, NULL, &status);
  return check("clCreateCommandQueueWithProperties", status);
}

static ecclDeviceFailure_t init_queue(struct queue *queue) {
  cl_device_id device = NULL;
  cl_device_type type = 0;
  PROPAGATE(CALL(clGetCommandQueueInfo, queue->native, CL_QUEUE_CONTEXT, sizeof(cl_context),
                 &queue->context, NULL));
  PROPAGATE(CALL(clGetCommandQueueInfo, queue->native, CL_QUEUE_DEVICE, sizeof(cl_device_id),
                 &device, NULL));
  PROPAGATE(CALL(clGetDeviceInfo, device, CL_DEVICE_TYPE, sizeof type, &type, NULL));
  find_usm(queue, device);
  if (!svm_of(device) && !queue->get_usm_info)
    return "the queue's device has neither SVM nor Intel's USM";
  queue->shares_all_svm =
      type & CL_DEVICE_TYPE_CPU || svm_of(device) & CL_DEVICE_SVM_FINE_GRAIN_SYSTEM;
  PROPAGATE(create_queue(queue->context, device, &queue->to_host));
  return create_queue(queue->context, device, &queue->to_device);
}

static void close_queue(void *state) {
  struct queue *queue = state;
  if (queue->to_host)
    cl.clReleaseCommandQueue(queue->to_host);
  if (queue->to_device)
    cl.clReleaseCommandQueue(queue->to_device);
  free(queue);
}

static ecclDeviceFailure_t open_queue(void *native, void **state) {
  if (!native)
    return "the cl_command_queue is NULL";
  struct queue *queue = calloc(1, sizeof *queue);
  if (!queue)
    return "out of memory";
  queue->native = native;
  ecclDeviceFailure_t failure = init_queue(queue);
  if (failure)
    close_queue(queue);
  else
    *state = queue;
  return failure;
}

/* ---- Marks ---- */

static ecclDeviceFailure_t mark(void *state, void **mark) {
  const struct queue *queue = state;
  cl_event event = NULL;
  PROPAGATE(CALL(clEnqueueMarkerWithWaitList, queue->native, 0, NULL, &event));
  ecclDeviceFailure_t failure = CALL(clFlush, queue->native);
  if (failure)
    cl.clReleaseEvent(event);
  *mark = event;
  return failure;
}

static ecclDeviceFailure_t wait_for_mark(void *state, void *mark) {
  (void)state;
  cl_event event = mark;
  ecclDeviceFailure_t failure = CALL(clWaitForEvents, 1, &event);
  cl.clReleaseEvent(event);
  return failure;
}

/* ---- Data ---- */

static cl_uint usm_type_of(const struct queue *queue, const void *pointer) {
  cl_uint type = CL_MEM_TYPE_UNKNOWN_INTEL;
  if (queue->get_usm_info)
    queue->get_usm_info(queue->context, pointer, CL_MEM_ALLOC_TYPE_INTEL, sizeof type, &type, NULL);
  return type;
}

static ecclDeviceFailure_t copy_all(const struct queue *queue, cl_command_queue copy_queue,
                                    const ecclDeviceCopy_t *copies, size_t count) {
  ecclDeviceFailure_t failure = NULL;
  for (const ecclDeviceCopy_t *copy = copies; copy < copies + count && !failure; copy++) {
    void *to = copy_queue == queue->to_host ? copy->host : copy->device;
    void *from = copy_queue == queue->to_host ? copy->device : copy->host;
    if (usm_type_of(queue, copy->device) == CL_MEM_TYPE_UNKNOWN_INTEL)
      failure =
          CALL(clEnqueueSVMMemcpy, copy_queue, CL_FALSE, to, from, copy->bytes, 0, NULL, NULL);
    else
      failure =
          check("clEnqueueMemcpyINTEL", queue->enqueue_usm_copy(copy_queue, CL_FALSE, to, from,
                                                                copy->bytes, 0, NULL, NULL));
  }
  cl_int status = cl.clFinish(copy_queue);
  return failure ? failure : check("clFinish", status);
}

static ecclDeviceFailure_t copy_to_host(void *state, const ecclDeviceCopy_t *copies, size_t count) {
  return copy_all(state, ((struct queue *)state)->to_host, copies, count);
}

static ecclDeviceFailure_t copy_to_device(void *state, const ecclDeviceCopy_t *copies,
                                          size_t count) {
  return copy_all(state, ((struct queue *)state)->to_device, copies, count);
}

/* A mapped buffer is the portable way to ask for pinned memory. */
static ecclDeviceFailure_t allocate_staging(void *state, size_t bytes, void **memory) {
  struct queue *queue = state;
  cl_int status = CL_SUCCESS;
  queue->staging = cl.clCreateBuffer(queue->context, CL_MEM_ALLOC_HOST_PTR, bytes, NULL, &status);
  PROPAGATE(check("clCreateBuffer", status));
  *memory = cl.clEnqueueMapBuffer(queue->to_host, queue->staging, CL_TRUE,
                                  CL_MAP_WRITE_INVALIDATE_REGION, 0, bytes, 0, NULL, NULL, &status);
  if (status != CL_SUCCESS)
    cl.clReleaseMemObject(queue->staging);
  return check("clEnqueueMapBuffer", status);
}

static void free_staging(void *state, void *memory) {
  const struct queue *queue = state;
  cl.clEnqueueUnmapMemObject(queue->to_host, queue->staging, memory, 0, NULL, NULL);
  cl.clFinish(queue->to_host);
  cl.clReleaseMemObject(queue->staging);
}

static int is_host_accessible(void *state, const void *buffer, size_t bytes) {
  (void)bytes;
  const struct queue *queue = state;
  cl_uint type = usm_type_of(queue, buffer);
  return type == CL_MEM_TYPE_UNKNOWN_INTEL ? queue->shares_all_svm
                                           : type != CL_MEM_TYPE_DEVICE_INTEL;
}

/* ---- Tools ---- */

/* Lists the devices that have SVM, on all platforms, and returns their number. */
static cl_uint list_devices(cl_device_id devices[MAX_DEVICES]) {
  cl_platform_id platforms[MAX_DEVICES];
  cl_uint platform_count = 0;
  cl_uint count = 0;
  cl.clGetPlatformIDs(MAX_DEVICES, platforms, &platform_count);
  for (cl_uint i = 0; i < size_min(platform_count, MAX_DEVICES); i++) {
    cl_device_id found[MAX_DEVICES];
    cl_uint found_count = 0;
    cl.clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, MAX_DEVICES, found, &found_count);
    for (cl_uint j = 0; j < size_min(found_count, MAX_DEVICES) && count < MAX_DEVICES; j++)
      if (svm_of(found[j]))
        devices[count++] = found[j];
  }
  return count;
}

/* A device's queues share one context, and so their buffers, for the life of the process. */
static ecclDeviceFailure_t create_stream(int index, void **native) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  static cl_context contexts[MAX_DEVICES];
  cl_device_id devices[MAX_DEVICES];
  pthread_mutex_lock(&mutex);
  cl_uint count = list_devices(devices);
  cl_uint chosen = count ? (cl_uint)index % count : 0;
  cl_int status = CL_SUCCESS;
  if (count && !contexts[chosen])
    contexts[chosen] = cl.clCreateContext(NULL, 1, &devices[chosen], NULL, NULL, &status);
  pthread_mutex_unlock(&mutex);
  if (!count)
    return "there is no OpenCL device with SVM";
  PROPAGATE(check("clCreateContext", status));
  return create_queue(contexts[chosen], devices[chosen], (cl_command_queue *)native);
}

static void destroy_stream(void *native) {
  cl.clFinish(native);
  cl.clReleaseCommandQueue(native);
}

static cl_context context_of(void *native) {
  cl_context context = NULL;
  cl.clGetCommandQueueInfo(native, CL_QUEUE_CONTEXT, sizeof(cl_context), &context, NULL);
  return context;
}

static ecclDeviceFailure_t allocate_buffer(void *native, size_t bytes, void **buffer) {
  *buffer = cl.clSVMAlloc(context_of(native), CL_MEM_READ_WRITE, size_max(bytes, 1), 0);
  return *buffer ? NULL : runtime_failure("clSVMAlloc cannot allocate %zu bytes", bytes);
}

static void free_buffer(void *native, void *buffer) {
  cl.clSVMFree(context_of(native), buffer);
}

static ecclDeviceFailure_t copy(void *native, void *to, const void *from, size_t bytes) {
  return bytes ? CALL(clEnqueueSVMMemcpy, native, CL_FALSE, to, from, bytes, 0, NULL, NULL) : NULL;
}

static ecclDeviceFailure_t synchronize(void *native) {
  return CALL(clFinish, native);
}

static const ecclDeviceTools_t tools = {
    .createStream = create_stream,
    .destroyStream = destroy_stream,
    .allocateBuffer = allocate_buffer,
    .freeBuffer = free_buffer,
    .copy = copy,
    .synchronize = synchronize,
};

const ecclDeviceAdaptor_t opencl_adaptor = {
    .version = ECCL_DEVICE_ADAPTOR_VERSION,
    .name = "opencl",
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
