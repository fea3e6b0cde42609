#include "net/session.h"

#include "net/socket.h"

bool session_send_short(struct session session, const void *message, size_t bytes) {
  if (!session.tls)
    return socket_send_short(session.socket, message, bytes);
  struct byte_queue records = {0};
  bool is_sent = tls_encrypt(session.tls, &(struct iovec){(void *)message, bytes}, 1, &records) &&
                 socket_send_short(session.socket, records.data, records.end);
  byte_queue_free(&records);
  return is_sent;
}

bool session_receive_short(struct session session, void *message, size_t bytes, size_t *received) {
  if (!session.tls)
    return socket_receive_short(session.socket, message, bytes, received);
  ssize_t got =
      tls_read(session.tls, &(struct iovec){(char *)message + *received, bytes - *received}, 1);
  if (got < 0)
    return socket_would_block();
  *received += (size_t)got;
  return true;
}

void session_end_tls(struct session *session) {
  tls_close(session->tls);
  session->tls = NULL;
}

void session_close(struct session *session) {
  session_end_tls(session);
  descriptor_close(&session->socket);
}
