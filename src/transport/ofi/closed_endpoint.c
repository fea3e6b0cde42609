#include "transport/ofi/closed_endpoint.h"

#include <dlfcn.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>

/* The start of librdmacm's public structure. The verbs provider keeps its endpoint in `context`. */
struct rdma_cm_id {
  void *verbs, *channel, *context;
};

static void (*original_destroy_ep)(struct rdma_cm_id *id);
static _Thread_local void *closing;
static struct fid_ep *closed;

void closed_endpoint_init(void *library) {
  *(void **)&original_destroy_ep = dlsym(library, "rdma_destroy_ep");
}

void closed_endpoint_rdma_destroy_ep(struct rdma_cm_id *id) {
  const struct fid *owner = id->context;
  closing = owner && owner->fclass == FI_CLASS_EP ? id->context : NULL;
  original_destroy_ep(id);
}

static ssize_t refuse_receive(struct fid_ep *endpoint, void *buffer, size_t bytes, void *descriptor,
                              fi_addr_t source, void *context) {
  (void)endpoint, (void)buffer, (void)bytes, (void)descriptor, (void)source, (void)context;
  return -FI_EOPBADSTATE;
}

void closed_endpoint_free(void *memory) {
  static struct fi_ops_msg refusing = {.size = sizeof refusing, .recv = refuse_receive};
  if (!memory || memory != closing) {
    free(memory);
    return;
  }
  free(closed);
  closed = closing;
  closed->msg = &refusing;
  closing = NULL;
}
