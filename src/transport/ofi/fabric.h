/* The process's libfabric domain and its two endpoints, for the other files of the ofi transport.
 * The state belongs to the library lock, which is also the only serialisation that libfabric gets.
 *
 * The main endpoint carries the packets, and is the target of the peers' reads. A process that
 * receives a long message reads it through a second endpoint, because the only way to stop a read
 * is to close its endpoint, and closing that one loses nothing else. */
#ifndef ECCL_TRANSPORT_OFI_FABRIC_H
#define ECCL_TRANSPORT_OFI_FABRIC_H

#include "net/event_loop.h"
#include "transport/ofi/library.h"

#include <rdma/fi_endpoint.h>

#define FABRIC_NAME_BYTES 256

/* An operation that has been posted to libfabric. */
struct fabric_op {
  struct fi_context2 context;
  /* `status` is negative for a failure. `bytes` is the length of a message received. */
  void (*done)(struct fabric_op *op, int status, size_t bytes);
};

enum endpoint_kind { ENDPOINT_MAIN, ENDPOINT_READER, ENDPOINT_KINDS };

struct endpoint {
  struct fid_ep *ep; /* NULL while the endpoint is closed */
  struct fid_av *av;
  struct fid_cq *cq;
  struct fid_eq *eq;      /* or NULL */
  struct watcher watcher; /* its socket is negative if the provider has nothing to sleep on */
  unsigned generation;    /* how often it has been opened */
};

extern struct fabric {
  struct fi_info *info; /* NULL while the fabric is closed */
  struct fid_fabric *fabric;
  struct fid_domain *domain;
  struct endpoint endpoints[ENDPOINT_KINDS];
  char name[FABRIC_NAME_BYTES]; /* the main endpoint's address */
  /* Called when a peer's write has landed, with its remote completion data. */
  void (*written)(uint32_t data);
  bool has_progressed;  /* something has begun or completed since this was cleared */
  bool is_failing_peer; /* ofi_peer_fail is running, and the fabric must not be polled */
  bool is_halted;       /* nothing is posted or polled any more */
  struct error failure; /* an error after which the fabric cannot be used */
} fabric;

/* Takes over `info`, and opens the main endpoint. Call fabric_close even if this fails. */
ecclResult_t fabric_open(struct fi_info *info, void (*written)(uint32_t data), struct error *error);
/* The endpoints and all memory regions must be closed first. */
void fabric_close(void);

static inline bool fabric_has_mr_mode(int mr_mode) {
  return (fabric.info->domain_attr->mr_mode & mr_mode) != 0;
}

ecclResult_t endpoint_open(struct endpoint *endpoint, struct error *error);
/* The endpoint's operations end without completions. */
void endpoint_close(struct endpoint *endpoint);
/* Leaks the endpoint instead of closing it. Progress is manual, so its operations never move
 * again. */
void endpoint_abandon(struct endpoint *endpoint);
ecclResult_t endpoint_resolve(struct endpoint *endpoint, const char name[FABRIC_NAME_BYTES],
                              fi_addr_t *address, struct error *error);

/* Lets the provider make progress, and calls `done` for each operation that has completed. */
void endpoint_poll(struct endpoint *endpoint);

void endpoint_discard_events(struct endpoint *endpoint);

enum endpoint_wait { WAIT_NOT_AT_ALL, WAIT_BRIEFLY, WAIT_FOR_SOCKET };
/* Returns how long the process may sleep before it must poll the endpoint again. */
enum endpoint_wait endpoint_prepare_wait(struct endpoint *endpoint);

#endif
