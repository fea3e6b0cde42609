/* Usage: test_cuda_kernels KERNELS [WORD]...
 * Calls among kernels and other work that waits for the whole device. KERNELS is a shared library
 * that defines cuda_kernels.h. */
#include "device/cuda_driver.h"
#include "device/cuda_kernels.h"
#include "device/device.h"
#include "support/harness.h"

enum { COUNT = 100000 };

static const char *kernels;
#define LAUNCH(function, ...) CHECK_EQUAL(SYMBOL_OF(kernels, function)(__VA_ARGS__), 0)

static void push_context_of(const struct device *device) {
  CUcontext context = NULL;
  DRIVER_SUCCEEDS(cuStreamGetCtx, device->native, &context);
  DRIVER_SUCCEEDS(cuCtxPushCurrent, context);
}

/* NULL leaves the mode at CUDA's default, which is lazy. */
static struct device open_with_loading(const char *mode) {
  set_variable("CUDA_MODULE_LOADING", mode);
  struct device device = device_open("cuda");
  push_context_of(&device);
  return device;
}

static int *new_zeros(const struct device *device) {
  int *zeros = allocate(COUNT * sizeof *zeros);
  int *values = device_buffer(device, zeros, COUNT * sizeof *zeros);
  WORKS(device->tools->synchronize(device->native));
  free(zeros);
  return values;
}

static void check_and_free(const struct device *device, int *values, int expected) {
  int *found = allocate(COUNT * sizeof *found);
  device_read(device, found, values, COUNT * sizeof *found);
  for (int i = 0; i < COUNT; i++)
    CHECK_EQUAL(found[i], expected);
  free(found);
  device_free(device, values);
}

/* ---- The manual's example ---- */

/* Rank 1 is late, so rank 0 would reach its second kernel with the call still under way. */
static void reduce_between_new_kernels(const struct device *device) {
  ecclComm_t comm = join();
  int *values = new_zeros(device);
  LAUNCH(launch_add, values, COUNT, my_rank + 1, device->native);
  job_barrier();
  sleep_ms(20 * my_rank);
  SUCCEEDS(ecclAllReduce(values, values, COUNT, ecclInt32, ecclSum, comm, device->stream));
  LAUNCH(launch_multiply, values, COUNT, 7, device->native);
  SUCCEEDS(ecclStreamSynchronize(device->stream));
  check_and_free(device, values, (1 + 2) * 7);
  leave(comm);
}

static void new_kernel_after_a_call(void) {
  struct device device = open_with_loading(NULL);
  reduce_between_new_kernels(&device);
  device_close(&device);
}

static void new_kernel_on_the_default_stream(void) {
  struct device device = open_with_loading(NULL);
  struct device on_default = {.tools = device.tools};
  SUCCEEDS(ecclStreamCreateFromDevice(&on_default.stream, "cuda", NULL));
  reduce_between_new_kernels(&on_default);
  SUCCEEDS(ecclStreamDestroy(on_default.stream));
  device_close(&device);
}

/* ---- Calls that wait for the device however kernels are loaded ---- */

static void allocate_and_load(void) {
  static const char ptx[] = ".version 6.3\n.target sm_50\n.address_size 64\n"
                            ".visible .entry nothing() { ret; }\n";
  CUdeviceptr address = 0;
  void *pinned = NULL;
  CUmodule module = NULL;
  DRIVER_SUCCEEDS(cuMemAlloc, &address, MIB);
  DRIVER_SUCCEEDS(cuMemFree, address);
  DRIVER_SUCCEEDS(cuMemHostAlloc, &pinned, MIB, 0);
  DRIVER_SUCCEEDS(cuMemFreeHost, pinned);
  DRIVER_SUCCEEDS(cuModuleLoadData, &module, ptx);
  DRIVER_SUCCEEDS(cuModuleUnload, module);
}

static void allocation_after_a_call_with_eager_loading(void) {
  ecclComm_t comm = join();
  struct device device = open_with_loading("EAGER");
  CUmoduleLoadingMode mode = CU_MODULE_LAZY_LOADING;
  DRIVER_SUCCEEDS(cuModuleGetLoadingMode, &mode);
  CHECK_EQUAL(mode, CU_MODULE_EAGER_LOADING);
  int *values = new_zeros(&device);
  LAUNCH(launch_add, values, COUNT, 4, device.native);
  job_barrier();
  sleep_ms(20 * my_rank);
  SUCCEEDS(ecclAllReduce(values, values, COUNT, ecclInt32, ecclSum, comm, device.stream));
  allocate_and_load();
  SUCCEEDS(ecclStreamSynchronize(device.stream));
  check_and_free(&device, values, 8);
  device_close(&device);
  leave(comm);
}

/* ---- Other threads ---- */

enum { OTHER_THREAD_DONE };

static void *use_device_during_call(void *argument) {
  const struct device *caller = argument;
  EVENTUALLY(ecclStreamQuery(caller->stream) == ecclInProgress);
  struct device device = device_open("cuda");
  push_context_of(&device);
  int *values = new_zeros(&device);
  LAUNCH(launch_add, values, COUNT, 5, device.native);
  allocate_and_load();
  check_and_free(&device, values, 5);
  device_close(&device);
  mark(OTHER_THREAD_DONE);
  return NULL;
}

/* Rank 1 joins the call only once rank 0's other thread is done, which needs an idle device. */
static void pending_call_leaves_the_device_to_other_threads(void) {
  ecclComm_t comm = join();
  struct device device = open_with_loading(NULL);
  struct device_call call = {.call = sum_of(COUNT)};
  device_call_prepare(&call, &device, comm);
  if (my_rank == 0) {
    pthread_t thread = start_thread(use_device_during_call, &device);
    SUCCEEDS(device_call_issue(&call));
    await_thread(thread);
  } else {
    await_marks(OTHER_THREAD_DONE, 1);
    SUCCEEDS(device_call_issue(&call));
  }
  device_call_verify(&call);
  device_close(&device);
  leave(comm);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(new_kernel_after_a_call, .ranks = 2),
      CASE(new_kernel_on_the_default_stream, .ranks = 2),
      CASE(allocation_after_a_call_with_eager_loading, .ranks = 2),
      CASE(pending_call_leaves_the_device_to_other_threads, .ranks = 2),
  };
  if (argc < 2) {
    fprintf(stderr, "Usage: %s KERNELS [WORD]...\n", argv[0]);
    return EXIT_FAILURE;
  }
  kernels = argv[1];
  device_skip_if_absent("cuda");
  return run_cases(cases, LENGTH(cases), argc - 1, argv + 1);
}
