#include "bootstrap/root.h"

#include "base/fork.h"
#include "base/lock.h"
#include "bootstrap/rank_lock.h"
#include "bootstrap/root_server.h"
#include "net/socket.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>

/* How long root_release waits, whatever its deadline, for a failure to reach the root and be passed
 * on. */
#define PROPAGATION_TIMEOUT (500 * MILLISECOND)

struct root {
  struct list link;
  struct unique_id id;
  pthread_t thread;
  bool is_claimed;             /* the claimant frees the root; otherwise the root's thread does */
  struct watcher stop_request; /* an eventfd */
  struct root_server server;
};

static struct list roots = LIST_INITIALIZER(roots);

AFTER_FORK_IN_CHILD() {
  list_init(&roots);
}

static void destroy(struct root *root) {
  watcher_close(&root->stop_request);
  root_server_close(&root->server);
  free(root);
}

static void *root_main(void *argument) {
  struct root *root = argument;
  while (root->server.phase != ROOT_DONE)
    root_server_step(&root->server, NEVER);
  library_lock();
  list_remove(&root->link);
  if (!root->is_claimed) {
    pthread_detach(root->thread);
    destroy(root);
  }
  library_unlock();
  return NULL;
}

static void on_stop_request(struct watcher *stop_request) {
  watcher_watch(stop_request, 0);
  root_server_stop(&CONTAINER_OF(stop_request, struct root, stop_request)->server);
}

static ecclResult_t start_thread(struct root *root, int listen_socket, int lock,
                                 const struct settings *settings, struct error *error) {
  TRY(root_server_open(&root->server, listen_socket, lock, &root->id, settings, error));
  watcher_init(&root->stop_request, &root->server.tree.loop, on_stop_request);
  root->stop_request.socket = descriptor_own(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC));
  if (root->stop_request.socket < 0 || !watcher_watch(&root->stop_request, EPOLLIN))
    return error_system(error, "cannot create an event loop");
  TRY(thread_start(&root->thread, "eccl-root", root_main, root, error));
  list_append(&roots, &root->link);
  return ecclSuccess;
}

/* Takes over both descriptors. Claims the root if `claimed` is not NULL. */
static ecclResult_t create(int listen_socket, int lock, const struct unique_id *id,
                           const struct settings *settings, struct root **claimed,
                           struct error *error) {
  struct root *root = calloc(1, sizeof *root);
  if (!root) {
    descriptor_close(&lock);
    descriptor_close(&listen_socket);
    return error_no_memory(error);
  }
  root->id = *id;
  root->is_claimed = claimed != NULL;
  library_lock();
  ecclResult_t result = start_thread(root, listen_socket, lock, settings, error);
  library_unlock();
  if (result != ecclSuccess)
    destroy(root);
  else if (claimed)
    *claimed = root;
  return result;
}

ecclResult_t root_start(const struct settings *settings, ecclUniqueId *id, struct error *error) {
  struct host host;
  host_describe(settings, &host);
  struct unique_id content = {.magic = WIRE_MAGIC, .version = WIRE_VERSION};
  TRY(random_fill(&content.secret, sizeof content.secret, error));
  TRY(listen_address_discover(settings, host.network, &content.root, error));
  int listen_socket = -1;
  TRY(socket_listen_tcp(listen_address_is_loopback_only(&content.root), settings->ports,
                        &listen_socket, &content.root.port, error));
  TRY(create(listen_socket, -1, &content, settings, NULL, error));
  memcpy(id, &content, sizeof content);
  return ecclSuccess;
}

static bool serves(const struct root *root, const struct unique_id *id) {
  if (id->is_static)
    return root->id.is_static && root->id.root.port == id->root.port;
  return secret_equal(&root->id.secret, &id->secret);
}

struct root *root_claim(const struct unique_id *id) {
  struct root *found = NULL;
  library_lock();
  LIST_FOR_EACH(struct root, root, &roots, link) {
    if (!found && !root->is_claimed && serves(root, id)) {
      root->is_claimed = true;
      found = root;
    }
  }
  library_unlock();
  return found;
}

ecclResult_t root_start_static(const struct unique_id *id, const struct settings *settings,
                               struct root **root, struct error *error) {
  /* The root of an attempt that failed may still hold the port. */
  struct root *earlier = root_claim(id);
  if (earlier)
    root_finish(earlier);
  *root = NULL;
  /* A rank 0 that is left over from another run must not keep this run from the port, so the two
   * share it. A second rank 0 of this run is stopped by the lock. */
  int listen_socket =
      socket_listen_shared(listen_address_is_loopback_only(&id->root), id->root.port);
  struct key key = key_make(id->secret, settings->token);
  int lock = listen_socket < 0 ? -1 : rank_lock_take_root(rank_lock_job(id, &key));
  if (lock >= 0)
    return create(listen_socket, lock, id, settings, root, error);
  descriptor_close(&listen_socket);
  if (errno == EADDRINUSE)
    return ecclSuccess;
  return error_system(error, "cannot listen on port %d of ECCL_COMM_ID", id->root.port);
}

void root_finish(struct root *root) {
  eventfd_write(root->stop_request.socket, 1);
  pthread_join(root->thread, NULL);
  destroy(root);
}

void root_cancel(const ecclUniqueId *id) {
  struct unique_id content = id_unpack(id);
  struct root *root = root_claim(&content);
  if (root)
    root_finish(root);
}

void root_release(struct root *root, struct deadline *deadline) {
  const struct root_server *server = &root->server;
  struct deadline propagation = {.time = clock_now() + PROPAGATION_TIMEOUT};
  while (server->phase == ROOT_BUSY && deadline_pause(&propagation)) {
  }
  while (server->phase != ROOT_UNUSED && server->phase != ROOT_DONE && deadline_pause(deadline)) {
  }
  library_lock();
  bool is_done = server->phase == ROOT_DONE;
  root->is_claimed = is_done;
  library_unlock();
  if (is_done)
    root_finish(root);
}
