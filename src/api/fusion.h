/* Small all-reduces that follow each other in a group travel as one. The rule reads only what all
 * ranks share, so it does not ask which streams they are on. Called with the library lock. */
#ifndef ECCL_API_FUSION_H
#define ECCL_API_FUSION_H

#include "api/operation.h"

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

#endif
