/* Small all-reduces that follow each other in a group travel as one. The rule reads only what all
 * ranks share, so it does not ask which streams they are on. */
#ifndef ECCL_STREAM_FUSION_H
#define ECCL_STREAM_FUSION_H

#include "stream/operation.h"

/* ---- While the group is open, on its thread ---- */

/* Call it for each operation that has been appended to `operations`. */
void fusion_note(struct list *operations, struct operation *last);

/* An all-reduce that differs from `last` only in its buffers and count can ride on it, at a tenth
 * of the cost of an operation of its own. False if it cannot, or is not plainly valid. */
bool fusion_add_rider(struct operation *last, const void *input, void *output, size_t count,
                      ecclDataType_t type, ecclRedOp_t op);

/* Its own call and its riders. */
size_t fusion_call_count(const struct operation *operation);
/* As operation_buffer, for one of those calls. */
struct extent fusion_buffer(const struct operation *operation, size_t call, bool is_output);

/* ---- With the library lock ---- */

/* Fuses `first` with as many as it can of the collectives that follow it on its communicator in
 * `operations`, setting their `fusion`, and submits the whole. False if there is nothing to fuse it
 * with. `done` is called for each of them. */
bool fusion_submit(struct list *operations, struct operation *first,
                   void (*done)(struct request *, const struct error *));

/* For a part whose buffers the host cannot touch. Returns its place in the whole, where the caller
 * puts the input before the start and finds the result until it calls fusion_drop. */
void *fusion_keep_in_place(struct operation *part);
void fusion_drop(struct fusion *fusion);

/* The whole starts with the last of its parts. */
void fusion_start(struct operation *part);
/* The request that carries `part`. */
struct request *fusion_request(const struct operation *part);

#endif
