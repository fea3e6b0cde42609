#include "bootstrap/root.h"

#include "base/fork.h"
#include "base/lock.h"
#include "bootstrap/rank_lock.h"
#include "bootstrap/root_server.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>

/* For a failure to reach the root and be passed on. */
#define SPREADING_TIME (500 * MILLISECOND)

struct root {
  struct list link;
  struct unique_id id;
  pthread_t thread;
  bool claimed, ended;
  struct event_loop loop;
  struct watcher dismissal; /* an eventfd */
  struct root_server root_server;
};

static struct list roots = LIST_INITIALIZER(roots);

AFTER_FORK_IN_CHILD() {
  list_init(&roots);
}

static void destroy(struct root *root) {
  watcher_close(&root->dismissal);
  event_loop_close(&root->loop);
  free(root);
}

static void *serve(void *argument) {
  struct root *root = argument;
  while (root->root_server.phase != ROOT_SERVER_OVER)
    root_server_step(&root->root_server, NEVER);
  root_server_close(&root->root_server);
  library_lock();
  list_remove(&root->link);
  root->ended = true;
  if (!root->claimed) {
    pthread_detach(root->thread);
    destroy(root);
  }
  library_unlock();
  return NULL;
}

static void dismiss(struct watcher *dismissal) {
  watcher_watch(dismissal, 0);
  root_server_dismiss(&CONTAINER_OF(dismissal, struct root, dismissal)->root_server);
}

static ecclResult_t equip(struct root *root, int listen_socket, struct error *error) {
  watcher_init(&root->dismissal, &root->loop, dismiss);
  if (event_loop_open(&root->loop, error)) {
    descriptor_close(&listen_socket);
    return error->result;
  }
  TRY(root_server_open(&root->root_server, &root->loop, listen_socket, &root->id.credentials.token,
                       error));
  root->dismissal.socket = descriptor_own(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC));
  if (root->dismissal.socket >= 0 && watcher_watch(&root->dismissal, EPOLLIN))
    return ecclSuccess;
  return error_system(error, "cannot set up polling");
}

/* Takes over both descriptors. The root is claimed if `claimed` is not NULL. */
static ecclResult_t launch(int listen_socket, int lock, const struct unique_id *id,
                           struct root **claimed, struct error *error) {
  struct root *root = calloc(1, sizeof *root);
  if (!root) {
    descriptor_close(&lock);
    descriptor_close(&listen_socket);
    return error_no_memory(error);
  }
  root->id = *id;
  root->claimed = claimed != NULL;
  library_lock();
  ecclResult_t result = equip(root, listen_socket, error);
  root->root_server.lock = lock;
  root->root_server.listener.needs_same_user = id->needs_same_user;
  if (result == ecclSuccess)
    result = thread_start(&root->thread, "eccl-root", serve, root, error);
  if (result == ecclSuccess) {
    list_append(&roots, &root->link);
    if (claimed)
      *claimed = root;
  } else {
    descriptor_close(&root->root_server.lock);
    listener_close(&root->root_server.listener);
    destroy(root);
  }
  library_unlock();
  return result;
}

ecclResult_t root_start(const struct settings *settings, ecclUniqueId *id, struct error *error) {
  struct host host;
  host_describe(settings, &host);
  struct unique_id content = {.credentials = {.magic = WIRE_MAGIC, .version = WIRE_VERSION}};
  TRY(random_fill(&content.credentials.token, sizeof content.credentials.token, error));
  TRY(listen_address_discover(settings, host.network, &content.root, error));
  int listen_socket = -1;
  TRY(socket_listen_tcp(listen_address_is_loopback_only(&content.root), settings->ports,
                        &listen_socket, &content.root.port, error));
  TRY(launch(listen_socket, -1, &content, NULL, error));
  memcpy(id, &content, sizeof content);
  return ecclSuccess;
}

static bool serves(const struct root *root, const struct unique_id *id) {
  if (id->is_static)
    return root->id.is_static && root->id.root.port == id->root.port;
  return secret_equal(&root->id.credentials.token, &id->credentials.token);
}

struct root *root_claim(const struct unique_id *id) {
  struct root *found = NULL;
  library_lock();
  LIST_FOR_EACH(struct root, root, &roots, link) {
    if (!found && !root->claimed && serves(root, id)) {
      root->claimed = true;
      found = root;
    }
  }
  library_unlock();
  return found;
}

ecclResult_t root_start_static(const struct unique_id *id, struct root **root,
                               struct error *error) {
  /* The root of an attempt that failed may still hold the port. */
  struct root *earlier = root_claim(id);
  if (earlier)
    root_finish(earlier);
  *root = NULL;
  /* A rank 0 that is left over from another run must not keep this run from the port, so the two
   * share it. A second rank 0 of this run is stopped by the lock. */
  int listen_socket =
      socket_listen_shared(listen_address_is_loopback_only(&id->root), id->root.port);
  int lock = listen_socket < 0 ? -1 : rank_lock_take_root(id);
  if (lock >= 0)
    return launch(listen_socket, lock, id, root, error);
  descriptor_close(&listen_socket);
  if (errno == EADDRINUSE)
    return ecclSuccess;
  return error_system(error, "cannot listen on port %d of ECCL_COMM_ID", id->root.port);
}

void root_finish(struct root *root) {
  eventfd_write(root->dismissal.socket, 1);
  pthread_join(root->thread, NULL);
  destroy(root);
}

void root_cancel(const ecclUniqueId *id) {
  struct unique_id content;
  memcpy(&content, id, sizeof content);
  struct root *root = root_claim(&content);
  if (root)
    root_finish(root);
}

void root_release(struct root *root, struct deadline *wait) {
  const struct root_server *root_server = &root->root_server;
  struct deadline spreading = {.time = clock_now() + SPREADING_TIME};
  while (root_server->phase == ROOT_SERVER_BUSY && deadline_pause(&spreading)) {
  }
  while (root_server->phase != ROOT_SERVER_VACANT && root_server->phase != ROOT_SERVER_OVER &&
         deadline_pause(wait)) {
  }
  library_lock();
  bool finishes = root->ended || root_server->phase == ROOT_SERVER_OVER;
  root->claimed = finishes;
  library_unlock();
  if (finishes)
    root_finish(root);
}
