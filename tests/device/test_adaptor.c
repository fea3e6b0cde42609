/* Usage: test_adaptor ADAPTOR [WORD]...
 * Every adaptor must pass these cases. They need the adaptor's tools, and several ranks share a
 * device. */
#include "device/device.h"
#include "support/harness.h"
#include "support/message.h"
#include "support/random.h"

enum { LONG_COUNT = SANITIZED ? 700001 : 2500003 };
enum { ISSUED, CHECKED };

static const char *adaptor_name;
static bool holds; /* the adaptor can hold a queue; otherwise its calls block */

/* If the host can address the device's memory, only the even ranks stage it. */
static struct device open_device(void) {
  set_variable("ECCL_FORCE_STAGING", my_rank % 2 ? "no" : "yes");
  return device_open(adaptor_name);
}

static const ecclDeviceAdaptor_t *adaptor(void) {
  const ecclDeviceAdaptor_t *found = NULL;
  SUCCEEDS(ecclDeviceAdaptorFind(adaptor_name, &found));
  return found;
}

static int read_int(const struct device *device, const void *buffer) {
  int value = 0;
  device_read(device, &value, buffer, sizeof value);
  return value;
}

static int *new_int(const struct device *device, int value) {
  int *buffer = device_buffer(device, &value, sizeof value);
  WORKS(device->tools->synchronize(device->native));
  return buffer;
}

static void queue_copy(const struct device *device, int *to, const int *from) {
  WORKS(device->tools->copy(device->native, to, from, sizeof *to));
}

/* ---- Data ---- */

static void every_collective(void) {
  ecclComm_t comm = join();
  struct device device = open_device();
  uint64_t random = rank_count;
  for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
    const size_t sizes[] = {0, 300, 40000, LONG_COUNT / kind_blocks(kind, rank_count)};
    for (size_t i = 0; i < LENGTH(sizes); i++) {
      struct call call = call_draw(kind, &random);
      call.count = sizes[i] / element_size(call.type);
      if (my_rank == 2)
        call_run(call, comm);
      else
        device_call_run(call, &device, comm);
    }
  }
  device_close(&device);
  leave(comm);
}

static void group_of_everything(void) {
  enum { SMALL_SUMS = 100, CALLS = SMALL_SUMS + 2 * KIND_COUNT };
  ecclComm_t comms[] = {join(), join()};
  struct device device = open_device();
  struct device_call *calls = allocate(CALLS * sizeof *calls);
  uint64_t random = 5;
  for (int i = 0; i < CALLS; i++) {
    calls[i].call = i < SMALL_SUMS ? sum_of(i * 10) : call_draw(i % KIND_COUNT, &random);
    if (i >= SMALL_SUMS)
      calls[i].call.count = 20000;
    device_call_prepare(&calls[i], &device, comms[i >= SMALL_SUMS && i % 2]);
  }
  SUCCEEDS(ecclGroupStart());
  for (int i = 0; i < CALLS; i++)
    SUCCEEDS(device_call_issue(&calls[i]));
  SUCCEEDS(ecclGroupEnd());
  for (int i = 0; i < CALLS; i++)
    device_call_verify(&calls[i]);
  free(calls);
  device_close(&device);
  leave(comms[0]);
  leave(comms[1]);
}

static void receive_writes_only_what_was_sent(void) {
  static const size_t counts[] = {0, SHORT_MESSAGE, LONG_MESSAGE};
  ecclComm_t comm = join();
  struct device device = open_device();
  for (int tag = 0; tag < (int)LENGTH(counts); tag++) {
    if (my_rank == 1) {
      send_message(counts[tag], tag, 0, tag, comm);
      continue;
    }
    size_t capacity = counts[tag] + 100;
    int *host = allocate(capacity * sizeof *host);
    int *buffer = device_buffer(&device, host, capacity * sizeof *host);
    ecclStatus_t status;
    SUCCEEDS(ecclRecvTagged(buffer, capacity, ecclInt32, ECCL_ANY_SOURCE, ECCL_ANY_TAG, &status,
                            comm, device.stream));
    device_read(&device, host, buffer, capacity * sizeof *host);
    SUCCEEDS(ecclStreamSynchronize(device.stream));
    CHECK(status.source == 1 && status.tag == tag && status.count == counts[tag]);
    CHECK(all_bytes_are(host + counts[tag], 100 * sizeof *host, 0));
    consume_message(host, counts[tag], tag);
    device_free(&device, buffer);
  }
  device_close(&device);
  leave(comm);
}

