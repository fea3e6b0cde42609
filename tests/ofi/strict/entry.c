/* The functions that libfabric exports. */
#include "strict.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MEMORY_MODES                                                                               \
  (FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT)
#define REAL(name, version) ((__typeof__(&(name)))dlvsym(library, #name, "FABRIC_" version))

struct strict_controls strict_controls;

static void *library;
static atomic_int callers;
static struct fi_info *underlying;
static struct fi_ops_fabric fabric_calls, *real_fabric_calls;
static struct fid_nic nics[STRICT_NICS];
static struct fi_bus_attr buses[STRICT_NICS];

void strict_abort(const char *rule) {
  fprintf(stderr, "strict libfabric: %s\n", rule);
  abort();
}

int strict_enter(void) {
  RULE(atomic_fetch_add_explicit(&callers, 1, memory_order_relaxed) == 0,
       "two threads must not be in one domain");
  return 0;
}

void strict_leave(const int *inside) {
  (void)inside;
  atomic_fetch_sub_explicit(&callers, 1, memory_order_relaxed);
}

__attribute__((constructor)) static void load(void) {
  library = dlopen(REAL_LIBFABRIC, RTLD_NOW);
  RULE(library, "the real library must load");
  for (int i = 0; i < STRICT_NICS; i++) {
    buses[i] = (struct fi_bus_attr){FI_BUS_PCI, .attr.pci.bus_id = (uint8_t)(i + 1)};
    nics[i].bus_attr = &buses[i];
  }
}

uint32_t fi_version(void) {
  return REAL(fi_version, "1.0")();
}

const char *fi_strerror(int errnum) {
  return REAL(fi_strerror, "1.0")(errnum);
}

/* The NICs are this layer's, so the real library must not see them. */
struct fi_info *fi_dupinfo(const struct fi_info *info) {
  if (!info)
    return REAL(fi_dupinfo, "1.3")(NULL);
  struct fi_info plain = *info;
  plain.nic = NULL;
  struct fi_info *copy = REAL(fi_dupinfo, "1.3")(&plain);
  copy->nic = info->nic;
  return copy;
}

void fi_freeinfo(struct fi_info *info) {
  for (struct fi_info *entry = info; entry; entry = entry->next)
    entry->nic = NULL;
  REAL(fi_freeinfo, "1.3")(info);
}

/* Makes tcp use virtual addresses and its own keys. libfabric 2 deprecates its name. */
#define MR_BASIC 1

static void find_underlying(uint32_t version, const struct fi_info *hints) {
  struct fi_info *wanted = fi_dupinfo(hints);
  free(wanted->fabric_attr->prov_name);
  /* Unlike tcp;ofi_rxm, this survives a connection that ends in the middle of a transfer. It was
   * renamed in libfabric 1.18. */
  wanted->fabric_attr->prov_name = strdup(fi_version() < FI_VERSION(1, 18) ? "net" : "tcp");
  wanted->domain_attr->name = strdup("lo");
  wanted->domain_attr->mr_mode = MR_BASIC;
  wanted->addr_format = FI_SOCKADDR_IN;
  RULE(REAL(fi_getinfo, "1.3")(version, NULL, NULL, 0, wanted, &underlying) == 0,
       "the provider for TCP must work on loopback");
  RULE(!strchr(underlying->fabric_attr->prov_name, ';'), "no layer must be on that provider");
  fi_freeinfo(wanted);
}

static struct fi_info *offer_nic(int nic_number, const char *provider) {
  struct fi_info *offer = fi_dupinfo(underlying);
  free(offer->fabric_attr->prov_name);
  free(offer->domain_attr->name);
  offer->fabric_attr->prov_name = strdup(provider);
  RULE(asprintf(&offer->domain_attr->name, "card%d", nic_number + 1) > 0, "memory must last");
  free(offer->fabric_attr->name);
  RULE(asprintf(&offer->fabric_attr->name, "network%d", strict_controls.networks[nic_number]) > 0,
       "memory must last");
  offer->nic = &nics[nic_number];
  offer->mode = FI_CONTEXT2;
  offer->domain_attr->mr_mode = MEMORY_MODES;
  offer->ep_attr->max_msg_size = MAX_MESSAGE_BYTES;
  offer->tx_attr->inject_size = INJECT_BYTES;
  offer->tx_attr->size = SEND_DEPTH;
  offer->rx_attr->size = RECEIVE_DEPTH;
  return offer;
}

/* It also goes by the name of a provider for hardware, to be found as that is. */
int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
               const struct fi_info *hints, struct fi_info **info) {
  RULE(!node && !service && !flags && hints, "only hints are implemented");
  const char *name = hints->fabric_attr->prov_name ? hints->fabric_attr->prov_name : "strict";
  const char *hardware = strict_controls.hardware_name ? strict_controls.hardware_name : "verbs";
  bool is_hardware = strncmp(name, hardware, strlen(name)) == 0;
  if ((strcmp(name, "strict") != 0 && !is_hardware) || !(hints->mode & FI_CONTEXT2) ||
      hints->ep_attr->max_msg_size > MAX_MESSAGE_BYTES ||
      (hints->domain_attr->mr_mode & MEMORY_MODES) != MEMORY_MODES)
    return -FI_ENODATA;
  if (!underlying)
    find_underlying(version, hints);
  for (int nic_number = 0; nic_number < STRICT_NICS; nic_number++, info = &(*info)->next)
    *info = offer_nic(nic_number, is_hardware ? hardware : name);
  return 0;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
                       void *context) {
  strict_controls.nic_number = info->nic->bus_attr->attr.pci.bus_id;
  int status = real_fabric_calls->domain(fabric, underlying, domain, context);
  if (status == 0) {
    memory_intercept(*domain);
    transfers_intercept(*domain, underlying);
  }
  return status;
}

int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context) {
  (void)attr;
  int status = REAL(fi_fabric, "1.1")(underlying->fabric_attr, fabric, context);
  if (status == 0) {
    fabric_calls = *(real_fabric_calls = (*fabric)->ops);
    fabric_calls.domain = open_domain;
    (*fabric)->ops = &fabric_calls;
  }
  return status;
}
