/* The root's side of bootstrap/protocol.h. */
#ifndef ECCL_BOOTSTRAP_GATHERING_H
#define ECCL_BOOTSTRAP_GATHERING_H

#include "bootstrap/protocol.h"

/* Serves one communicator's ranks until all have their answer, then closes `listener`. */
void gathering_run(int listener, const struct secret *token);

#endif
