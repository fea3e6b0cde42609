#include "toy.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

struct command {
  struct command *next;
  void *to;
  const void *from;
  size_t bytes;
  int (*apply)(int value, int operand); /* of a kernel */
  int operand;
  const _Atomic uint32_t *counter; /* of a wait */
  uint32_t value;
};

struct toy_queue {
  pthread_t thread;
  pthread_mutex_t mutex;
  pthread_cond_t given_more, done_more;
  struct command *first, *last;
  uint64_t given, done;
  const char *failure;
  bool is_closing;
};

static const char *run_kernel(const struct command *command) {
  int *values = malloc(command->bytes);
  if (!values)
    abort();
  const char *failure = toy_copy(values, command->to, command->bytes);
  for (size_t i = 0; !failure && i < command->bytes / sizeof *values; i++)
    values[i] = command->apply(values[i], command->operand);
  if (!failure)
    failure = toy_copy(command->to, values, command->bytes);
  free(values);
  return failure;
}

static const char *execute(const struct command *command) {
  if (command->apply)
    return run_kernel(command);
  if (!command->counter)
    return toy_copy(command->to, command->from, command->bytes);
  for (unsigned pause = 10; (int32_t)(*command->counter - command->value) < 0;) {
    usleep(pause);
    pause += pause < 2000 ? pause / 2 : 0;
  }
  return NULL;
}

static void *run_queue(void *argument) {
  struct toy_queue *queue = argument;
  unsigned random = (unsigned)getpid();
  pthread_mutex_lock(&queue->mutex);
  for (bool was_idle = true;; was_idle = !queue->first) {
    while (!queue->first && !queue->is_closing)
      pthread_cond_wait(&queue->given_more, &queue->mutex);
    struct command *command = queue->first;
    if (!command)
      break;
    pthread_mutex_unlock(&queue->mutex);
    if (was_idle && toy_bench.lateness_us)
      usleep((unsigned)(rand_r(&random) % toy_bench.lateness_us));
    const char *failure = execute(command);
    pthread_mutex_lock(&queue->mutex);
    queue->first = command->next;
    free(command);
    queue->failure = queue->failure ? queue->failure : failure;
    queue->done++;
    pthread_cond_broadcast(&queue->done_more);
  }
  pthread_mutex_unlock(&queue->mutex);
  return NULL;
}

struct toy_queue *toy_queue_create(void) {
  struct toy_queue *queue = malloc(sizeof *queue);
  if (!queue)
    abort();
  *queue = (struct toy_queue){.mutex = PTHREAD_MUTEX_INITIALIZER,
                              .given_more = PTHREAD_COND_INITIALIZER,
                              .done_more = PTHREAD_COND_INITIALIZER};
  if (pthread_create(&queue->thread, NULL, run_queue, queue) != 0)
    abort();
  return queue;
}

void toy_queue_destroy(struct toy_queue *queue) {
  pthread_mutex_lock(&queue->mutex);
  queue->is_closing = true;
  pthread_cond_signal(&queue->given_more);
  pthread_mutex_unlock(&queue->mutex);
  pthread_join(queue->thread, NULL);
  free(queue);
}

static void enqueue(struct toy_queue *queue, struct command command) {
  struct command *kept = malloc(sizeof *kept);
  if (!kept)
    abort();
  *kept = command;
  pthread_mutex_lock(&queue->mutex);
  *(queue->first ? &queue->last->next : &queue->first) = kept;
  queue->last = kept;
  queue->given++;
  pthread_cond_signal(&queue->given_more);
  pthread_mutex_unlock(&queue->mutex);
}

void toy_queue_copy(struct toy_queue *queue, void *to, const void *from, size_t bytes) {
  enqueue(queue, (struct command){.to = to, .from = from, .bytes = bytes});
}

void toy_queue_launch(struct toy_queue *queue, int (*apply)(int value, int operand), int *values,
                      size_t count, int operand) {
  enqueue(queue,
          (struct command){
              .to = values, .bytes = count * sizeof *values, .apply = apply, .operand = operand});
}

void toy_queue_await(struct toy_queue *queue, const _Atomic uint32_t *counter, uint32_t value) {
  enqueue(queue, (struct command){.counter = counter, .value = value});
}

uint64_t toy_queue_position(struct toy_queue *queue) {
  pthread_mutex_lock(&queue->mutex);
  uint64_t position = queue->given;
  pthread_mutex_unlock(&queue->mutex);
  return position;
}

const char *toy_queue_wait(struct toy_queue *queue, uint64_t position) {
  pthread_mutex_lock(&queue->mutex);
  while (queue->done < position)
    pthread_cond_wait(&queue->done_more, &queue->mutex);
  const char *failure = queue->failure;
  pthread_mutex_unlock(&queue->mutex);
  return failure;
}