/* ---- Order ---- */

/* The copy that writes the input is queued behind long copies. */
static void call_starts_after_earlier_work(void) {
  ecclComm_t comm = join();
  struct device device = open_device();
  int *input = new_int(&device, 21);
  int *buffer = new_int(&device, -1);
  char *ballast = device_buffer(&device, NULL, 2 * MIB);
  for (int i = 0; i < 100; i++)
    WORKS(device.tools->copy(device.native, ballast, ballast + MIB, MIB));
  queue_copy(&device, buffer, input);
  SUCCEEDS(ecclAllReduce(buffer, buffer, 1, ecclInt32, ecclSum, comm, device.stream));
  CHECK_EQUAL(read_int(&device, buffer), 42);
  device_free(&device, ballast);
  device_free(&device, input);
  device_free(&device, buffer);
  device_close(&device);
  leave(comm);
}

static void call_waits_for_a_held_queue(void) {
  ecclComm_t comm = join();
  struct device device = open_device();
  int *input = new_int(&device, 21);
  int *buffer = new_int(&device, -1);
  void *queue = NULL;
  void *hold = NULL;
  WORKS(adaptor()->open(device.native, &queue));
  WORKS(adaptor()->hold(queue, &hold));
  queue_copy(&device, buffer, input);
  SUCCEEDS(ecclAllReduce(buffer, buffer, 1, ecclInt32, ecclSum, comm, device.stream));
  job_barrier();
  RETURNS(ecclInProgress, ecclStreamSynchronizeFor(device.stream, 30));
  WORKS(adaptor()->release(queue, hold));
  CHECK_EQUAL(read_int(&device, buffer), 42);
  adaptor()->close(queue);
  device_free(&device, input);
  device_free(&device, buffer);
  device_close(&device);
  leave(comm);
}

/* Where queues are held, rank 0 must get through its calls before rank 1 makes any. */
static void make_rank_1_late(void) {
  job_barrier();
  if (my_rank == 1) {
    await_marks(ISSUED, holds);
    sleep_ms(30);
  }
}

/* Rank 1 is late, so a copy that did not wait would take an old value. */
static void later_work_waits_for_the_call(void) {
  enum { CALLS = 20 };
  ecclComm_t comm = join();
  struct device device = open_device();
  int *input = new_int(&device, 1);
  int *result = new_int(&device, -1);
  make_rank_1_late();
  for (int i = 0; i < CALLS; i++) {
    SUCCEEDS(ecclAllReduce(input, result, 1, ecclInt32, ecclSum, comm, device.stream));
    queue_copy(&device, input, result);
  }
  mark(ISSUED);
  CHECK_EQUAL(read_int(&device, input), 1 << CALLS);
  device_free(&device, input);
  device_free(&device, result);
  device_close(&device);
  leave(comm);
}

static void event_orders_two_native_queues(void) {
  ecclComm_t comm = join();
  struct device producer = open_device();
  struct device consumer = open_device();
  int *buffer = new_int(&producer, 21);
  int *seen = new_int(&consumer, -1);
  ecclEvent_t event = new_event();
  make_rank_1_late();
  SUCCEEDS(ecclAllReduce(buffer, buffer, 1, ecclInt32, ecclSum, comm, producer.stream));
  SUCCEEDS(ecclEventRecord(event, producer.stream));
  SUCCEEDS(ecclStreamWaitEvent(consumer.stream, event));
  SUCCEEDS(ecclEventDestroy(event));
  queue_copy(&consumer, seen, buffer);
  mark(ISSUED);
  CHECK_EQUAL(read_int(&consumer, seen), 42);
  device_free(&producer, buffer);
  device_free(&consumer, seen);
  device_close(&producer);
  device_close(&consumer);
  leave(comm);
}

