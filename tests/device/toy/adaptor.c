/* The ECCL plugin for the toy device. It needs <eccl_device.h> and the device's runtime alone. */
#include "toy.h"

#include <eccl_device.h>
#include <stdlib.h>

struct state {
  struct toy_queue *queue;
  uint32_t holds;
  _Atomic uint32_t releases;
  uint64_t after_last_hold;
};

static ecclDeviceFailure_t open_queue(void *nativeStream, void **queue) {
  if (!nativeStream)
    return "the queue is NULL";
  struct state *state = calloc(1, sizeof *state);
  if (!state)
    return "out of memory";
  state->queue = nativeStream;
  *queue = state;
  return NULL;
}

static void close_queue(void *queue) {
  struct state *state = queue;
  /* The queue reads the counter until it has passed the last hold. */
  toy_queue_wait(state->queue, state->after_last_hold);
  free(state);
}

static ecclDeviceFailure_t mark(void *queue, void **mark) {
  uint64_t *position = malloc(sizeof *position);
  if (!position)
    return "out of memory";
  *position = toy_queue_position(((struct state *)queue)->queue);
  *mark = position;
  return NULL;
}

static ecclDeviceFailure_t wait_for_mark(void *queue, void *mark) {
  uint64_t position = *(uint64_t *)mark;
  free(mark);
  return toy_queue_wait(((struct state *)queue)->queue, position);
}

/* Holds are released in order, so one counter serves them all. */
static ecclDeviceFailure_t hold(void *queue, void **hold) {
  struct state *state = queue;
  toy_queue_await(state->queue, &state->releases, ++state->holds);
  state->after_last_hold = toy_queue_position(state->queue);
  *hold = NULL;
  return NULL;
}

static ecclDeviceFailure_t release(void *queue, void *hold) {
  (void)hold;
  ((struct state *)queue)->releases++;
  return NULL;
}

static ecclDeviceFailure_t copy_to_host(void *queue, const ecclDeviceCopy_t *copies, size_t count) {
  (void)queue;
  ecclDeviceFailure_t failure = NULL;
  for (size_t i = 0; i < count && !failure; i++)
    failure = toy_transfer(copies[i].host, copies[i].device, copies[i].bytes);
  return failure;
}

static ecclDeviceFailure_t copy_to_device(void *queue, const ecclDeviceCopy_t *copies,
                                          size_t count) {
  (void)queue;
  ecclDeviceFailure_t failure = NULL;
  for (size_t i = 0; i < count && !failure; i++)
    failure = toy_transfer(copies[i].device, copies[i].host, copies[i].bytes);
  return failure;
}

static ecclDeviceFailure_t allocate_staging(void *queue, size_t bytes, void **memory) {
  (void)queue;
  *memory = toy_allocate(TOY_PINNED, bytes);
  return NULL;
}

static void free_memory(void *queue, void *memory) {
  (void)queue;
  toy_free(memory);
}

static int is_host_accessible(void *queue, const void *buffer, size_t bytes) {
  (void)queue;
  (void)bytes;
  return toy_kind_of(buffer) == TOY_UNIFIED;
}

/* ---- For eccl-perf and the tests ---- */

static ecclDeviceFailure_t create_stream(int index, void **nativeStream) {
  (void)index;
  *nativeStream = toy_queue_create();
  return NULL;
}

static void destroy_stream(void *nativeStream) {
  toy_queue_destroy(nativeStream);
}

static ecclDeviceFailure_t allocate_buffer(void *nativeStream, size_t bytes, void **buffer) {
  (void)nativeStream;
  *buffer = toy_allocate(TOY_DEVICE, bytes);
  return NULL;
}

static ecclDeviceFailure_t copy(void *nativeStream, void *to, const void *from, size_t bytes) {
  toy_queue_copy(nativeStream, to, from, bytes);
  return NULL;
}

static ecclDeviceFailure_t synchronize(void *nativeStream) {
  return toy_queue_wait(nativeStream, toy_queue_position(nativeStream));
}

static const ecclDeviceTools_t tools = {
    .createStream = create_stream,
    .destroyStream = destroy_stream,
    .allocateBuffer = allocate_buffer,
    .freeBuffer = free_memory,
    .copy = copy,
    .synchronize = synchronize,
};

const ecclDeviceAdaptor_t ecclDevicePlugin = {
    .version = ECCL_DEVICE_ADAPTOR_VERSION,
    .name = "toy",
    .open = open_queue,
    .close = close_queue,
    .mark = mark,
    .wait = wait_for_mark,
    .hold = hold,
    .release = release,
    .copyToHost = copy_to_host,
    .copyToDevice = copy_to_device,
    .allocateStaging = allocate_staging,
    .freeStaging = free_memory,
    .isHostAccessible = is_host_accessible,
    .tools = &tools,
};
