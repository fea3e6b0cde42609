/* The mock driver must deadlock where CUDA does, or test_cuda_kernels would prove nothing on it. */
#include "device/cuda_driver.h"
#include "device/cuda_kernels.h"
#include "support/harness.h"

#include <stdatomic.h>

enum { RETURNED, COPIED };

static CUstream held;
static _Atomic uint32_t *gate;
static int *values;

static void hold_a_stream(const char *loading_mode) {
  set_variable("CUDA_MODULE_LOADING", loading_mode);
  DRIVER_SUCCEEDS(cuInit, 0);
  push_primary_context();
  DRIVER_SUCCEEDS(cuStreamCreateWithPriority, &held, CU_STREAM_NON_BLOCKING, 0);
  void *pinned = NULL;
  DRIVER_SUCCEEDS(cuMemHostAlloc, &pinned, 3 * sizeof *values, 0);
  gate = memset(pinned, 0, 3 * sizeof *values);
  values = (int *)pinned + 1;
  DRIVER_SUCCEEDS(cuStreamWaitValue32, held, (CUdeviceptr)gate, 1, CU_STREAM_WAIT_VALUE_GEQ);
}

static void *launch_new_kernel(void *unused) {
  push_primary_context();
  CHECK_EQUAL(DRIVER(launch_add)(values, 1, 1, held), CUDA_SUCCESS);
  mark(RETURNED);
  return unused;
}

static void *allocate_and_free(void *unused) {
  push_primary_context();
  CUdeviceptr address = 0;
  DRIVER_SUCCEEDS(cuMemAlloc, &address, 1);
  DRIVER_SUCCEEDS(cuMemFree, address);
  mark(RETURNED);
  return unused;
}

static void *copy_until_returned(void *unused) {
  push_primary_context();
  for (; !marks(RETURNED); mark(COPIED), sleep_ms(1))
    DRIVER_SUCCEEDS(cuMemcpyAsync, (CUdeviceptr)&values[1], (CUdeviceptr)&values[1], 0, NULL);
  return unused;
}

static bool have_copies_stopped(void) {
  int before = marks(COPIED);
  sleep_ms(20);
  return marks(COPIED) == before;
}

static void check_stops_copies_until_release(void *(*call)(void *)) {
  pthread_t copier = start_thread(copy_until_returned, NULL);
  await_marks(COPIED, 1);
  pthread_t caller = start_thread(call, NULL);
  EVENTUALLY(have_copies_stopped());
  CHECK_EQUAL(marks(RETURNED), 0);
  *gate = 1;
  await_thread(caller);
  await_thread(copier);
}

static void first_launch_stops_copies_by_default(void) {
  hold_a_stream(NULL);
  check_stops_copies_until_release(launch_new_kernel);
}

static void with_eager_loading_only_allocations_stop_copies(void) {
  hold_a_stream("EAGER");
  CHECK_EQUAL(DRIVER(launch_add)(values, 1, 1, held), CUDA_SUCCESS);
  check_stops_copies_until_release(allocate_and_free);
  CHECK_EQUAL(values[0], 1);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(first_launch_stops_copies_by_default, .ranks = 1),
      CASE(with_eager_loading_only_allocations_stop_copies, .ranks = 1),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
