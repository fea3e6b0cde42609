/* Linked into a test of the host's collectives, this replaces call_run and moves the
 * calls to the toy device. Some ranks of some calls stay on the host, which must not change any
 * rank's result. */
#include "device/device.h"
#include "support/random.h"

static struct device device;

static void close_device(void) {
  device_close(&device);
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
void __real_call_run(struct call call, ecclComm_t comm);

void __wrap_call_run(struct call call, ecclComm_t comm) {
  if (!device.stream) {
    device = device_open("toy");
    CHECK_EQUAL(atexit(close_device), 0);
  }
  bool is_mixed = mix(call.seed, call.count) % 2;
  if (is_mixed && rank_count > 1 && (call.seed + (uint64_t)my_rank) % 2)
    __real_call_run(call, comm);
  else
    device_call_run(call, &device, comm);
}
// NOLINTEND(bugprone-reserved-identifier)
