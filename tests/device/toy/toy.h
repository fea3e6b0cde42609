/* The runtime of a made-up accelerator, as its vendor would ship it. It knows nothing of ECCL.
 *
 * The host faults when it touches the device's memory, and queues run late on threads of their own.
 * Functions that can fail return NULL for a success, and otherwise the reason. */
#ifndef TOY_H
#define TOY_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* ---- Memory ---- */

enum toy_memory { TOY_PAGEABLE, TOY_PINNED, TOY_UNIFIED, TOY_DEVICE };

void *toy_allocate(enum toy_memory kind, size_t bytes);
void toy_free(void *memory);
enum toy_memory toy_kind_of(const void *address);

/* Copies at once, between memory of any kinds. */
const char *toy_copy(void *to, const void *from, size_t bytes);

/* The copy engine, which works beside the queues and refuses pageable memory. */
const char *toy_transfer(void *to, const void *from, size_t bytes);

/* ---- Queues ---- */

struct toy_queue;

struct toy_queue *toy_queue_create(void);
/* Waits for the queue's work. */
void toy_queue_destroy(struct toy_queue *queue);

/* These return at once. A queue remembers a failure, and goes on working. */
void toy_queue_copy(struct toy_queue *queue, void *to, const void *from, size_t bytes);
/* A kernel that replaces each of the values by `apply` of it and the operand. */
void toy_queue_launch(struct toy_queue *queue, int (*apply)(int value, int operand), int *values,
                      size_t count, int operand);
/* Stops the queue until `*counter` has reached `value`. */
void toy_queue_await(struct toy_queue *queue, const _Atomic uint32_t *counter, uint32_t value);

/* Returns the number of commands that have been queued so far. */
uint64_t toy_queue_position(struct toy_queue *queue);
const char *toy_queue_wait(struct toy_queue *queue, uint64_t position);

/* ---- Fault injection and counters for the tests ---- */

extern struct toy_bench {
  atomic_int lateness_us;        /* a queue that was idle starts up to this late */
  atomic_long transfers_to_fail; /* the transfer that counts this down to 0 fails */
  atomic_long transfers_to_hang; /* ... or hangs, for as long as `is_hung` stays set */
  atomic_bool is_hung;
  atomic_size_t transfers, bytes_to_host, bytes_to_device, pinned_bytes;
} toy_bench;

#endif
