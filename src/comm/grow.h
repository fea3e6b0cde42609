/* The part of ecclCommGrow that the existing members run: they agree on the id over the parent, and
 * then join it like the new ranks. Called through a request from api/create.c. It has no state. */
#ifndef ECCL_COMM_GROW_H
#define ECCL_COMM_GROW_H

#include "comm/create.h"

ecclResult_t grow_run(struct comm_create *create, struct error *error);

#endif
