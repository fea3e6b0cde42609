/* Tests devices that fail, hang or lack a feature, and adaptors whose tables are invalid. */
#include "device/device.h"
#include "device/toy/toy.h"
#include "support/harness.h"

enum { ISSUED };

/* A copy of the toy adaptor's table, for a case to change and register. */
static ecclDeviceAdaptor_t *variant(const char *name) {
  static ecclDeviceAdaptor_t variants[8];
  static size_t count;
  const ecclDeviceAdaptor_t *toy = NULL;
  SUCCEEDS(ecclDeviceAdaptorFind("toy", &toy));
  CHECK(count < LENGTH(variants));
  variants[count] = *toy;
  variants[count].name = name;
  return &variants[count++];
}

static ecclComm_t join_quietly(int timeout_ms) {
  set_variable("ECCL_DEBUG_FILE", "/dev/null");
  ecclComm_t comm = join();
  SUCCEEDS(ecclCommSetTimeout(comm, timeout_ms));
  return comm;
}

/* The native queue must drain although nobody synchronizes the ECCL stream. */
static void expect_failure(const struct device *device, ecclResult_t result, const char *text) {
  (void)device->tools->synchronize(device->native);
  RETURNS(result, ecclStreamSynchronize(device->stream));
  CHECK_CONTAINS(ecclGetLastError(NULL), text);
}

/* ---- Devices that fail ---- */

static void run_with_failing_transfer(const struct device *device, struct call model, int calls,
                                      long transfer) {
  ecclComm_t comm = join_quietly(0);
  struct device_call group[2] = {{.call = model}, {.call = model}};
  for (int i = 0; i < calls; i++)
    device_call_prepare(&group[i], device, comm);
  toy_bench.transfers_to_fail = my_rank == 0 ? transfer : 0;
  SUCCEEDS(ecclGroupStart());
  for (int i = 0; i < calls; i++)
    SUCCEEDS(device_call_issue(&group[i]));
  /* Rank 1 issues first, or the failure might reject its call. */
  if (my_rank == 0)
    job_barrier();
  SUCCEEDS(ecclGroupEnd());
  if (my_rank == 1)
    job_barrier();
  if (my_rank == 0) {
    expect_failure(device, ecclDeviceError, "caught fire");
    EVENTUALLY(async_error(comm) == ecclDeviceError);
  } else {
    /* This rank's call may succeed, if it got all its data before the failure. */
    WORKS(device->tools->synchronize(device->native));
    ecclResult_t result = ecclStreamSynchronize(device->stream);
    CHECK(result == ecclSuccess || result == ecclRemoteError);
    EVENTUALLY(async_error(comm) == ecclRemoteError);
    CHECK_CONTAINS(ecclGetLastError(comm), "rank 0 failed: device adaptor \"toy\"");
  }
  for (int i = 0; i < calls; i++)
    device_call_release(&group[i]);
  leave_together(comm);
}

static void failed_copy_fails_every_rank(void) {
  struct device device = device_open("toy");
  struct call shift = {.kind = SHIFT, .type = ecclInt32, .root = 1};
  for (long transfer = 1; transfer <= 2; transfer++) {
    run_with_failing_transfer(&device, sum_of(10), 1, transfer);
    run_with_failing_transfer(&device, sum_of(1000000), 1, 3 * transfer);
    run_with_failing_transfer(&device, sum_of(10), 2, transfer);
    shift.count = 10;
    run_with_failing_transfer(&device, shift, 1, transfer);
    shift.count = 1000000;
    run_with_failing_transfer(&device, shift, 1, 10 * transfer);
  }
  ecclComm_t comm = join();
  device_call_run(sum_of(100000), &device, comm);
  device_close(&device);
  leave(comm);
}