static void native_queue_waits_for_a_host_stream(void) {
  ecclComm_t comm = join();
  struct device device = open_device();
  ecclStream_t host_stream = new_stream();
  ecclEvent_t event = new_event();
  make_rank_1_late();
  SUCCEEDS(ecclBarrier(comm, host_stream));
  SUCCEEDS(ecclEventRecord(event, host_stream));
  SUCCEEDS(ecclStreamWaitEvent(device.stream, event));
  mark(ISSUED);
  WORKS(device.tools->synchronize(device.native));
  SUCCEEDS(ecclEventQuery(event));
  SUCCEEDS(ecclEventDestroy(event));
  SUCCEEDS(ecclStreamDestroy(host_stream));
  device_close(&device);
  leave(comm);
}

/* The messages are too long to be sent before their receives are posted. */
static void group_exchanges_on_separate_queues(void) {
  enum { BYTES = LONG_MESSAGE * sizeof(int) };
  ecclComm_t comm = join();
  struct device sender = open_device();
  struct device receiver = open_device();
  int *host = new_message(LONG_MESSAGE, my_rank);
  int *sent = device_buffer(&sender, host, BYTES);
  int *received = device_buffer(&receiver, NULL, BYTES);
  SUCCEEDS(ecclGroupStart());
  SUCCEEDS(ecclSend(sent, LONG_MESSAGE, ecclInt32, !my_rank, comm, sender.stream));
  SUCCEEDS(ecclRecv(received, LONG_MESSAGE, ecclInt32, !my_rank, comm, receiver.stream));
  SUCCEEDS(ecclGroupEnd());
  WORKS(sender.tools->synchronize(sender.native));
  device_read(&receiver, host, received, BYTES);
  consume_message(host, LONG_MESSAGE, !my_rank);
  device_free(&sender, sent);
  device_free(&receiver, received);
  device_close(&sender);
  device_close(&receiver);
  leave(comm);
}

static void one_thread_drives_ranks_on_one_queue(void) {
  ecclComm_t comms[2];
  SUCCEEDS(ecclCommInitAll(comms, 2));
  struct device devices[2] = {open_device()};
  devices[1] = devices[0];
  SUCCEEDS(ecclStreamCreateFromDevice(&devices[1].stream, adaptor_name, devices[0].native));
  struct device_call calls[2] = {{.call = sum_of(100000)}, {.call = sum_of(100000)}};
  for (int i = 0; i < 2; i++)
    device_call_prepare(&calls[i], &devices[i], comms[i]);
  SUCCEEDS(ecclGroupStart());
  for (int i = 0; i < 2; i++)
    SUCCEEDS(device_call_issue(&calls[i]));
  SUCCEEDS(ecclGroupEnd());
  for (int i = 0; i < 2; i++) {
    device_call_verify(&calls[i]);
    leave(comms[i]);
  }
  SUCCEEDS(ecclStreamDestroy(devices[1].stream));
  device_close(&devices[0]);
}

/* ---- Failures ---- */

static void check_queue_runs_on(const struct device *device, ecclResult_t expected) {
  int *buffer = new_int(device, 7);
  CHECK_EQUAL(read_int(device, buffer), 7);
  RETURNS(expected, ecclStreamSynchronize(device->stream));
  device_free(device, buffer);
}

