/* Stands in for the transport in a build without libfabric's headers. */
#include "transport/ofi/ofi.h"

static bool reaches_nobody(const struct card *a, const struct card *b) {
  (void)a;
  (void)b;
  return false;
}

const struct transport ofi_transport = {
    .name = "ofi", .is_network = true, .link_kind = LINK_TCP, .reaches = reaches_nobody};

static ecclResult_t refuse(struct error *error) {
  return error_set(error, ecclInvalidUsage,
                   "the ofi transport cannot start: ECCL was built without libfabric's headers");
}

ecclResult_t ofi_advertise(const struct settings *settings, bool has_fallback, struct card *card,
                           struct error *error) {
  (void)card;
  return has_fallback && !*settings->fabric_provider ? ecclSuccess : refuse(error);
}

void ofi_greeted(struct link *link, struct delivery *delivery) {
  (void)link;
  delivery_free(delivery);
}

void ofi_close(void) {}

void ofi_halt(void) {}

void ofi_visit_providers(const struct settings *settings, bool has_fallback,
                         const struct endpoint *endpoint, ecclInfoVisitor_t visit, void *argument) {
  (void)settings;
  (void)has_fallback;
  (void)endpoint;
  visit(&(ecclInfo_t){"none", "", "ECCL was built without libfabric's headers", false}, argument);
}

ecclResult_t ofi_register(void *address, size_t bytes, struct region **region,
                          struct error *error) {
  (void)address;
  (void)bytes;
  (void)region;
  return refuse(error);
}

void ofi_deregister(struct region *region) {
  (void)region;
}
