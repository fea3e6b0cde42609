/* A connected socket, with TLS or without, from the hello until it is handed to a connection. Used
 * by net/ and bootstrap/; a session belongs to whoever holds the struct. */
#ifndef ECCL_NET_SESSION_H
#define ECCL_NET_SESSION_H

#include "net/tls.h"

struct session {
  int socket;      /* or -1 */
  struct tls *tls; /* or NULL */
};

#define NO_SESSION ((struct session){-1, NULL})

/* As socket_send_short and socket_receive_short. */
bool session_send_short(struct session session, const void *message, size_t bytes);
bool session_receive_short(struct session session, void *message, size_t bytes, size_t *received);

/* The socket goes on without TLS. Both sides must do this at the same place in its bytes. */
void session_end_tls(struct session *session);
void session_close(struct session *session);

#endif
