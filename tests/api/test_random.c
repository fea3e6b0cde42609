/* Random sequences of calls over several streams, groups and communicators. TEST_SEED picks another
 * sequence.
 *
 * All ranks issue their calls in one order, so the oldest unfinished call can always proceed. */
#include "support/call.h"
#include "support/harness.h"
#include "support/random.h"

enum { COMMS = 4, STREAMS = 3, BATCHES = SANITIZED ? 8 : 16, BATCH_CALLS = 32, MAX_GROUP = 6 };

static uint64_t seed = 1;

struct program {
  uint64_t common; /* draws that all ranks make alike */
  uint64_t own;
  ecclComm_t comms[COMMS];
  ecclStream_t streams[STREAMS + 1]; /* the last is NULL */
  ecclEvent_t event;
  struct call calls[BATCH_CALLS];
};

static void make_communicators(struct program *program) {
  ecclComm_t *comms = program->comms;
  comms[0] = join();
  comms[1] = join();
  int color = (int)draw_below(&program->own, 2);
  int key = (int)draw_below(&program->own, 4);
  SUCCEEDS(ecclCommSplit(comms[0], color, key, &comms[2], NULL));
  SUCCEEDS(ecclCommPair(comms[1], rank_count - 1 - my_rank, &comms[3]));
}

static void start_call(struct program *program, struct call *call, ecclComm_t comm,
                       ecclStream_t stream) {
  uint64_t *random = &program->common;
  enum kind kind = draw_below(random, 4) == 0 ? ALL_REDUCE : draw_below(random, KIND_COUNT);
  *call = call_draw(kind, random);
  size_t most_bytes = (size_t)16 << draw_below(random, 16);
  call->count =
      draw_below(random, most_bytes) / element_size(call->type) / kind_blocks(kind, rank_count);
  call_start(call, comm, stream);
}

static ecclComm_t any_comm(struct program *program) {
  return program->comms[draw_below(&program->common, COMMS)];
}

/* Streams may decide what is fused, so within a group all ranks choose them alike. */
static void start_group(struct program *program, struct call *calls, int count) {
  ecclComm_t comm = NULL;
  ecclStream_t stream = NULL;
  SUCCEEDS(ecclGroupStart());
  for (int i = 0; i < count; i++) {
    if (i == 0 || draw_below(&program->common, 3) == 0) {
      comm = any_comm(program);
      stream = program->streams[draw_below(&program->common, STREAMS + 1)];
    }
    start_call(program, &calls[i], comm, stream);
  }
  SUCCEEDS(ecclGroupEnd());
}

/* Stream and event calls that a rank may make without the other ranks. */
static void disturb(struct program *program) {
  ecclStream_t stream = program->streams[draw_below(&program->own, STREAMS)];
  switch (draw_below(&program->own, 24)) {
  case 0:
    SUCCEEDS(ecclStreamSynchronize(stream));
    break;
  case 1:
    SUCCEEDS(ecclEventSynchronize(program->event));
    break;
  case 2:
  case 3:
    SUCCEEDS(ecclEventRecord(program->event, stream));
    break;
  case 4:
  case 5:
    SUCCEEDS(ecclStreamWaitEvent(stream, program->event));
    break;
  case 6:
    sleep_ms(1);
    break;
  default:
    break;
  }
}

static void run_batch(struct program *program) {
  for (int issued = 0; issued < BATCH_CALLS;) {
    struct call *next = &program->calls[issued];
    if (issued + MAX_GROUP <= BATCH_CALLS && draw_below(&program->common, 4) == 0) {
      int count = 1 + (int)draw_below(&program->common, MAX_GROUP);
      start_group(program, next, count);
      issued += count;
    } else {
      ecclStream_t stream = program->streams[draw_below(&program->own, STREAMS + 1)];
      start_call(program, next, any_comm(program), stream);
      issued++;
    }
    disturb(program);
  }
  for (int i = 0; i < STREAMS; i++)
    SUCCEEDS(ecclStreamSynchronize(program->streams[i]));
  for (int i = 0; i < BATCH_CALLS; i++)
    call_verify(&program->calls[i]);
}

static void random_sequence(void) {
  struct program program = {.common = mix(seed, rank_count), .event = new_event()};
  program.own = mix(~program.common, my_rank);
  make_communicators(&program);
  for (int i = 0; i < STREAMS; i++)
    program.streams[i] = new_stream();

  for (int batch = 0; batch < BATCHES; batch++)
    run_batch(&program);

  SUCCEEDS(ecclEventDestroy(program.event));
  for (int i = 0; i < STREAMS; i++)
    SUCCEEDS(ecclStreamDestroy(program.streams[i]));
  for (int i = COMMS - 1; i >= 0; i--)
    leave(program.comms[i]);
}

int main(int argc, char **argv) {
  const char *chosen = getenv("TEST_SEED");
  if (chosen)
    seed = strtoull(chosen, NULL, 0);
  printf("TEST_SEED=%llu\n", (unsigned long long)seed);
  static const struct test_case cases[] = {
      CASE(random_sequence, .ranks = 1, .up_to = 7, .everywhere = true),
  };
  return run_cases(cases, LENGTH(cases), argc, argv);
}
