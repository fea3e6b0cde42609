#include "transport/ofi/provider.h"

#include "base/numbers.h"
#include "net/packet.h"
#include "topology/interfaces.h"
#include "topology/nic_affinity.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define GBIT UINT64_C(1000000000)

/* In order of preference. A NIC's own provider comes before verbs, which may drive it too. */
static const char *const on_hardware[] = {"efa", "cxi", "psm2", "verbs", "psm3"};
static const char *const on_sockets[] = {"tcp", "net", "sockets", "udp"};

bool provider_hardware_exists(void) {
  return any_file_matches("/sys/class/{infiniband,cxi}/*");
}

bool provider_is(const struct fi_info *info, const char *name) {
  const char *own = info->fabric_attr->prov_name;
  size_t length = strlen(name);
  return strncasecmp(own, name, length) == 0 && (!own[length] || own[length] == ';');
}

bool provider_runs_on_sockets(const struct fi_info *info) {
  for (size_t i = 0; i < ARRAY_LENGTH(on_sockets); i++)
    if (provider_is(info, on_sockets[i]))
      return true;
  return false;
}

/* These two accept FI_WAIT_FD, but signal it only while some thread polls. */
bool provider_signals_arrivals(const struct fi_info *info) {
  return !provider_is(info, "psm2") && !provider_is(info, "psm3");
}

/* ofi_rxd emulates RMA on datagrams, and psm3 also offers every plain Ethernet interface. */
static bool is_software(const struct fi_info *offer) {
  char device[PATH_MAX];
  (void)snprintf(device, sizeof device, "/sys/class/infiniband/%s", offer->domain_attr->name);
  return strstr(offer->fabric_attr->prov_name, "ofi_rxd") ||
         (provider_is(offer, "psm3") && access(device, F_OK) != 0);
}

uint64_t provider_digest(const struct fi_info *info, const struct host *host) {
  const char *name = info->fabric_attr->prov_name;
  uint64_t wire = (uint64_t)info->addr_format << 32 | info->ep_attr->protocol;
  uint64_t reach = provider_is(info, "shm") ? host->network : 0;
  return hash_bytes(HASH_START ^ wire ^ reach, name, strlen(name)) | 1;
}

struct fi_info *provider_find_offers(const char *name) {
  struct fi_info *hints = libfabric.dupinfo(NULL);
  if (!hints)
    return NULL;
  hints->caps =
      FI_MSG | FI_SEND | FI_RECV | FI_RMA | FI_READ | FI_REMOTE_READ | FI_WRITE | FI_REMOTE_WRITE;
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  hints->ep_attr->max_msg_size = 2 * PACKET_MAX_BYTES;
  hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
  hints->domain_attr->av_type = FI_AV_TABLE;
  hints->domain_attr->mr_mode =
      FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
  hints->fabric_attr->prov_name = name ? strdup(name) : NULL;
  struct fi_info *offers = NULL;
  int status = libfabric.getinfo(LIBFABRIC_API, NULL, NULL, 0, hints, &offers);
  libfabric.freeinfo(hints);
  return status ? NULL : offers;
}

bool provider_offers_match(const struct fi_info *a, const struct fi_info *b, bool and_device) {
  return strcmp(a->fabric_attr->prov_name, b->fabric_attr->prov_name) == 0 &&
         (!and_device || strcmp(a->domain_attr->name, b->domain_attr->name) == 0);
}

bool provider_offer_is_first(const struct fi_info *offers, const struct fi_info *offer,
                             bool and_device) {
  while (!provider_offers_match(offers, offer, and_device))
    offers = offers->next;
  return offers == offer;
}

void provider_list_found(struct error *error) {
  char names[SETTING_TEXT_SIZE] = "";
  struct fi_info *offers = provider_find_offers(NULL);
  for (const struct fi_info *offer = offers; offer; offer = offer->next)
    if (provider_offer_is_first(offers, offer, false))
      settings_list_name(names, offer->fabric_attr->prov_name);
  libfabric.freeinfo(offers);
  size_t used = strlen(error->text);
  snprintf(error->text + used, sizeof error->text - used, "; providers found: %.200s",
           *names ? names : "none");
}

static const struct fi_info *pick_by_address(const struct fi_info *offers,
                                             const struct listen_address *listen_address) {
  struct address_list list = listen_address_list(listen_address);
  for (int i = 0; i < list.count; i++) {
    for (const struct fi_info *offer = offers; offer; offer = offer->next) {
      struct address address;
      if (provider_runs_on_sockets(offer) && offer->src_addr &&
          address_from_socket(offer->src_addr, &address) &&
          address_is_among(&address, &list.items[i], 1))
        return offer;
    }
  }
  return NULL;
}

