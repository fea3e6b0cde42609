/* Works around a use after free in `verbs;ofi_rxm` of libfabric 1.17 to 2.6. When a connection
 * ends, ofi_rxm frees its verbs endpoint, and only then handles the messages that are still in the
 * completion queue. For each it posts a new receive on that endpoint. So the endpoint that was
 * closed last is kept, and refuses receives.
 *
 * ECCL's own instance of libfabric calls these two in place of the originals, and closes endpoints
 * only under the library lock. */
#ifndef ECCL_TRANSPORT_OFI_CLOSED_ENDPOINT_H
#define ECCL_TRANSPORT_OFI_CLOSED_ENDPOINT_H

struct rdma_cm_id;

/* `library` is a loaded libfabric, through which librdmacm is found. */
void closed_endpoint_init(void *library);
void closed_endpoint_rdma_destroy_ep(struct rdma_cm_id *id);
void closed_endpoint_free(void *memory);

#endif
