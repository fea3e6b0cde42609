/* The entry points that describe the library and this host. */
#include "api/report.h"
#include "collectives/algorithm.h"
#include "collectives/preferences.h"
#include "device/registry.h"
#include "reduce/isa.h"
#include "status/write.h"
#include "topology/interfaces.h"
#include "transport/registry.h"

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
                               transport_is_allowed(&choice, transports[i]->name)});
  return ecclSuccess;
}

static ecclResult_t list_fabric_providers(const struct listing *listing, struct error *error) {
  struct transport_choice choice;
  TRY(transport_parse(listing->settings.transports, &choice, error));
  for (int i = 0; i < TRANSPORT_COUNT; i++)
    if (transports[i]->driver)
      TRY(transports[i]->driver->visit_providers(&listing->settings, &choice, listing->visit,
                                                 listing->argument, error));
  return ecclSuccess;
}

static ecclResult_t list_interfaces(const struct listing *listing, struct error *error) {
  struct listen_address listen_address;
  TRY(listen_address_discover(&listing->settings, 0, &listen_address, error));
  struct address_list list = listen_address_list(&listen_address);
  return interfaces_visit(list.items, list.count, listing->visit, listing->argument, error);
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
    for (int i = 0; algorithms[i]; i++)
      show(listing, (ecclInfo_t){collective_traits[collective].name, algorithms[i]->name, "",
                                 preferences.forced[collective] == i + 1});
  }
  return ecclSuccess;
}

static ecclResult_t list(ecclInfoTopic_t topic, struct listing *listing, struct error *error) {
  /* The settings are listed even if one of them is bad. */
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
  return error_set(error, ecclInvalidArgument, "there is no ecclInfoTopic_t with the value %d",
                   (int)topic);
}

ecclResult_t ecclGetInfo(ecclInfoTopic_t topic, ecclInfoVisitor_t visit, void *arg) {
  REQUIRE(NULL, visit);
  struct listing listing = {.visit = visit, .argument = arg};
  struct error error;
  return report_result(__func__, NULL, list(topic, &listing, &error), &error);
}

ecclResult_t ecclWriteJobStatus(int descriptor, ecclJobStatusFormat_t format) {
  if (format != ecclJobStatusText && format != ecclJobStatusJson)
    return report_invalid(__func__, NULL, "there is no ecclJobStatusFormat_t with the value %d",
                          (int)format);
  struct error error;
  return report_result(__func__, NULL, status_write(descriptor, format, &error), &error);
}

ecclResult_t ecclGetVersion(int *version) {
  REQUIRE(NULL, version);
  *version = ECCL_VERSION_CODE;
  return ecclSuccess;
}
