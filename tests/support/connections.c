#include "support/connections.h"

#include "base/lock.h"
#include "comm/agreement/state.h"
#include "comm/comm.h"
#include "fault/control.h"
#include "net/process.h"
#include "transport/shm/pool.h"

#include <sys/syscall.h>
#include <unistd.h>

uint64_t process_of(ecclComm_t comm, int rank) {
  return comm->context->shared->table.infos[rank].process;
}

bool break_connection(uint64_t process) {
  bool has_broken = false;
  library_lock();
  for (enum connection_kind kind = 0; kind < CONNECTION_KINDS; kind++) {
    const struct connection *connection = process_find_connection(process, kind);
    if (connection && connection->state == CONNECTION_OPEN) {
      break_socket(connection->first_flow.watcher.socket);
      has_broken = true;
    }
  }
  library_unlock();
  return has_broken;
}

const void *key_of(ecclComm_t comm, int rank) {
  return &comm->context->shared->table.infos[rank].key;
}

int host_timeout_ms_of(ecclComm_t comm) {
  return comm->context->shared->table.host_timeout_ms;
}

bool is_striped_to(ecclComm_t comm, int rank) {
  library_lock();
  const struct connection *connection = comm->context->shared->table.peers[rank].connection;
  bool is_striped = connection->is_striped && connection->outbound_count == MAX_FLOWS;
  library_unlock();
  return is_striped;
}

void break_extra_flow(ecclComm_t comm, int rank) {
  library_lock();
  const struct connection *connection = comm->context->shared->table.peers[rank].connection;
  int flow = atomic_load(&connection->has_writer) ? 0 : connection->next_outbound;
  if (flow)
    break_socket(connection->outbound[flow]->send_socket);
  library_unlock();
}

void break_socket(int socket) {
  /* Only TCP can be disconnected in this way. TSan would take the C library's connect for the
   * creation of a descriptor, and report any thread that is reading the socket. */
  struct sockaddr none = {.sa_family = AF_UNSPEC};
  if (syscall(SYS_connect, socket, &none, sizeof none) != 0)
    shutdown(socket, SHUT_RDWR);
}

bool is_shrink_commit(const struct msghdr *message) {
  if (message->msg_iovlen != 2)
    return false;
  const struct packet *packet = message->msg_iov[0].iov_base;
  const struct control_message *control = message->msg_iov[1].iov_base;
  return packet->kind == PACKET_CONTROL && control->kind == CONTROL_SHRINK &&
         ((const struct shrink_message *)control->shrink)->kind == SHRINK_COMMIT;
}

size_t pool_bytes_under_lock(void) {
  library_lock();
  size_t bytes = pool_bytes_in_use(pool_of(arenas));
  library_unlock();
  return bytes;
}