static void abort_releases_the_queue(void) {
  ecclComm_t comm = join();
  if (my_rank == 1) {
    await_marks(CHECKED, 1);
    SUCCEEDS(ecclCommAbort(comm));
    return;
  }
  struct device device = open_device();
  int *buffer = new_int(&device, 1);
  for (int i = 0; i < 3; i++)
    SUCCEEDS(ecclAllReduce(buffer, buffer, 1, ecclInt32, ecclSum, comm, device.stream));
  SUCCEEDS(ecclRecv(buffer, 1, ecclInt32, 1, comm, device.stream));
  RETURNS(ecclInProgress, ecclStreamSynchronizeFor(device.stream, 10));
  SUCCEEDS(ecclCommAbort(comm));
  check_queue_runs_on(&device, ecclInvalidUsage);
  mark(CHECKED);
  device_free(&device, buffer);
  device_close(&device);
}

struct pending_call {
  ecclComm_t comm;
  ecclStream_t stream;
};

static void *abort_when_pending(void *argument) {
  const struct pending_call *call = argument;
  EVENTUALLY(ecclStreamQuery(call->stream) == ecclInProgress);
  SUCCEEDS(ecclCommAbort(call->comm));
  return NULL;
}

static void abort_ends_a_blocked_call(void) {
  ecclComm_t comm = join();
  if (my_rank == 1) {
    await_marks(CHECKED, 1);
    SUCCEEDS(ecclCommAbort(comm));
    return;
  }
  struct device device = open_device();
  int *buffer = new_int(&device, 1);
  struct pending_call call = {comm, device.stream};
  pthread_t thread = start_thread(abort_when_pending, &call);
  RETURNS(ecclInvalidUsage,
          ecclAllReduce(buffer, buffer, 1, ecclInt32, ecclSum, comm, device.stream));
  await_thread(thread);
  check_queue_runs_on(&device, ecclInvalidUsage);
  mark(CHECKED);
  device_free(&device, buffer);
  device_close(&device);
}

static void *mark_when_pending(void *stream) {
  EVENTUALLY(ecclStreamQuery(stream) == ecclInProgress);
  mark(ISSUED);
  return NULL;
}

static void dead_peer_releases_the_queue(void) {
  ecclComm_t comm = join();
  if (my_rank == 1) {
    await_marks(ISSUED, 1);
    die();
  }
  struct device device = open_device();
  struct device_call call = {.call = sum_of(LONG_COUNT)};
  device_call_prepare(&call, &device, comm);
  pthread_t thread = start_thread(mark_when_pending, device.stream);
  RETURNS(holds ? ecclSuccess : ecclRemoteError, device_call_issue(&call));
  await_thread(thread);
  check_queue_runs_on(&device, ecclRemoteError);
  device_call_release(&call);
  device_close(&device);
  leave(comm);
}

int main(int argc, char **argv) {
  if (argc < 2) {
    fprintf(stderr, "Usage: %s ADAPTOR [WORD]...\n", argv[0]);
    return EXIT_FAILURE;
  }
  adaptor_name = argv[1];
  holds = device_skip_if_absent(adaptor_name);
  const struct test_case cases[] = {
      CASE(every_collective, .ranks = 1, .up_to = 3),
      CASE(group_of_everything, .ranks = 2),
      CASE(receive_writes_only_what_was_sent, .ranks = 2),
      CASE(call_starts_after_earlier_work, .ranks = 2),
      CASE(later_work_waits_for_the_call, .ranks = 2),
      CASE(event_orders_two_native_queues, .ranks = 2),
      CASE(native_queue_waits_for_a_host_stream, .ranks = 2),
      CASE(group_exchanges_on_separate_queues, .ranks = 2),
      CASE(one_thread_drives_ranks_on_one_queue, .ranks = 1),
      CASE(dead_peer_releases_the_queue, .ranks = 2),
      holds ? (struct test_case)CASE(abort_releases_the_queue, .ranks = 2)
            : (struct test_case)CASE(abort_ends_a_blocked_call, .ranks = 2),
      /* This case must be last: it is left out for adaptors that cannot hold a queue. */
      CASE(call_waits_for_a_held_queue, .ranks = 2),
  };
  return run_cases(cases, LENGTH(cases) - !holds, argc - 1, argv + 1);
}
