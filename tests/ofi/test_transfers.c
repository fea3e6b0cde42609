/* Long transfers and registered buffers, on the provider of TEST_FABRIC or without a fabric. */
#include "support/call.h"
#include "support/harness.h"
#include "support/message.h"
#include "transport/ofi/channel.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { TIMEOUT_MS = 200 };
enum { AWAKE };

static void *register_buffer(ecclComm_t comm, void *buffer, size_t bytes) {
  void *handle = NULL;
  SUCCEEDS(ecclCommRegister(comm, buffer, bytes, &handle));
  CHECK(handle);
  return handle;
}

/* Each rank in turn has its buffer unregistered, registered, and registered only in part. */
static void messages_around_every_threshold(void) {
  static const size_t thresholds[] = {SHORT_PAYLOAD_BYTES, 64 * KIB, FRAME_MAX_BYTES,
                                      OFI_RENDEZVOUS_MAX_BYTES};
  ecclComm_t comm = join();
  for (int i = 0; i < 2 * (int)LENGTH(thresholds); i++) {
    size_t count = thresholds[i / 2] / sizeof(int) + i % 2;
    describe("%zu elements", count);
    int *message = new_message(count, my_rank ? -1 : i);
    void *handle = register_buffer(comm, message, count * sizeof(int) * ((i + my_rank) % 3) / 2);
    SUCCEEDS(my_rank ? ecclRecv(message, count, ecclInt32, 0, comm, NULL)
                     : ecclSend(message, count, ecclInt32, 1, comm, NULL));
    SUCCEEDS(ecclCommDeregister(comm, handle));
    consume_message(message, count, i);
  }
  leave(comm);
}

static void collectives_on_registered_buffers(void) {
  ecclComm_t comm = join();
  ecclStream_t stream = new_stream();
  for (int i = 0; i < 2 * COLLECTIVE_COUNT; i++) {
    struct call call = {.kind = i / 2, .type = ecclInt32, .count = 50001, .in_place = i % 2};
    call_prepare(&call, comm);
    const struct side *side = call.send.memory ? &call.send : &call.recv;
    void *handle = register_buffer(comm, side->memory, side->memory ? side->memory_bytes : 0);
    SUCCEEDS(call_issue(&call, stream));
    /* A call under way does not depend on its registration. */
    if (my_rank == 0)
      SUCCEEDS(ecclStreamSynchronize(stream));
    SUCCEEDS(ecclCommDeregister(comm, handle));
    SUCCEEDS(ecclStreamSynchronize(stream));
    call_verify(&call);
  }
  SUCCEEDS(ecclStreamDestroy(stream));
  leave(comm);
}

static void bad_registrations_are_rejected(void) {
  static char buffer[64];
  ecclComm_t comm = join();
  ecclComm_t other = join();
  void *handle = NULL;
  RETURNS(ecclInvalidArgument, ecclCommRegister(NULL, buffer, sizeof buffer, &handle));
  RETURNS(ecclInvalidArgument, ecclCommRegister(comm, NULL, sizeof buffer, &handle));
  RETURNS(ecclInvalidArgument, ecclCommRegister(comm, buffer, sizeof buffer, NULL));
  RETURNS(ecclInvalidArgument, ecclCommRegister(comm, buffer, SIZE_MAX, &handle));
  SUCCEEDS(ecclCommDeregister(comm, NULL));
  handle = register_buffer(comm, buffer, sizeof buffer);
  RETURNS(ecclInvalidArgument, ecclCommDeregister(other, handle));
  SUCCEEDS(ecclCommDeregister(comm, handle));
  RETURNS(ecclInvalidArgument, ecclCommDeregister(comm, handle));
  CHECK_CONTAINS(ecclGetLastError(comm), "not a current registration");
  /* Destroying the communicator ends these. */
  register_buffer(comm, buffer, sizeof buffer);
  register_buffer(comm, buffer + 1, 8);
  call_run(sum_of(5), comm);
  leave(other);
  leave(comm);
}

static void pass_bytes(char *buffer, size_t bytes, ecclComm_t comm) {
  SUCCEEDS(my_rank ? ecclRecv(buffer, bytes, ecclUint8, 0, comm, NULL)
                   : ecclSend(buffer, bytes, ecclUint8, 1, comm, NULL));
}

/* Some allocators and runtimes bypass libc like this. A registration cache does not see it. */
static void an_address_that_is_mapped_again_has_its_new_contents(void) {
  const size_t bytes = MIB;
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS;
  ecclComm_t comm = join();
  char *buffer = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
  CHECK(buffer != MAP_FAILED);
  for (int round = 1; round <= 4; round++) {
    memset(buffer, my_rank ? 0 : round, bytes);
    void *handle = register_buffer(comm, buffer, round > 2 ? bytes : 0);
    pass_bytes(buffer, bytes, comm);
    CHECK(all_bytes_are(buffer, bytes, round));
    SUCCEEDS(ecclCommDeregister(comm, handle));
    CHECK_EQUAL(syscall(SYS_mmap, buffer, bytes, PROT_READ | PROT_WRITE, flags | MAP_FIXED, -1, 0),
                (intptr_t)buffer);
  }
  munmap(buffer, bytes);
  leave(comm);
}

static void read_only_memory_can_be_sent(void) {
  const size_t bytes = MIB;
  ecclComm_t comm = join();
  char *buffer = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(buffer != MAP_FAILED);
  memset(buffer, 1, bytes);
  CHECK(my_rank || mprotect(buffer, bytes, PROT_READ) == 0);
  for (size_t registered = 0; registered <= bytes; registered += bytes) {
    void *handle = register_buffer(comm, buffer, registered);
    if (my_rank)
      memset(buffer, 0, bytes);
    pass_bytes(buffer, bytes, comm);
    CHECK(all_bytes_are(buffer, bytes, 1));
    SUCCEEDS(ecclCommDeregister(comm, handle));
  }
  munmap(buffer, bytes);
  leave(comm);
}

