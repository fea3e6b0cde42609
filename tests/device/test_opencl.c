/* A program may release its OpenCL objects at any time. opencl_layer.c aborts where that is
 * undefined. */
#include "device/device.h"
#include "support/harness.h"

#include <dlfcn.h>
#include <stdatomic.h>

enum { RELEASED };

static struct device open_checked(void) {
  set_variable("OPENCL_LAYERS", CHECKING_LAYER);
  set_variable("ECCL_FORCE_STAGING", my_rank ? "no" : "yes");
  return device_open("opencl");
}

static void release_a_queue(const struct device *device) {
  void *layer = dlopen(CHECKING_LAYER, RTLD_NOW | RTLD_NOLOAD);
  if (!layer)
    FAIL("the OpenCL loader has not taken the layer; ocl-icd does from version 2.3");
  const atomic_int *checked_releases = dlsym(layer, "checked_releases");
  int before = *checked_releases;
  void *queue = NULL;
  WORKS(device->tools->createStream(my_rank, &queue));
  device->tools->destroyStream(queue);
  CHECK(*checked_releases > before);
}

/* Rank 1 is late, so rank 0 would release its queue with the call still under way. */
static void release_after_a_call(void) {
  ecclComm_t comm = join();
  struct device device = open_checked();
  struct device_call call = {.call = sum_of(1000)};
  device_call_prepare(&call, &device, comm);
  job_barrier();
  sleep_ms(20 * my_rank);
  SUCCEEDS(device_call_issue(&call));
  release_a_queue(&device);
  device_call_verify(&call);
  device_close(&device);
  leave(comm);
}

static void *release_during_call(void *argument) {
  const struct device *device = argument;
  EVENTUALLY(ecclStreamQuery(device->stream) == ecclInProgress);
  /* This gives the call time to queue all its commands. */
  sleep_ms(10);
  release_a_queue(device);
  mark(RELEASED);
  return NULL;
}

static void release_on_another_thread_during_a_call(void) {
  ecclComm_t comm = join();
  struct device device = open_checked();
  if (my_rank == 0) {
    pthread_t thread = start_thread(release_during_call, &device);
    device_call_run(sum_of(1000), &device, comm);
    await_thread(thread);
  } else {
    await_marks(RELEASED, 1);
    device_call_run(sum_of(1000), &device, comm);
  }
  device_close(&device);
  leave(comm);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(release_after_a_call, .ranks = 2),
      CASE(release_on_another_thread_during_a_call, .ranks = 2),
  };
  device_skip_if_absent("opencl");
  return run_cases(cases, LENGTH(cases), argc, argv);
}