static bool has_ip_address(const struct fi_info *offer) {
  return offer->src_addr &&
         (offer->addr_format == FI_SOCKADDR || offer->addr_format == FI_SOCKADDR_IN ||
          offer->addr_format == FI_SOCKADDR_IN6);
}

static bool is_usable(const struct fi_info *offer) {
  bool is_down =
      offer->nic && offer->nic->link_attr && offer->nic->link_attr->state == FI_LINK_DOWN;
  return !is_down &&
         (!has_ip_address(offer) || address_from_socket(offer->src_addr, &(struct address){0}));
}

static struct nic nic_of(const struct fi_info *offer) {
  if (!offer->nic || !offer->nic->bus_attr || offer->nic->bus_attr->bus_type != FI_BUS_PCI)
    return (struct nic){0};
  const struct fi_pci_attr *pci = &offer->nic->bus_attr->attr.pci;
  return (struct nic){true, pci->domain_id, pci->bus_id, pci->device_id, pci->function_id};
}

/* verbs gives nearly all fabrics one name, and connects by IP address, so the subnet counts too. */
static uint16_t network_of(const struct fi_info *offer) {
  const char *name = offer->fabric_attr->name ? offer->fabric_attr->name : "";
  struct address subnet = {0};
  if (has_ip_address(offer) && address_from_socket(offer->src_addr, &subnet))
    interfaces_keep_subnet(&subnet);
  uint64_t digest = hash_bytes(hash_bytes(HASH_START, name, strlen(name)), &subnet, sizeof subnet);
  return (uint16_t)(1 + digest % UINT16_MAX);
}

static void describe_nics(struct nic_list *nics) {
  struct nic places[MAX_NICS];
  int affinities[MAX_NICS] = {0};
  for (int i = 0; i < nics->count; i++)
    places[i] = nic_of(nics->offers[i]);
  if (nics->count > 1)
    nic_affinity_measure(places, nics->count, affinities);
  for (int i = 0; i < nics->count; i++) {
    const struct fi_info *offer = nics->offers[i];
    size_t speed = offer->nic && offer->nic->link_attr ? offer->nic->link_attr->speed : 0;
    nics->infos[i] = (struct nic_info){
        network_of(offer), (uint8_t)size_min(size_max(divide_up(speed, 10 * GBIT), 1), UINT8_MAX),
        (uint8_t)affinities[i]};
  }
}

/* libfabric lists a NIC several times, with its best offer first. */
static void add_nic(struct nic_list *nics, const struct fi_info *offer) {
  for (int i = 0; i < nics->count; i++)
    if (!provider_offers_match(nics->offers[i], offer, false) ||
        nics->offers[i]->addr_format != offer->addr_format ||
        provider_offers_match(nics->offers[i], offer, true))
      return;
  if (nics->count < MAX_NICS && (nics->offers[nics->count] = libfabric.dupinfo(offer)))
    nics->count++;
}

static void try_provider(const char *name, bool needs_hardware,
                         const struct listen_address *listen_address, struct nic_list *nics) {
  struct fi_info *offers = provider_find_offers(name);
  const struct fi_info *only = pick_by_address(offers, listen_address);
  for (const struct fi_info *offer = offers; offer; offer = offer->next)
    if (provider_runs_on_sockets(offer)
            ? offer == only
            : is_usable(offer) && !(needs_hardware && is_software(offer)))
      add_nic(nics, offer);
  libfabric.freeinfo(offers);
  describe_nics(nics);
}

ecclResult_t provider_list_nics(const char *name, bool allows_sockets,
                                const struct listen_address *listen_address, struct nic_list *nics,
                                struct error *error) {
  if (*name)
    try_provider(name, false, listen_address, nics);
  if (*name && !nics->count)
    return error_set(error, ecclInvalidArgument,
                     "ECCL_OFI_PROVIDER is \"%.100s\", and libfabric has no such provider with "
                     "reliable messages and RMA on a usable interface",
                     name);
  for (size_t i = 0; i < ARRAY_LENGTH(on_hardware) && !nics->count; i++)
    try_provider(on_hardware[i], true, listen_address, nics);
  if (!nics->count && allows_sockets)
    try_provider(on_sockets[0], false, listen_address, nics);
  return nics->count ? ecclSuccess
                     : error_set(error, ecclSystemError,
                                 "libfabric finds no usable RDMA card; check that a link is up and "
                                 "has an address, and the limit on locked memory (ulimit -l)");
}

void provider_free_nics(struct nic_list *nics) {
  while (nics->count)
    libfabric.freeinfo(nics->offers[--nics->count]);
  *nics = (struct nic_list){0};
}
