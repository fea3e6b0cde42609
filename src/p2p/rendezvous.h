/* The rendezvous protocol: a long message stays at its sender until the receiver asks for it.
 *
 * The sender announces the message with an RTS. Once the receive is ready, the receiver answers
 * with a CTS, and the data follows in chunks. A receiver can therefore always empty its channel,
 * and no message holds up another.
 *
 * In shared memory, and with zero copy, the first chunk comes with the RTS. A receive that is
 * already waiting reads it at once, which saves a round trip. Where ranks outnumber cores, two more
 * chunks follow it.
 *
 * p2p/peer.c and p2p/p2p.c call it with the communicator's lock, during a turn of the p2p task. */
#ifndef ECCL_P2P_RENDEZVOUS_H
#define ECCL_P2P_RENDEZVOUS_H

#include "p2p/message.h"

/* Builds the message's next frame in `message->send`: its RTS, its CTS or a chunk of data. */
void rendezvous_prepare(struct message *message, const struct channel *channel);

/* Has a ready receive answer the RTS that it has matched. */
void rendezvous_accept(struct message *receive);

/* Takes an RTS. Returns the receive that wants the `bytes` of data that came with it; or NULL. */
struct message *rendezvous_on_rts(struct p2p_peer *peer, const struct p2p_header *header,
                                  size_t bytes);
void rendezvous_on_cts(struct p2p_peer *peer, const struct p2p_header *header);

/* The message with that id if it is in that state, SEND_AWAITING_CTS or RECEIVE_DATA; or NULL. */
struct message *rendezvous_find(const struct p2p_peer *peer, enum message_state state, uint32_t id);
/* The receive of a P2P_DATA or P2P_AHEAD frame; NULL if the frame is to be dropped. */
struct message *rendezvous_find_receive(const struct p2p_peer *peer,
                                        const struct p2p_header *header);
/* Call it once the message's RTS has been sent. */
void rendezvous_send_ahead(struct message *send, struct channel *channel);

/* Copies the data of the channel's next frame into the receive, and returns false if that is
 * unfinished. `next` is as in channel_recv. */
bool rendezvous_copy_chunk(struct message *receive, struct channel *channel, size_t bytes,
                           struct outgoing_frame *next);
/* Call it once that frame has been consumed. */
void rendezvous_count_chunk(struct message *receive, size_t bytes);

/* The peer has withdrawn a message that no receive has matched: forgets its RTS. Unlike the rest,
 * this may be called outside a turn. */
void rendezvous_forget_rts(struct p2p_peer *peer, uint32_t id);
void rendezvous_free(struct p2p_peer *peer);

#endif
