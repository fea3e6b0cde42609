#include "transport/ofi/provider.h"

#include "base/numbers.h"
#include "topology/nic_affinity.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define MAX_NICS 64

/* In order of preference. A NIC's own provider comes before verbs, which may drive it too. */
static const char *const on_hardware[] = {"efa", "cxi", "psm2", "verbs", "psm3"};
static const char *const on_sockets[] = {"tcp", "net", "sockets", "udp"};

bool provider_hardware_exists(void) {
  glob_t devices;
  bool found = glob("/sys/class/{infiniband,cxi}/*", GLOB_BRACE, NULL, &devices) == 0;
  globfree(&devices);
  return found;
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
  hints->caps = FI_MSG | FI_SEND | FI_RECV | FI_RMA | FI_READ | FI_REMOTE_READ;
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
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
      if (offer->src_addr && address_from_socket(offer->src_addr, &address) &&
          address_is_among(&address, &list.items[i], 1))
        return offer;
    }
  }
  return NULL;
}

static bool is_down(const struct fi_info *offer) {
  return offer->nic && offer->nic->link_attr && offer->nic->link_attr->state == FI_LINK_DOWN;
}

static struct nic nic_of(const struct fi_info *offer) {
  if (!offer->nic || !offer->nic->bus_attr || offer->nic->bus_attr->bus_type != FI_BUS_PCI)
    return (struct nic){.context = offer};
  const struct fi_pci_attr *pci = &offer->nic->bus_attr->attr.pci;
  return (struct nic){true, pci->domain_id, pci->bus_id, pci->device_id, pci->function_id, offer};
}

/* libfabric lists a NIC several times, with its best offer first. */
static const struct fi_info *pick_nearest(const struct fi_info *offers) {
  struct nic nics[MAX_NICS];
  int count = 0;
  for (const struct fi_info *offer = offers; offer && count < MAX_NICS; offer = offer->next)
    if (!is_down(offer) && provider_offer_is_first(offers, offer, true) &&
        provider_offers_match(offers, offer, false))
      nics[count++] = nic_of(offer);
  if (count > 1)
    count = nic_affinity_keep_nearest(nics, count);
  /* Ranks start one after another, so their process ids spread them over equally near NICs. */
  return count ? nics[getpid() % count].context : NULL;
}

static struct fi_info *try_provider(const char *name, const struct listen_address *listen_address) {
  struct fi_info *offers = provider_find_offers(name);
  if (!offers)
    return NULL;
  const struct fi_info *pick = provider_runs_on_sockets(offers)
                                   ? pick_by_address(offers, listen_address)
                                   : pick_nearest(offers);
  struct fi_info *copy = pick ? libfabric.dupinfo(pick) : NULL;
  libfabric.freeinfo(offers);
  return copy;
}

ecclResult_t provider_choose(const char *name, bool allows_sockets,
                             const struct listen_address *listen_address, struct fi_info **chosen,
                             struct error *error) {
  *chosen = *name ? try_provider(name, listen_address) : NULL;
  if (*name && !*chosen)
    return error_set(error, ecclInvalidArgument,
                     "ECCL_OFI_PROVIDER is \"%.100s\", and libfabric has no such provider with "
                     "reliable messages and RMA on a usable interface",
                     name);
  for (size_t i = 0; i < ARRAY_LENGTH(on_hardware) && !*chosen; i++)
    *chosen = try_provider(on_hardware[i], listen_address);
  if (!*chosen && allows_sockets)
    *chosen = try_provider(on_sockets[0], listen_address);
  return *chosen ? ecclSuccess
                 : error_set(error, ecclSystemError, "libfabric finds no usable network card");
}