/* The results of fused calls are copied to the device after the communication has ended. */
static void failed_store_of_a_fusion_fails_the_stream(void) {
  ecclComm_t comm = join_quietly(0);
  struct device device = device_open("toy");
  int *buffer = device_buffer(&device, NULL, 2 * sizeof *buffer);
  toy_bench.transfers_to_fail = 3;
  SUCCEEDS(ecclGroupStart());
  for (int i = 0; i < 2; i++)
    SUCCEEDS(ecclAllReduce(buffer + i, buffer + i, 1, ecclInt32, ecclSum, comm, device.stream));
  SUCCEEDS(ecclGroupEnd());
  expect_failure(&device, ecclDeviceError, "cannot copy to the device");
  device_call_run(sum_of(10), &device, comm);
  device_free(&device, buffer);
  device_close(&device);
  leave(comm);
}

static void record_result(ecclResult_t result, void *noted) {
  *(ecclResult_t *)noted = result;
}

static void failed_earlier_work_fails_the_call(void) {
  ecclComm_t comm = join_quietly(0);
  struct device device = device_open("toy");
  char *buffer = device_buffer(&device, NULL, 8);
  if (my_rank == 0)
    toy_queue_copy(device.native, buffer, buffer + 4, 8);
  if (my_rank == 0)
    await_marks(ISSUED, 1);
  SUCCEEDS(ecclAllReduce(buffer, buffer, 8, ecclUint8, ecclSum, comm, device.stream));
  mark(ISSUED);
  expect_failure(&device, my_rank ? ecclRemoteError : ecclDeviceError, "illegal address");
  CHECK_EQUAL(toy_bench.bytes_to_device, 0);

  ecclResult_t noted = ecclInProgress;
  SUCCEEDS(ecclStreamAddCallback(device.stream, record_result, &noted));
  RETURNS(my_rank ? ecclSuccess : ecclDeviceError, ecclStreamSynchronize(device.stream));
  CHECK_EQUAL(noted, my_rank ? ecclSuccess : ecclDeviceError);
  device_free(&device, buffer);
  device_close(&device);
  leave_together(comm);
}

/* ---- Devices that hang ---- */

/* A hung copy is abandoned after a second, so each of these cases runs on its own rank, in
 * parallel. */
static ecclComm_t join_alone(int timeout_ms) {
  set_variable("ECCL_DEBUG_FILE", "/dev/null");
  ecclComm_t comm = NULL;
  SUCCEEDS(ecclCommInitAll(&comm, 1));
  SUCCEEDS(ecclCommSetTimeout(comm, timeout_ms));
  return comm;
}

static void hung_copy_times_out(int calls) {
  ecclComm_t comm = join_alone(100);
  struct device device = device_open("toy");
  int *buffer = device_buffer(&device, NULL, 2 * sizeof *buffer);
  toy_bench.transfers_to_hang = 1;
  SUCCEEDS(ecclGroupStart());
  for (int i = 0; i < calls; i++)
    SUCCEEDS(ecclAllReduce(buffer + i, buffer, 1, ecclInt32, ecclSum, comm, device.stream));
  SUCCEEDS(ecclGroupEnd());
  expect_failure(&device, ecclDeviceError, "has not finished a copy to the host after 0.1 s");
  EVENTUALLY(toy_bench.is_hung);
  toy_bench.is_hung = false;
  device_close(&device);
  toy_free(buffer);
  leave(comm);
}

static void abort_does_not_wait_for_a_hung_copy(void) {
  ecclComm_t comm = join_alone(0);
  struct device device = device_open("toy");
  int *buffer = device_buffer(&device, NULL, 2 * sizeof *buffer);
  toy_bench.transfers_to_hang = 1;
  for (int i = 0; i < 3; i++)
    SUCCEEDS(ecclAllReduce(buffer + 1, buffer, 1, ecclInt32, ecclSum, comm, device.stream));
  EVENTUALLY(toy_bench.is_hung);
  SUCCEEDS(ecclCommAbort(comm));
  expect_failure(&device, ecclInvalidUsage, "aborted");
  toy_bench.is_hung = false;
  device_close(&device);
  CHECK_EQUAL(toy_bench.bytes_to_device, 0);
  toy_free(buffer);
}

