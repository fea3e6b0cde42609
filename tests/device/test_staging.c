/* Tests how data is staged between the toy device and the transports. */
#include "device/device.h"
#include "device/toy/toy.h"
#include "support/harness.h"
#include "support/many_cores.h"
#include "support/message.h"
#include "support/random.h"
#include "support/tables.h"

#include <malloc.h>

static const size_t staging_limit = 32 * MIB;

static size_t heap_bytes(void) {
  struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

/* The toy device's memory comes from the heap too, so measure `before` after allocating the device
 * buffers. */
static void synchronize_within_limit(const struct device *device, size_t before) {
  ecclResult_t result = ecclInProgress;
  while ((result = ecclStreamSynchronizeFor(device->stream, 1)) == ecclInProgress)
    CHECK(heap_bytes() < before + staging_limit);
  SUCCEEDS(result);
  CHECK(toy_bench.pinned_bytes > 0 && toy_bench.pinned_bytes < staging_limit);
}

static void long_call_copies_each_byte_once(void) {
  const size_t bytes = SANITIZED ? 12 * MIB : 48 * MIB;
  ecclComm_t comm = join();
  struct device device = device_open("toy");
  struct device_call call = {.call = sum_of(bytes / sizeof(int))};
  call.call.in_place = my_rank == 0;
  device_call_prepare(&call, &device, comm);
  size_t before = heap_bytes();
  SUCCEEDS(device_call_issue(&call));
  synchronize_within_limit(&device, before);
  CHECK_EQUAL(toy_bench.bytes_to_device, bytes);
  CHECK(toy_bench.bytes_to_host >= bytes && toy_bench.bytes_to_host < bytes + bytes / 4);
  CHECK(toy_bench.transfers < bytes / (64 * KIB));
  device_call_verify(&call);
  device_close(&device);
  CHECK_EQUAL(toy_bench.pinned_bytes, 0);
  leave(comm);
}

/* With `is_reversed`, the calls are listed from the last to the first. */
static void run_group(struct device_call *calls, int count, bool is_reversed) {
  size_t before = heap_bytes();
  SUCCEEDS(ecclGroupStart());
  for (int i = 0; i < count; i++)
    SUCCEEDS(device_call_issue(&calls[is_reversed ? count - 1 - i : i]));
  SUCCEEDS(ecclGroupEnd());
  synchronize_within_limit(calls->device, before);
  for (int i = 0; i < count; i++)
    device_call_verify(&calls[i]);
  free(calls);
}

static void many_messages_share_the_staging_buffer(void) {
  enum { CALLS = SANITIZED ? 24 : 48 };
  static const size_t bytes[] = {4, 30000, 70000, 300000, 32768, 1100000};
  ecclComm_t comm = join();
  struct device device = device_open("toy");
  struct device_call *calls = allocate(CALLS * sizeof *calls);
  for (int i = 0; i < CALLS; i++) {
    size_t count = i == 3 ? 9 * MIB + 1 : bytes[i % LENGTH(bytes)];
    calls[i].call =
        (struct call){.kind = SHIFT, .type = ecclUint8, .count = count, .root = i / 2, .seed = i};
    device_call_prepare(&calls[i], &device, comm);
  }
  run_group(calls, CALLS, false);
  device_close(&device);
  leave(comm);
}

/* There are more communicators than the staging memory can be divided among. */
static void many_communicators_in_one_group(void) {
  enum { COMMS = 36 };
  ecclComm_t comms[COMMS] = {join()};
  struct device device = device_open("toy");
  struct device_call *calls = allocate(COMMS * sizeof *calls);
  uint64_t random = 3;
  for (int i = 0; i < COMMS; i++) {
    if (i > 0)
      SUCCEEDS(ecclCommSplit(comms[0], 0, 0, &comms[i], NULL));
    calls[i].call = call_draw(i % BARRIER, &random);
    calls[i].call.count = 300000 / element_size(calls[i].call.type);
    device_call_prepare(&calls[i], &device, comms[i]);
  }
  run_group(calls, COMMS, my_rank == 1);
  device_close(&device);
  for (int i = 0; i < COMMS; i++)
    leave(comms[i]);
}

static void fusion_spans_host_and_device(void) {
  enum { CALLS = 200 };
  ecclComm_t comm = join();
  struct device device = device_open("toy");
  struct device_call *calls = allocate(CALLS * sizeof *calls);
  for (int i = 0; i < CALLS; i++) {
    calls[i].call = sum_of(1000 + i % 20);
    calls[i].call.in_place = i % 2;
    if ((i + my_rank) % 5)
      device_call_prepare(&calls[i], &device, comm);
    else
      call_prepare(&calls[i].call, comm);
  }
  SUCCEEDS(ecclGroupStart());
  for (struct device_call *call = calls; call < calls + CALLS; call++)
    SUCCEEDS(call->device ? device_call_issue(call) : call_issue(&call->call, NULL));
  SUCCEEDS(ecclGroupEnd());
  for (struct device_call *call = calls; call < calls + CALLS; call++)
    call->device ? device_call_verify(call) : call_verify(&call->call);
  free(calls);
  device_close(&device);
  leave(comm);
}

/* The first bytes reach the receiver's device while the last bytes cannot yet leave the sender's
 * device. */
static void copies_overlap_the_network(void) {
  enum { BYTES = 8 * MIB };
  ecclComm_t comm = join();
  struct device device = device_open("toy");
  void *buffer = device_buffer(&device, NULL, BYTES);
  for (int is_message = 0; is_message < 2; is_message++) {
    toy_bench.bytes_to_device = 0;
    toy_bench.transfers_to_hang = my_rank == 0 ? 4 : 0;
    if (!is_message)
      SUCCEEDS(ecclBroadcast(buffer, buffer, BYTES, ecclUint8, 0, comm, device.stream));
    else if (my_rank == 0)
      SUCCEEDS(ecclSend(buffer, BYTES, ecclUint8, 1, comm, device.stream));
    else
      SUCCEEDS(ecclRecv(buffer, BYTES, ecclUint8, 0, comm, device.stream));
    EVENTUALLY(my_rank == 0 ? toy_bench.is_hung : toy_bench.bytes_to_device > 0);
    job_barrier();
    toy_bench.is_hung = false;
    SUCCEEDS(ecclStreamSynchronize(device.stream));
  }
  device_free(&device, buffer);
  device_close(&device);
  leave(comm);
}

static void unified_memory_is_not_copied(void) {
  enum { COUNT = 100000 };
  ecclComm_t comm = join();
  int *buffer = toy_allocate(TOY_UNIFIED, COUNT * sizeof *buffer);
  for (int is_forced = 0; is_forced < 2; is_forced++) {
    set_variable("ECCL_FORCE_STAGING", is_forced ? "1" : NULL);
    struct device device = device_open("toy");
    int *input = new_message(COUNT, my_rank);
    WORKS(device.tools->copy(device.native, buffer, input, COUNT * sizeof *buffer));
    SUCCEEDS(ecclBroadcast(buffer, buffer, COUNT, ecclInt32, 1, comm, device.stream));
    device_read(&device, input, buffer, COUNT * sizeof *buffer);
    consume_message(input, COUNT, 1);
    CHECK_EQUAL(toy_bench.transfers > 0, is_forced);
    CHECK_EQUAL(toy_bench.pinned_bytes > 0, is_forced);
    device_close(&device);
  }
  toy_free(buffer);
  leave(comm);
}

/* These sums depend on their order, which staging must not change. */
static void same_bits_as_on_the_host(void) {
  enum { COUNT = SANITIZED ? 300007 : 900001, BYTES = COUNT * sizeof(float) };
  struct device device = device_open("toy");
  float *input = allocate(BYTES);
  char *expected = allocate(BYTES);
  char *found = allocate(BYTES);
  for (size_t i = 0; i < COUNT; i++)
    input[i] = (float)(int32_t)mix(my_rank, i) / 977;
  for (int i = 0; table_algorithm("all_reduce", i); i++) {
    ecclComm_t comm = join_with_algorithm("all_reduce", table_algorithm("all_reduce", i));
    SUCCEEDS(ecclAllReduce(input, expected, COUNT, ecclFloat32, ecclSum, comm, NULL));
    void *buffer = device_buffer(&device, input, BYTES);
    SUCCEEDS(ecclAllReduce(buffer, buffer, COUNT, ecclFloat32, ecclSum, comm, device.stream));
    device_read(&device, found, buffer, BYTES);
    CHECK_EQUAL(memcmp(found, expected, BYTES), 0);
    device_free(&device, buffer);
    leave(comm);
  }
  free(input);
  free(expected);
  free(found);
  device_close(&device);
}

/* The partial sums of integer averages are wider than the elements that are staged. */
static void integer_averages(void) {
  static const ecclDataType_t types[] = {ecclInt8, ecclUint16, ecclInt32, ecclUint64};
  struct device device = device_open("toy");
  for (enum kind kind = 0; kind < REDUCTION_COUNT; kind++) {
    for (int i = 0; table_algorithm(kind_name(kind), i); i++) {
      ecclComm_t comm = join_with_algorithm(kind_name(kind), table_algorithm(kind_name(kind), i));
      struct call call = {.kind = kind, .op = ecclAvg, .in_place = i % 2, .seed = i};
      call.type = types[(kind + i) % LENGTH(types)];
      call.count = 600 * KIB / element_size(call.type) + 1;
      device_call_run(call, &device, comm);
      leave(comm);
    }
  }
  device_close(&device);
}

/* The host rank offers its memory to its peers, to read and to write in place. */
static void peer_with_shared_memory(void) {
  enum { COUNT = 1500000, BYTES = COUNT * sizeof(int) };
  ecclComm_t comm = join();
  struct device device = device_open("toy");
  int *host = NULL;
  SUCCEEDS(ecclMemAlloc((void **)&host, BYTES));
  for (int i = 0; i < COUNT; i++)
    host[i] = i + my_rank;
  int *buffer = my_rank ? device_buffer(&device, host, BYTES) : host;
  ecclStream_t stream = my_rank ? device.stream : NULL;
  SUCCEEDS(ecclAllReduce(buffer, buffer, COUNT, ecclInt32, ecclSum, comm, stream));
  SUCCEEDS(my_rank ? ecclRecv(buffer, COUNT - 1, ecclInt32, 0, comm, stream)
                   : ecclSend(buffer + 1, COUNT - 1, ecclInt32, 1, comm, stream));
  if (my_rank) {
    device_read(&device, host, buffer, BYTES);
    device_free(&device, buffer);
  }
  for (int i = 0; i < COUNT - 1; i++)
    CHECK_EQUAL(host[i], 2 * (i + my_rank) + 1);
  SUCCEEDS(ecclMemFree(host));
  device_close(&device);
  leave(comm);
}

struct issuer {
  const struct device *device;
  ecclComm_t comm;
};

static void *issue_sums(void *argument) {
  const struct issuer *issuer = argument;
  for (size_t count = 1; count < 40; count++)
    device_call_run(sum_of(count), issuer->device, issuer->comm);
  return NULL;
}

static void threads_share_a_stream(void) {
  struct device device = device_open("toy");
  struct issuer issuers[3];
  pthread_t threads[LENGTH(issuers)];
  for (size_t i = 0; i < LENGTH(issuers); i++) {
    issuers[i] = (struct issuer){&device, join()};
    threads[i] = start_thread(issue_sums, &issuers[i]);
  }
  for (size_t i = 0; i < LENGTH(issuers); i++) {
    await_thread(threads[i]);
    leave(issuers[i].comm);
  }
  device_close(&device);
}

/* A staged call takes its stripes one after another, while its peers' threads run them at once. */
static void stripes_span_host_and_device(void) {
  static const enum kind kinds[] = {ALL_REDUCE, ALL_GATHER_V, BROADCAST};
  make_up_cores(0, 16);
  set_variable("ECCL_THREADS", "3");
  ecclComm_t comm = join();
  CHECK_EQUAL(table_stripes(comm), 3);
  struct device device = device_open("toy");
  for (size_t i = 0; i < LENGTH(kinds); i++) {
    struct call call = {kinds[i], ecclInt64, ecclSum, 150001, .in_place = i == 0, .seed = i};
    if (my_rank == 0)
      call_run(call, comm);
    else
      device_call_run(call, &device, comm);
  }
  device_close(&device);
  leave(comm);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(long_call_copies_each_byte_once, .ranks = 2),
      CASE(many_messages_share_the_staging_buffer, .ranks = 2, .everywhere = !SANITIZED),
      CASE(many_communicators_in_one_group, .ranks = 2),
      CASE(fusion_spans_host_and_device, .ranks = 2),
      CASE(copies_overlap_the_network, .ranks = 2, .everywhere = true),
      CASE(unified_memory_is_not_copied, .ranks = 2),
      CASE(same_bits_as_on_the_host, .ranks = 3),
      CASE(stripes_span_host_and_device, .ranks = 3),
      CASE(integer_averages, .ranks = 3),
      CASE(peer_with_shared_memory, .ranks = 2, .everywhere = true),
      CASE(threads_share_a_stream, .ranks = 1),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
