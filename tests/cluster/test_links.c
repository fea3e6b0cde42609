/* Compression and extra flows, on hosts of perf/hosts.sh whose links are slow and limit each flow.
 */
#include "cluster/helpers.h"
#include "support/call.h"
#include "support/connections.h"
#include "support/floats.h"
#include "support/hosts.h"
#include "support/resources.h"

enum { COUNT = 1 << 19, BYTES = COUNT * sizeof(uint16_t) };

static uint16_t values[2][COUNT], output[2 * COUNT], expected[COUNT];

static void draw_values(void) {
  static float floats[COUNT];
  static float sums[COUNT];
  for (int rank = 0; rank < 2; rank++) {
    uint64_t random = rank;
    for (size_t i = 0; i < COUNT; i++)
      floats[i] = draw_normal(&random);
    floats_narrow(ecclBfloat16, values[rank], floats, COUNT);
    floats_widen(ecclBfloat16, floats, values[rank], COUNT);
    for (size_t i = 0; i < COUNT; i++)
      sums[i] += floats[i];
  }
  floats_narrow(ecclBfloat16, expected, sums, COUNT);
}

/* In each of these calls, a rank sends BYTES. */

static void all_reduce(ecclComm_t comm, ecclDataType_t type) {
  SUCCEEDS(ecclAllReduce(values[my_rank], output, COUNT, type, ecclSum, comm, NULL));
  CHECK(memcmp(output, expected, BYTES) == 0);
}

static void all_gather(ecclComm_t comm, ecclDataType_t type) {
  SUCCEEDS(ecclAllGather(values[my_rank], output, BYTES / element_size(type), type, comm, NULL));
  CHECK(memcmp(output, values, sizeof values) == 0);
}

static void exchange(ecclComm_t comm, ecclDataType_t type) {
  SUCCEEDS(ecclGroupStart());
  SUCCEEDS(ecclSend(values[my_rank], COUNT, type, 1 - my_rank, comm, NULL));
  SUCCEEDS(ecclRecv(output, COUNT, type, 1 - my_rank, comm, NULL));
  SUCCEEDS(ecclGroupEnd());
  CHECK(memcmp(output, values[1 - my_rank], BYTES) == 0);
}

/* Returns the bytes on the wire as a share of the call's. */
static double share_of(void (*call)(ecclComm_t, ecclDataType_t), ecclComm_t comm,
                       ecclDataType_t type) {
  memset(output, 0, sizeof output);
  long long before = bytes_sent_by_host();
  call(comm, type);
  job_barrier();
  return (double)(bytes_sent_by_host() - before) / BYTES;
}

static bool shrinks(void (*call)(ecclComm_t, ecclDataType_t), ecclComm_t comm) {
  int shrinks = share_of(call, comm, ecclBfloat16) < 0.8;
  SUCCEEDS(ecclAllReduce(&shrinks, &shrinks, 1, ecclInt32, ecclMin, comm, NULL));
  return shrinks;
}

static void await_compression(void (*call)(ecclComm_t, ecclDataType_t), ecclComm_t comm) {
  for (int tries = 0; !shrinks(call, comm); tries++)
    CHECK(tries < 20);
}

static void floats_shrink_and_keep_their_bits(void) {
  enter_host(my_rank);
  draw_values();
  ecclComm_t comm = join();
  await_compression(all_reduce, comm);
  await_compression(all_gather, comm);
  await_compression(exchange, comm);
  CHECK(share_of(all_gather, comm, ecclUint8) >= 1);
  set_variable("ECCL_COMPRESSION", my_rank ? NULL : "off");
  ecclComm_t other = join();
  double share = share_of(all_reduce, other, ecclBfloat16);
  CHECK(my_rank || share >= 1);
  leave_together(other);
  leave_together(comm);
}

enum { MAX_CALLS = 100 };

static bool all_are_striped(ecclComm_t comm) {
  int is_striped = is_striped_to(comm, (my_rank + 1) % rank_count);
  SUCCEEDS(ecclAllReduce(&is_striped, &is_striped, 1, ecclInt32, ecclMin, comm, NULL));
  return is_striped;
}

static ecclComm_t join_with_flows(void) {
  ecclComm_t comm = join();
  for (int tries = 0; !all_are_striped(comm); tries++) {
    CHECK(tries < MAX_CALLS);
    call_run(sum_of(MIB / 2), comm);
  }
  return comm;
}

static void flows_keep_the_order_and_leave_nothing(void) {
  enter_host(my_rank);
  struct resources before = resources_when_idle();
  set_variable("ECCL_ENCRYPTION", rank_count == 2 ? "off" : NULL);
  ecclComm_t comm = join_with_flows();
  ecclStream_t stream = new_stream();
  for (uint64_t random = 1, kind = 0; kind < KIND_COUNT; kind++) {
    struct call calls[] = {call_draw((enum kind)kind, &random), call_draw(SHIFT, &random)};
    for (size_t i = 0; i < LENGTH(calls); i++)
      calls[i].count = 400000 / element_size(calls[i].type);
    call_start(&calls[0], comm, stream);
    call_run(calls[1], comm);
    SUCCEEDS(ecclStreamSynchronize(stream));
    call_verify(&calls[0]);
  }
  SUCCEEDS(ecclStreamDestroy(stream));
  leave(comm);
  CHECK(resources_return_to(before));
}

static void a_broken_flow_is_an_error_and_no_death(void) {
  enter_host(my_rank);
  ecclComm_t comm = join_with_flows();
  ecclResult_t result = ecclSuccess;
  for (int tries = 0; result == ecclSuccess; tries++) {
    CHECK(tries < MAX_CALLS);
    job_barrier();
    if (my_rank == 0)
      break_extra_flow(comm, 1);
    struct call call = sum_of(MIB / 2);
    call_prepare(&call, comm);
    (result = call_issue(&call, NULL)) ? call_release(&call) : call_verify(&call);
  }
  CHECK_CONTAINS(ecclGetLastError(comm), "the connection broke");
  ecclComm_t mended;
  SUCCEEDS(ecclCommShrink(comm, NULL, 0, &mended, NULL, ECCL_SHRINK_ABORT));
  leave(comm);
  call_run(sum_of(MIB / 2), mended);
  leave_together(mended);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(floats_shrink_and_keep_their_bits, .ranks = 2),
      CASE(flows_keep_the_order_and_leave_nothing, .ranks = 2, .up_to = 3),
      CASE(a_broken_flow_is_an_error_and_no_death, .ranks = 2),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