/* Rank 1 is in none of the first communicators' calls yet. Together their frames are more than the
 * slots of a process can hold. */
static void unread_frames_do_not_hold_up_another_communicator(void) {
  enum { COMMS = 48, COUNT = 48 * 1024 };
  ecclComm_t comms[COMMS];
  struct call calls[COMMS];
  for (int i = 0; i < COMMS; i++) {
    comms[i] = join();
    calls[i] = (struct call){.kind = BROADCAST, .type = ecclInt32, .count = COUNT};
  }
  for (int i = 0; i < COMMS; i++) {
    int index = my_rank ? COMMS - 1 - i : i;
    call_run(calls[index], comms[index]);
  }
  for (int i = 0; i < COMMS; i++)
    leave(comms[i]);
}

static pid_t pid_of_rank_0(void) {
  pid_t pid = getpid();
  job_broadcast(&pid, sizeof pid);
  return pid;
}

__attribute__((no_sanitize("thread"))) static void await_first_byte(const volatile char *buffer) {
  while (!*buffer) {
  }
}

/* Stops the sender once its message has begun to arrive. That may come too late to hold it up. */
static ecclResult_t receive_from_stopped(char *buffer, size_t bytes, pid_t sender,
                                         ecclComm_t pair) {
  ecclStream_t stream = new_stream();
  SUCCEEDS(ecclCommSetTimeout(pair, 0));
  SUCCEEDS(ecclRecv(memset(buffer, 0, 1), bytes, ecclUint8, 0, pair, stream));
  await_first_byte(buffer);
  kill(sender, SIGSTOP);
  SUCCEEDS(ecclCommSetTimeout(pair, TIMEOUT_MS));
  ecclResult_t result = ecclStreamSynchronize(stream);
  memset(buffer, 2, bytes);
  kill(sender, SIGCONT);
  SUCCEEDS(ecclStreamDestroy(stream));
  return result;
}

/* The receive fails on a pair, so the parent and its CHANNEL_P2P live on. */
static void a_sender_that_wakes_writes_nothing(void) {
  const size_t bytes = 2 * OFI_RENDEZVOUS_MAX_BYTES;
  ecclComm_t comm = join();
  ecclComm_t pair = NULL;
  SUCCEEDS(ecclCommPair(comm, 1 - my_rank, &pair));
  pid_t sender = pid_of_rank_0();
  char *buffer = memset(allocate(bytes), 1, bytes);
  ecclResult_t result = ecclSuccess;
  while (result == ecclSuccess)
    result = my_rank ? receive_from_stopped(buffer, bytes, sender, pair)
                     : ecclSend(buffer, bytes, ecclUint8, 1, pair, NULL);
  RETURNS(ecclTimeout, result);
  /* Use a new tag, since the sender may have begun another message before it learnt of the
   * failure. */
  if (my_rank == 0)
    send_message(LONG_MESSAGE, 7, 1, 1, comm);
  else
    receive_message(LONG_MESSAGE, 7, 0, 1, comm);
  CHECK(all_bytes_are(buffer, bytes, 1 + my_rank));
  leave_together(comm);
  free(buffer);
}

/* The sender reuses its buffer while its frames are still on their way. */
static void a_receiver_that_wakes_takes_no_stale_data(void) {
  const size_t bytes = 256 * KIB;
  ecclComm_t comm = join();
  pid_t receiver = pid_of_rank_0();
  char *buffer = memset(allocate(bytes), my_rank, bytes);
  register_buffer(comm, buffer, bytes);
  SUCCEEDS(ecclBarrier(comm, NULL));
  job_barrier();
  if (my_rank == 0) {
    raise(SIGSTOP);
    ecclResult_t result = ecclBroadcast(NULL, buffer, bytes, ecclUint8, 1, comm, NULL);
    CHECK(result == ecclTimeout || (result == ecclSuccess && all_bytes_are(buffer, bytes, 1)));
    mark(AWAKE);
  } else {
    sleep_ms(20);
    SUCCEEDS(ecclCommSetTimeout(comm, TIMEOUT_MS));
    ecclResult_t result = ecclBroadcast(buffer, buffer, bytes, ecclUint8, 1, comm, NULL);
    CHECK(result == ecclTimeout || result == ecclSuccess);
    memset(buffer, 2, bytes);
    EVENTUALLY(kill(receiver, SIGCONT) == 0 && marks(AWAKE));
  }
  leave_together(comm);
  free(buffer);
}

int main(int argc, char **argv) {
  static const struct test_case cases[] = {
      CASE(messages_around_every_threshold, .ranks = 2, .everywhere = true),
      CASE(collectives_on_registered_buffers, .ranks = 3, .everywhere = true),
      CASE(bad_registrations_are_rejected, .ranks = 2, .everywhere = true),
      CASE(an_address_that_is_mapped_again_has_its_new_contents, .ranks = 2, .everywhere = true),
      CASE(read_only_memory_can_be_sent, .ranks = 2, .everywhere = true),
      CASE(unread_frames_do_not_hold_up_another_communicator, .ranks = 2, .everywhere = true),
      CASE(a_sender_that_wakes_writes_nothing, .ranks = 2, .everywhere = true),
      CASE(a_receiver_that_wakes_takes_no_stale_data, .ranks = 2, .everywhere = true),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
