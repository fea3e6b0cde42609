#include "net/socket_owner.h"

#include "base/system.h"
#include "net/socket.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>

struct request {
  struct nlmsghdr header;
  struct inet_diag_req_v2 body;
};

/* The attributes that follow the body are not needed, and recv drops them. */
struct response {
  struct nlmsghdr header;
  union {
    struct inet_diag_msg socket;
    struct nlmsgerr error;
  };
};

/* Asks sock_diag, as `ss -e` does. With no such connection, it reports the source's listener. */
static bool look_up(const struct socket_end *source, const struct socket_end *destination,
                    struct inet_diag_msg *found) {
  bool is_ipv4 = address_is_ipv4(&source->address);
  struct request request = {
      .header = {sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0},
      .body = {.sdiag_family = is_ipv4 ? AF_INET : AF_INET6,
               .sdiag_protocol = IPPROTO_TCP,
               .id = {.idiag_sport = htons(source->port),
                      .idiag_dport = htons(destination->port),
                      .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
  size_t skipped = is_ipv4 ? ADDRESS_IPV4_OFFSET : 0;
  memcpy(request.body.id.idiag_src, source->address.bytes + skipped,
         sizeof(struct address) - skipped);
  memcpy(request.body.id.idiag_dst, destination->address.bytes + skipped,
         sizeof(struct address) - skipped);
  struct response response;
  int kernel = descriptor_own(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  /* The kernel answers before send returns. */
  bool is_answered = kernel >= 0 && send(kernel, &request, sizeof request, 0) > 0 &&
                     recv(kernel, &response, sizeof response, MSG_DONTWAIT) > 0;
  descriptor_close(&kernel);
  if (!is_answered)
    return false;
  if (response.header.nlmsg_type == NLMSG_ERROR) {
    errno = -response.error.error;
    return false;
  }
  *found = response.socket;
  return true;
}

/* A kernel without tcp_diag answers every request as if the socket were gone. */
bool socket_owners_are_visible(void) {
  struct socket_end own = {address_loopback(), 0};
  struct inet_diag_msg found;
  int probe = -1;
  bool is_visible =
      !socket_listen_tcp(true, (struct port_range){0}, &probe, &own.port, &(struct error){0}) &&
      look_up(&own, &(struct socket_end){0}, &found);
  descriptor_close(&probe);
  return is_visible;
}

static enum socket_owner owner_of_user(uid_t user) {
  return user == geteuid() ? OWNER_SAME_USER : OWNER_OTHER_USER;
}

static bool awaits_accept(const struct inet_diag_msg *end) {
  return !end->idiag_inode &&
         (end->idiag_state == TCP_ESTABLISHED || end->idiag_state == TCP_SYN_RECV);
}

static enum socket_owner tcp_peer_owner(const struct socket_path *path) {
  struct inet_diag_msg end;
  struct inet_diag_msg listener = {0};
  bool is_found = look_up(&path->peer, &path->own, &end);
  /* The end is looked up again, because only an end that is still in the queue shows that its
   * listener has not been replaced. */
  if (is_found && awaits_accept(&end)) {
    if (!look_up(&path->peer, &(struct socket_end){0}, &listener) && errno != ENOENT)
      return OWNER_UNKNOWN;
    is_found = look_up(&path->peer, &path->own, &end);
  }
  if (!is_found)
    return errno == ENOENT && socket_owners_are_visible() ? OWNER_CLOSED : OWNER_UNKNOWN;
  if (awaits_accept(&end))
    return listener.idiag_inode ? owner_of_user(listener.idiag_uid) : OWNER_CLOSED;
  if (!end.idiag_inode || end.idiag_state == TCP_LISTEN)
    return OWNER_CLOSED;
  return owner_of_user(end.idiag_uid);
}

enum socket_owner socket_peer_owner(int connection) {
  struct socket_path path = socket_path(connection);
  if (path.is_tcp)
    return tcp_peer_owner(&path);
  struct ucred peer;
  if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0)
    return OWNER_UNKNOWN;
  return peer.uid == (uid_t)-1 ? OWNER_CLOSED : owner_of_user(peer.uid);
}