static void hung_copies(void) {
  if (my_rank == 0)
    abort_does_not_wait_for_a_hung_copy();
  else
    hung_copy_times_out(my_rank);
}

static void late_queue_is_named_and_not_waited_for(void) {
  ecclComm_t comm = join_quietly(200);
  struct device device = device_open("toy");
  int *buffer = device_buffer(&device, NULL, sizeof *buffer);
  _Atomic uint32_t kernel_ended = my_rank;
  toy_queue_await(device.native, &kernel_ended, 1);
  if (my_rank == 1)
    await_marks(ISSUED, 1);
  SUCCEEDS(ecclAllReduce(buffer, buffer, 1, ecclInt32, ecclSum, comm, device.stream));
  mark(ISSUED);
  RETURNS(ecclTimeout, ecclStreamSynchronize(device.stream));
  CHECK_CONTAINS(ecclGetLastError(NULL), "waiting for rank 0");
  kernel_ended = 1;
  WORKS(device.tools->synchronize(device.native));
  device_close(&device);
  CHECK(my_rank == 1 || toy_bench.transfers == 0);
  toy_free(buffer);
  leave_together(comm);
}

/* ---- Adaptors that lack or refuse something ---- */

static ecclDeviceFailure_t refuse(void *queue, void **made) {
  (void)queue;
  (void)made;
  return "refused";
}

static ecclDeviceFailure_t refuse_memory(void *queue, size_t bytes, void **memory) {
  (void)bytes;
  return refuse(queue, memory);
}

static void refusal_fails_the_call_at_once(void) {
  enum { ADAPTORS = 3 };
  ecclDeviceAdaptor_t *adaptors[ADAPTORS] = {variant("mark"), variant("hold"), variant("allocate")};
  adaptors[0]->mark = refuse;
  adaptors[1]->hold = refuse;
  adaptors[2]->allocateStaging = refuse_memory;
  for (size_t i = 0; i < ADAPTORS; i++) {
    ecclComm_t comm = join_quietly(0);
    SUCCEEDS(ecclDeviceAdaptorRegister(adaptors[i]));
    struct device device = device_open(my_rank ? "toy" : adaptors[i]->name);
    struct device_call call = {.call = sum_of(10)};
    device_call_prepare(&call, &device, comm);
    if (my_rank == 0)
      await_marks(ISSUED, (int)i + 1);
    RETURNS(my_rank ? ecclSuccess : ecclDeviceError, device_call_issue(&call));
    if (my_rank == 1)
      mark(ISSUED);
    char text[32];
    snprintf(text, sizeof text, "cannot %s", adaptors[i]->name);
    expect_failure(&device, my_rank ? ecclRemoteError : ecclDeviceError, text);
    device_call_release(&call);
    device_close(&device);
    leave_together(comm);
  }
}

static ecclDeviceFailure_t copy_in(void *queue, const ecclDeviceCopy_t *copies, size_t count) {
  (void)queue;
  for (size_t i = 0; i < count; i++)
    WORKS(toy_copy(copies[i].device, copies[i].host, copies[i].bytes));
  return NULL;
}

static ecclDeviceFailure_t copy_out(void *queue, const ecclDeviceCopy_t *copies, size_t count) {
  (void)queue;
  for (size_t i = 0; i < count; i++)
    WORKS(toy_copy(copies[i].host, copies[i].device, copies[i].bytes));
  return NULL;
}

