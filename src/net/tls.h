/* TLS 1.3 on a non-blocking socket, with a pre-shared key and an ephemeral key exchange. OpenSSL
 * does the protocol and this module the system calls, so that many records take one call.
 *
 * Called by net/, without regard to the library lock. After the handshake, one thread may read
 * while another encrypts. */
#ifndef ECCL_NET_TLS_H
#define ECCL_NET_TLS_H

#include "net/byte_queue.h"
#include "net/key.h"

#include <stdint.h>
#include <sys/uio.h>

/* A sender changes its key after this many records, which is well within what AES-GCM allows. */
extern uint64_t tls_records_per_key;

struct tls;

/* Loads OpenSSL. The functions below need it. */
ecclResult_t tls_load(struct error *error);

/* By a connection's first byte: whether the other side has begun a handshake, or refused one. */
bool tls_is_handshake(unsigned char first_byte);
bool tls_is_alert(unsigned char first_byte);

/* Returns NULL and sets errno if it fails. The socket stays the caller's. */
struct tls *tls_open(int socket, bool is_listener, struct key *key);
/* Takes NULL too. It sends nothing: the packets tell an orderly end from a truncation. */
void tls_close(struct tls *tls);

/* Sends the connector's first message, and reads nothing. Sets errno if it fails. */
bool tls_begin_handshake(struct tls *tls);
/* Returns false and sets errno until the handshake is complete: EAGAIN while it waits to read,
 * EBADMSG if the peer does not have the key or the bytes were changed. */
bool tls_handshake(struct tls *tls);
/* Whether the handshake so far shows that the peer has the key. It could still be a replay. */
bool tls_peer_has_key(struct tls *tls);

/* Appends the records for these bytes to `out`. Sets errno if it fails. */
bool tls_encrypt(struct tls *tls, const struct iovec *parts, size_t count, struct byte_queue *out);
/* As readv, with errno EBADMSG for a record that is not authentic. */
ssize_t tls_read(struct tls *tls, const struct iovec *parts, size_t count);
/* Until this is called, nothing is read past the record in hand, so that the socket can go on
 * without TLS. */
void tls_allow_read_ahead(struct tls *tls);
/* Whether tls_read has more to report, although the socket may not be readable. */
bool tls_has_input(const struct tls *tls);

#endif
