/* Stands in for the transport in a build without libfabric's headers. */
#include "transport/ofi/ofi.h"

#include "transport/peer_table.h"

/* This rank advertises no fabric, so this is false of all its pairs. */
static bool reaches(const struct peer_info *a, const struct peer_info *b) {
  return a->fabric && a->fabric == b->fabric;
}

#define REASON "ECCL was built without libfabric's headers"

static ecclResult_t refuse(const struct settings *settings, const struct transport_choice *choice,
                           struct error *error) {
  if (transport_is_allowed(choice, "tcp") && !*settings->fabric_provider)
    return ecclSuccess;
  return error_set(error, ecclInvalidUsage, "the ofi transport cannot start: " REASON);
}

static ecclResult_t advertise(struct peer_table *table, const struct settings *settings,
                              struct error *error) {
  return refuse(settings, &table->choice, error);
}

static ecclResult_t visit_none(const struct settings *settings,
                               const struct transport_choice *choice, ecclInfoVisitor_t visit,
                               void *argument, struct error *error) {
  visit(&(ecclInfo_t){"none", "", REASON, false}, argument);
  bool is_wanted = transport_is_allowed(choice, "ofi") && *settings->fabric_provider;
  return is_wanted ? refuse(settings, choice, error) : ecclSuccess;
}

static void ignore_setup(struct connection *connection, const struct receive_buffer *buffer) {
  (void)connection;
  (void)buffer;
}

static void do_nothing(void) {}

static const struct transport_driver driver = {
    .advertise = advertise,
    .announce_sent = do_nothing,
    .receive_setup = ignore_setup,
    .shut_down = do_nothing,
    .halt = do_nothing,
    .visit_providers = visit_none,
};

const struct transport ofi_transport = {
    .name = "ofi",
    .connection_kind = CONNECTION_TCP,
    .driver = &driver,
    .link = OFI_LINK_MODEL,
    .is_network = true,
    .reaches = reaches,
};
