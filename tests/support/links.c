#include "support/links.h"

#include "base/lock.h"
#include "comm/comm.h"
#include "fault/control.h"
#include "net/process.h"

uint64_t process_of(ecclComm_t comm, int rank) {
  return comm->context->family->mailbox.cards[rank].node;
}

bool break_link(uint64_t process) {
  bool has_broken = false;
  library_lock();
  for (enum link_kind kind = 0; kind < LINK_KINDS; kind++) {
    const struct link *link = node_find_link(process, kind);
    if (link && link->state == LINK_OPEN) {
      break_socket(link->watcher.socket);
      has_broken = true;
    }
  }
  library_unlock();
  return has_broken;
}

void break_socket(int socket) {
  /* Only TCP can be disconnected in this way. */
  if (connect(socket, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr)) != 0)
    shutdown(socket, SHUT_RDWR);
}

bool is_shrink_commit(const struct msghdr *message) {
  if (message->msg_iovlen != 2)
    return false;
  const struct packet *packet = message->msg_iov[0].iov_base;
  const struct notice *notice = message->msg_iov[1].iov_base;
  return packet->kind == PACKET_NOTICE && notice->kind == NOTICE_SHRINK &&
         notice->shrink.kind == SHRINK_COMMIT;
}
