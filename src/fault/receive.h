/* Checks a control message from a peer, and passes it to the part of fault/ that it is for.
 * comm/events.c calls it with the library lock. It has no state of its own. */
#ifndef ECCL_FAULT_RECEIVE_H
#define ECCL_FAULT_RECEIVE_H

#include "fault/control.h"

/* Makes the error in the message safe to use, so that p2p/ can read the message afterwards. */
void fault_receive(struct comm_context *context, int peer, struct control_message *message);

#endif
