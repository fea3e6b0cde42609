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

/* The whole starts with the last of its parts. */
void fusion_start(struct operation *part);

#endif