static void minimal_adaptor_blocks_its_caller(void) {
  ecclDeviceAdaptor_t *least = variant("least");
  *least = (ecclDeviceAdaptor_t){1,
                                 "least",
                                 .open = least->open,
                                 .close = least->close,
                                 .mark = least->mark,
                                 .wait = least->wait,
                                 .copyToHost = copy_out,
                                 .copyToDevice = copy_in,
                                 .tools = least->tools};
  SUCCEEDS(ecclDeviceAdaptorRegister(least));
  ecclComm_t comm = join_quietly(0);
  struct device device = device_open("least");
  sleep_ms(20 * my_rank);
  struct device_call call = {.call = sum_of(300000)};
  device_call_start(&call, &device, comm);
  SUCCEEDS(ecclStreamQuery(device.stream));
  device_call_verify(&call);

  call.call = sum_of(10 + my_rank);
  device_call_prepare(&call, &device, comm);
  RETURNS(ecclInvalidUsage, device_call_issue(&call));
  device_call_release(&call);
  device_close(&device);
  leave_together(comm);
}

static ecclDeviceFailure_t load_second_time(void) {
  static int calls;
  CHECK(++calls <= 2);
  return calls == 1 ? "no driver" : NULL;
}

static void rejects(ecclResult_t result, const char *text, ecclResult_t actual) {
  RETURNS(result, actual);
  CHECK_CONTAINS(ecclGetLastError(NULL), text);
}

static void finding_and_registering(void) {
  leave(join_quietly(0));
  ecclStream_t stream = NULL;
  const ecclDeviceAdaptor_t *found = NULL;
  rejects(ecclInvalidArgument, "libeccl_device_absent.so",
          ecclStreamCreateFromDevice(&stream, "absent", NULL));
  rejects(ecclInvalidArgument, "is not a valid name", ecclDeviceAdaptorFind("", &found));
  rejects(ecclInvalidArgument, "is not a valid name", ecclDeviceAdaptorFind("a b", &found));
  rejects(ecclInvalidArgument, "adaptor is NULL", ecclStreamCreateFromDevice(&stream, NULL, NULL));
  rejects(ecclDeviceError, "the queue is NULL", ecclStreamCreateFromDevice(&stream, "toy", NULL));
  rejects(ecclInvalidArgument, "does not export", ecclDeviceAdaptorFind(TOY_RUNTIME, &found));
  SUCCEEDS(ecclDeviceAdaptorFind(TOY_PLUGIN, &found));
  CHECK(strcmp(found->name, "toy") == 0 && !stream);

  rejects(ecclInvalidUsage, "already named", ecclDeviceAdaptorRegister(variant("toy")));
  ecclDeviceAdaptor_t *own = variant(NULL);
  rejects(ecclInvalidArgument, "is not a valid name", ecclDeviceAdaptorRegister(own));
  own->name = "opencl";
  own->version++;
  rejects(ecclInvalidArgument, "has version", ecclDeviceAdaptorRegister(own));
  own->version--;
  own->release = NULL;
  rejects(ecclInvalidArgument, "lacks release", ecclDeviceAdaptorRegister(own));
  own->hold = NULL;
  own->load = load_second_time;
  for (int i = 0; i < 2; i++)
    SUCCEEDS(ecclDeviceAdaptorRegister(own));
  rejects(ecclDeviceError, "no driver", ecclDeviceAdaptorFind("opencl", &found));
  for (int i = 0; i < 2; i++)
    SUCCEEDS(ecclDeviceAdaptorFind("opencl", &found));
  CHECK(found == own);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(failed_copy_fails_every_rank, .ranks = 2, .everywhere = !SANITIZED),
      CASE(failed_store_of_a_fusion_fails_the_stream, .ranks = 2),
      CASE(failed_earlier_work_fails_the_call, .ranks = 2),
      CASE(hung_copies, .ranks = 3),
      CASE(late_queue_is_named_and_not_waited_for, .ranks = 2),
      CASE(refusal_fails_the_call_at_once, .ranks = 2),
      CASE(minimal_adaptor_blocks_its_caller, .ranks = 2),
      CASE(finding_and_registering, .ranks = 1),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
