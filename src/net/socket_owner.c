#include "net/socket_owner.h"

#include "base/system.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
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

static bool look_up(const struct sockaddr_in *source, const struct sockaddr_in *destination,
                    struct inet_diag_msg *found) {
  struct request request = {
      .header = {sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0},
      .body = {.sdiag_family = AF_INET,
               .sdiag_protocol = IPPROTO_TCP,
               .id = {.idiag_sport = source->sin_port,
                      .idiag_dport = destination->sin_port,
                      .idiag_src = {source->sin_addr.s_addr},
                      .idiag_dst = {destination->sin_addr.s_addr},
                      .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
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
  struct sockaddr_in own = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  struct inet_diag_msg found;
  int probe = descriptor_own(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  bool is_visible = probe >= 0 && bind(probe, (struct sockaddr *)&own, sizeof own) == 0 &&
                    listen(probe, 0) == 0 &&
                    getsockname(probe, (struct sockaddr *)&own, &(socklen_t){sizeof own}) == 0 &&
                    look_up(&own, &(struct sockaddr_in){0}, &found);
  descriptor_close(&probe);
  return is_visible;
}

/* SO_PEERCRED works only for Unix sockets, so this asks sock_diag, as `ss -e` does. */
enum socket_owner socket_peer_owner(int connection) {
  struct sockaddr_in own = {0};
  struct sockaddr_in peer = {0};
  socklen_t length = sizeof own;
  if (getsockname(connection, (struct sockaddr *)&own, &length) < 0 ||
      getpeername(connection, (struct sockaddr *)&peer, &length) < 0)
    return OWNER_CLOSED;
  struct inet_diag_msg found;
  if (!look_up(&peer, &own, &found))
    return errno == ENOENT ? OWNER_CLOSED : OWNER_UNKNOWN;
  /* A closed socket shows user 0. If the socket is gone, the kernel reports the port's listener. */
  if (!found.idiag_inode || found.idiag_state == TCP_LISTEN)
    return OWNER_CLOSED;
  return found.idiag_uid == geteuid() ? OWNER_SAME_USER : OWNER_OTHER_USER;
}
