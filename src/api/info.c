/* What the library finds on this host, and which way it reaches a peer. */
#include "api/comm.h"
#include "api/report.h"
#include "base/lock.h"
#include "collectives/algorithm.h"
#include "device/registry.h"
#include "reduce/isa.h"
#include "transport/ofi/ofi.h"

#include <stdio.h>

struct listing {
  ecclInfoVisitor_t visit;
  void *argument;
  struct settings settings;
};

static void show(const struct listing *listing, ecclInfo_t item) {
  listing->visit(&item, listing->argument);
}

static ecclResult_t list_transports(const struct listing *listing, struct error *error) {
  struct transport_choice choice;
  TRY(transport_parse(listing->settings.transports, &choice, error));
  for (int i = 0; i < TRANSPORT_COUNT; i++)
    show(listing, (ecclInfo_t){transports[i]->name, "",
                               transports[i]->is_network ? "between hosts" : "within a host",
                               memchr(choice.indices, i, choice.count) != NULL});
  return ecclSuccess;
}

struct provider_listing {
  const struct listing *listing;
  bool is_allowed, has_chosen;
};

static void show_provider(const ecclInfo_t *item, void *argument) {
  struct provider_listing *providers = argument;
  providers->has_chosen |= item->active;
  show(providers->listing, (ecclInfo_t){item->name, item->value, item->description,
                                        item->active && providers->is_allowed});
}

static ecclResult_t list_fabric_providers(const struct listing *listing, struct error *error) {
  const struct settings *settings = &listing->settings;
  struct transport_choice choice;
  struct endpoint endpoint;
  TRY(transport_parse(settings->transports, &choice, error));
  TRY(endpoint_discover(settings, 0, &endpoint, error));
  struct provider_listing providers = {listing, transport_is_allowed(&choice, &ofi_transport),
                                       false};
  ofi_visit_providers(settings, transport_is_allowed(&choice, &tcp_transport), &endpoint,
                      show_provider, &providers);
  if (providers.is_allowed && *settings->fabric_provider && !providers.has_chosen)
    return settings_reject(error, "ECCL_OFI_PROVIDER", settings->fabric_provider,
                           "a provider that libfabric offers on a usable interface");
  return ecclSuccess;
}

static ecclResult_t list_interfaces(const struct listing *listing, struct error *error) {
  struct endpoint endpoint;
  TRY(endpoint_discover(&listing->settings, 0, &endpoint, error));
  return endpoint_visit_interfaces(&endpoint, listing->visit, listing->argument, error);
}

static ecclResult_t list_vector_instructions(const struct listing *listing) {
  for (const struct reduce_isa *const *isa = reduce_isas; *isa; isa++) {
    char width[32];
    snprintf(width, sizeof width, "%zu-bit vectors", CHAR_BIT * (*isa)->vector_bytes);
    show(listing, (ecclInfo_t){(*isa)->name, "", width, reduce_isa_available(*isa)});
  }
  return ecclSuccess;
}

static ecclResult_t list_algorithms(const struct listing *listing, struct error *error) {
  struct preferences preferences;
  TRY(preferences_parse(listing->settings.algorithms, &preferences, error));
  for (int collective = 0; collective < COLLECTIVES; collective++) {
    const struct algorithm *const *algorithms = algorithm_table[collective];
    char names[SETTING_TEXT_SIZE] = "";
    for (int i = 0; algorithms[i]; i++)
      settings_list_name(names, algorithms[i]->name);
    int forced = preferences.forced[collective];
    char choice[64] = "";
    if (forced)
      snprintf(choice, sizeof choice, "%s is forced", algorithms[forced - 1]->name);
    show(listing, (ecclInfo_t){collective_traits[collective].name, names, choice, forced != 0});
  }
  return ecclSuccess;
}

static ecclResult_t list(ecclInfoTopic_t topic, struct listing *listing, struct error *error) {
  if (topic == ecclInfoSettings)
    settings_visit(listing->visit, listing->argument);
  TRY(settings_read(&listing->settings, error));
  switch (topic) {
  case ecclInfoSettings:
    return ecclSuccess;
  case ecclInfoDeviceAdaptors:
    registry_visit(listing->visit, listing->argument);
    return ecclSuccess;
  case ecclInfoTransports:
    return list_transports(listing, error);
  case ecclInfoFabricProviders:
    return list_fabric_providers(listing, error);
  case ecclInfoInterfaces:
    return list_interfaces(listing, error);
  case ecclInfoVectorInstructions:
    return list_vector_instructions(listing);
  case ecclInfoAlgorithms:
    return list_algorithms(listing, error);
  }
  return error_set(error, ecclInvalidArgument, "topic %d is no ecclInfoTopic_t", (int)topic);
}

ecclResult_t ecclGetInfo(ecclInfoTopic_t topic, ecclInfoVisitor_t visit, void *arg) {
  REQUIRE(NULL, visit);
  struct listing listing = {.visit = visit, .argument = arg};
  struct error error;
  return list(topic, &listing, &error) ? report_rejection(__func__, NULL, &error) : ecclSuccess;
}

static ecclResult_t find_transport(ecclComm_t comm, int peer, const char **name,
                                   struct error *error) {
  const struct context *context = comm->context;
  TRY(comm_check_generation(comm, error));
  TRY(comm_check_peer(comm, peer, error));
  *name = mailbox_transport(&context->family->mailbox, context_family_rank(context, peer))->name;
  return ecclSuccess;
}

ecclResult_t ecclCommGetTransport(ecclComm_t comm, int peer, const char **name) {
  REQUIRE(NULL, comm);
  REQUIRE(comm, name);
  struct error error;
  library_lock();
  ecclResult_t result = find_transport(comm, peer, name, &error);
  library_unlock();
  return result ? report_rejection(__func__, comm, &error) : ecclSuccess;
}
