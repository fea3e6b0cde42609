/* The root's side of bootstrap/protocol.h. Called by bootstrap/root.c; a server belongs to the
 * root's thread, except that other threads may read its phase. */
#ifndef ECCL_BOOTSTRAP_ROOT_SERVER_H
#define ECCL_BOOTSTRAP_ROOT_SERVER_H

#include "bootstrap/rank_table.h"
#include "bootstrap/tree.h"

enum root_phase {
  ROOT_UNUSED, /* no rank has connected yet */
  ROOT_BUSY,
  ROOT_FAILED, /* the ranks that came know of the failure; the server stays to tell late ranks */
  ROOT_DONE
};

struct root_server {
  _Atomic enum root_phase phase;
  struct bootstrap_tree tree;
  int lock; /* from rank_lock_take_root, or -1; held as long as the listener is open */
  struct rank_table ranks;

  /* After a failure, the server listens until as many ranks have connected as any hello announced.
   */
  int hellos, expected_hellos;
  uint64_t processes[MAX_RANKS]; /* for each rank, the process of the latest hello */

  struct watcher warning;
  struct watcher deadline; /* the earliest of any rank; after a failure, the end of listening */
  int timeout_ms;          /* of the rank with that deadline */

  /* A rank has reported, without proof, that it cannot join for lack of OpenSSL. */
  int reporting_rank;
  struct watcher report_timer;
};

/* Takes over `listen_socket` and `lock`. Call root_server_close even if this fails. */
ecclResult_t root_server_open(struct root_server *server, int listen_socket, int lock,
                              const struct unique_id *id, const struct settings *settings,
                              struct error *error);
/* As event_loop_step. */
bool root_server_step(struct root_server *server, int64_t deadline);
/* Fails a bootstrap that has not finished, and stops listening, so that the server is soon done. */
void root_server_stop(struct root_server *server);
void root_server_close(struct root_server *server);

#endif
