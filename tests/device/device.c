#include "device/device.h"

#include "support/harness.h"

#include <sys/wait.h>

enum { EXIT_CANNOT_HOLD = 2, EXIT_SKIPPED = 77 };

void check_operation(const char *file, int line, const char *what, ecclDeviceFailure_t failure) {
  if (failure)
    fail_at(file, line, "%s failed: %s", what, failure);
}

static int probe(const char *adaptor) {
  const ecclDeviceAdaptor_t *found = NULL;
  ecclResult_t result = ecclDeviceAdaptorFind(adaptor, &found);
  const char *absence = result ? ecclGetLastError(NULL) : NULL;
  void *native = NULL;
  if (!absence && found->tools && !(absence = found->tools->createStream(0, &native)))
    found->tools->destroyStream(native);
  if (!absence)
    return found->hold ? EXIT_SUCCESS : EXIT_CANNOT_HOLD;
  bool is_skipped = result != ecclInvalidArgument;
  fprintf(stderr, "%s: %s\n", is_skipped ? "Skipped, for want of a device" : "Failed", absence);
  return is_skipped ? EXIT_SKIPPED : EXIT_FAILURE;
}

/* The probe runs in a child, since a runtime does not survive the forks that create the ranks. */
bool device_skip_if_absent(const char *adaptor) {
  pid_t child = fork_dependent();
  if (child == 0)
    exit(probe(adaptor));
  int status = 0;
  CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status));
  if (WEXITSTATUS(status) != EXIT_SUCCESS && WEXITSTATUS(status) != EXIT_CANNOT_HOLD)
    exit(WEXITSTATUS(status));
  return WEXITSTATUS(status) == EXIT_SUCCESS;
}

struct device device_open(const char *adaptor) {
  const ecclDeviceAdaptor_t *found = NULL;
  SUCCEEDS(ecclDeviceAdaptorFind(adaptor, &found));
  if (!found->tools)
    FAIL("the tests need the adaptor's tools");
  struct device device = {.tools = found->tools};
  WORKS(device.tools->createStream(my_rank, &device.native));
  SUCCEEDS(ecclStreamCreateFromDevice(&device.stream, adaptor, device.native));
  return device;
}

void device_close(const struct device *device) {
  SUCCEEDS(ecclStreamDestroy(device->stream));
  device->tools->destroyStream(device->native);
}

void *device_buffer(const struct device *device, const void *contents, size_t bytes) {
  void *buffer = NULL;
  WORKS(device->tools->allocateBuffer(device->native, bytes, &buffer));
  if (contents)
    WORKS(device->tools->copy(device->native, buffer, contents, bytes));
  return buffer;
}

void device_free(const struct device *device, void *buffer) {
  if (buffer)
    device->tools->freeBuffer(device->native, buffer);
}

void device_read(const struct device *device, void *to, const void *buffer, size_t bytes) {
  WORKS(device->tools->copy(device->native, to, buffer, bytes));
  WORKS(device->tools->synchronize(device->native));
}

/* ---- Calls ---- */

static char *mirror(const struct device *device, const struct side *side) {
  return side->memory ? device_buffer(device, side->memory, side->memory_bytes) : NULL;
}

void device_call_prepare(struct device_call *call, const struct device *device, ecclComm_t comm) {
  call_prepare(&call->call, comm);
  call->device = device;
  call->send = mirror(device, &call->call.send);
  call->recv = mirror(device, &call->call.recv);
}

static char *mirrored(const struct device_call *call, const struct side *side) {
  bool lies_in_send = side == &call->call.send ? call->send != NULL : call->recv == NULL;
  return lies_in_send ? call->send + (side->data - call->call.send.memory)
                      : call->recv + (side->data - call->call.recv.memory);
}

ecclResult_t device_call_issue(const struct device_call *call) {
  struct call on_device = call->call;
  on_device.send.data = mirrored(call, &call->call.send);
  on_device.recv.data = mirrored(call, &call->call.recv);
  return call_issue(&on_device, call->device->stream);
}

static void copy_back(const struct device *device, const struct side *side, const char *buffer) {
  if (buffer)
    WORKS(device->tools->copy(device->native, side->memory, buffer, side->memory_bytes));
}

void device_call_verify(struct device_call *call) {
  const struct device *device = call->device;
  copy_back(device, &call->call.send, call->send);
  copy_back(device, &call->call.recv, call->recv);
  WORKS(device->tools->synchronize(device->native));
  device_free(device, call->send);
  device_free(device, call->recv);
  call_verify(&call->call);
}

void device_call_release(struct device_call *call) {
  device_free(call->device, call->send);
  device_free(call->device, call->recv);
  call_release(&call->call);
}

void device_call_start(struct device_call *call, const struct device *device, ecclComm_t comm) {
  device_call_prepare(call, device, comm);
  SUCCEEDS(device_call_issue(call));
}

void device_call_run(struct call call, const struct device *device, ecclComm_t comm) {
  struct device_call on_device = {.call = call};
  device_call_start(&on_device, device, comm);
  device_call_verify(&on_device);
  SUCCEEDS(ecclStreamSynchronize(device->stream));
}
