/* Decides whether this process spreads its long frames over several flows. Clouds limit each flow,
 * and so does the kernel's send buffer over a long round trip. Elsewhere extra flows only lengthen
 * the queues. Nothing but a trial tells the two apart, so a process whose links fall behind
 * measures both ways now and then. It adds up all its connections, since one of them always gains
 * at the others' expense.
 *
 * Called by net/process.c; its state belongs to the library lock. */
#ifndef ECCL_NET_STRIPING_H
#define ECCL_NET_STRIPING_H

#include "net/handshake.h"

/* Extra flows take descriptors, so only this many connections get them in each direction. A process
 * with more busy peers than that has enough flows anyway. */
#define MAX_STRIPED_CONNECTIONS 8

/* Both arguments stay valid until striping_stop. */
void striping_start(struct list *connections, const struct identity *self);
void striping_stop(void);

/* The connection's link has fallen behind. */
void striping_on_backlog(struct connection *connection);
/* The bytes a second that all connections carried when they were last measured; 0 before that. */
double striping_total_rate(void);

#endif
