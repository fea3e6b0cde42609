/* The process's domain and its two endpoints. Called with the library lock, which is all the
 * serialisation that libfabric gets.
 *
 * The main port has the messages and is the target of reads. Reads start from a port of their own,
 * because the only way to stop one is to close its endpoint, and nothing else is lost with that. */
#ifndef ECCL_TRANSPORT_OFI_FABRIC_H
#define ECCL_TRANSPORT_OFI_FABRIC_H

#include "net/event_loop.h"
#include "transport/ofi/library.h"

#include <rdma/fi_endpoint.h>

#define FABRIC_NAME_BYTES 256

/* An operation that libfabric has been given. */
struct fabric_op {
  struct fi_context2 context;
  /* `status` is negative for a failure. `bytes` is the length of a message received. */
  void (*done)(struct fabric_op *op, int status, size_t bytes);
};

enum endpoint_kind { ENDPOINT_MAIN, ENDPOINT_READER, ENDPOINT_KINDS };

struct endpoint {
  struct fid_ep *ep; /* NULL while the port is closed */
  struct fid_av *av;
  struct fid_cq *cq;
  struct watcher watcher; /* its socket is negative if the provider has nothing to sleep on */
  unsigned generation;    /* counts openings */
};

extern struct fabric {
  struct fi_info *info; /* NULL while the fabric is closed */
  struct fid_fabric *fabric;
  struct fid_domain *domain;
  struct endpoint endpoints[ENDPOINT_KINDS];
  char name[FABRIC_NAME_BYTES]; /* the main port's address */
  bool has_progressed;          /* something has completed since this was cleared */
  bool runs_on_sockets;
  bool is_halted;
  struct error failure; /* of a completion queue; it ends the fabric */
} fabric;

/* Takes over `info`, and opens the main port. Close the fabric even if this fails. */
ecclResult_t fabric_open(struct fi_info *info, struct error *error);
/* The ports and all regions must be closed. */
void fabric_close(void);

static inline bool fabric_has_mr_mode(int mr_mode) {
  return (fabric.info->domain_attr->mr_mode & mr_mode) != 0;
}

ecclResult_t endpoint_open(struct endpoint *endpoint, struct error *error);
/* Its transfers end without a word. */
void endpoint_close(struct endpoint *endpoint);
/* Leaks the port instead. With manual progress, its transfers never move again. */
void endpoint_abandon(struct endpoint *endpoint);
ecclResult_t endpoint_resolve(struct endpoint *endpoint, const char name[FABRIC_NAME_BYTES],
                              fi_addr_t *address, struct error *error);

/* Lets the provider work, and reports the transfers that are done. */
void endpoint_poll(struct endpoint *endpoint);

enum endpoint_wait { WAIT_NOT_AT_ALL, WAIT_BRIEFLY, WAIT_FOR_SOCKET };
/* How long the port can be left alone: not at all, briefly, or until its socket is ready. */
enum endpoint_wait endpoint_prepare_wait(struct endpoint *endpoint);

#endif
