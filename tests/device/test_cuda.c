/* Tests what is particular to CUDA: default streams, current contexts and managed memory. */
#include "device/cuda_driver.h"
#include "device/device.h"
#include "support/harness.h"

static void default_stream(void) {
  ecclComm_t comm = join();
  struct device device = {0};
  RETURNS(ecclDeviceError, ecclStreamCreateFromDevice(&device.stream, "cuda", NULL));
  CHECK_CONTAINS(ecclGetLastError(NULL), "cudaSetDevice");

  push_primary_context();
  const ecclDeviceAdaptor_t *cuda = NULL;
  SUCCEEDS(ecclDeviceAdaptorFind("cuda", &cuda));
  device.tools = cuda->tools;
  SUCCEEDS(ecclStreamCreateFromDevice(&device.stream, "cuda", NULL));
  device_call_run(sum_of(500000), &device, comm);
  SUCCEEDS(ecclStreamDestroy(device.stream));
  leave(comm);
}

static void no_context_is_left_current(void) {
  ecclComm_t comm = join();
  struct device device = device_open("cuda");
  device_call_run(sum_of(1000), &device, comm);
  device_close(&device);
  CHECK_EQUAL(DRIVER(cuCtxGetDevice)(&(CUdevice){0}), CUDA_ERROR_INVALID_CONTEXT);
  leave(comm);
}

static void managed_and_pinned_memory(void) {
  enum { COUNT = 100000 };
  ecclComm_t comm = join();
  struct device device = device_open("cuda");
  push_primary_context();
  CUdeviceptr address = 0;
  int *pinned = NULL;
  CHECK_EQUAL(DRIVER(cuMemAllocManaged)(&address, COUNT * sizeof(int), CU_MEM_ATTACH_GLOBAL), 0);
  CHECK_EQUAL(DRIVER(cuMemHostAlloc)((void **)&pinned, COUNT * sizeof(int), 0), 0);
  int *managed = (int *)address; // NOLINT(performance-no-int-to-ptr)
  for (int i = 0; i < COUNT; i++)
    pinned[i] = i + my_rank;
  SUCCEEDS(ecclAllReduce(pinned, managed, COUNT, ecclInt32, ecclSum, comm, device.stream));
  WORKS(device.tools->synchronize(device.native));
  for (int i = 0; i < COUNT; i++)
    CHECK_EQUAL(managed[i], 2 * i + 1);
  CHECK_EQUAL(DRIVER(cuMemFree)(address), 0);
  CHECK_EQUAL(DRIVER(cuMemFreeHost)(pinned), 0);
  device_close(&device);
  leave(comm);
}

/* A stream's first call also pins the staging memory, which a capture does not survive. */
static void a_refused_first_call_leaves_a_capture_valid(void) {
  ecclComm_t comm = join();
  struct device device = device_open("cuda");
  push_primary_context();
  void *values = NULL;
  WORKS(device.tools->allocateBuffer(device.native, sizeof(int), &values));
  DRIVER_SUCCEEDS(cuStreamBeginCapture, device.native, CU_STREAM_CAPTURE_MODE_GLOBAL);
  RETURNS(ecclDeviceError,
          ecclAllReduce(values, values, 1, ecclInt32, ecclSum, comm, device.stream));
  CHECK_CONTAINS(ecclGetLastError(comm), "captured in a graph");
  DRIVER_SUCCEEDS(cuStreamEndCapture, device.native, &(CUgraph){NULL});
  device.tools->freeBuffer(device.native, values);
  SUCCEEDS(ecclCommAbort(comm));
  (void)ecclStreamDestroy(device.stream);
  device.tools->destroyStream(device.native);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(default_stream, .ranks = 2),
      CASE(no_context_is_left_current, .ranks = 2),
      CASE(managed_and_pinned_memory, .ranks = 2),
      CASE(a_refused_first_call_leaves_a_capture_valid, .ranks = 1),
  };
  device_skip_if_absent("cuda");
  return run_cases(cases, LENGTH(cases), argc, argv);
}
