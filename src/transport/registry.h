/* The list of transports, and a communicator's choice among them. Called by transport/dispatch.c,
 * by the creation of a communicator and by ecclGetInfo. It has no state and needs no lock. */
#ifndef ECCL_TRANSPORT_REGISTRY_H
#define ECCL_TRANSPORT_REGISTRY_H

#include "transport/ofi/ofi.h"
#include "transport/shm/shm.h"
#include "transport/tcp/tcp.h"

/* In the default order of preference. */
extern const struct transport *const transports[TRANSPORT_COUNT];

/* Reads ECCL_TRANSPORT. An empty list allows every transport. */
ecclResult_t transport_parse(const char *list, struct transport_choice *choice,
                             struct error *error);
/* Equal on ranks that have made the same choice. */
uint64_t transport_choice_digest(const struct transport_choice *choice);

/* The link models of a communicator with these ranks. They depend only on what all ranks share, so
 * all ranks get the same models even if their pairs use different transports. */
struct link_models transport_link_models(const struct transport_choice *choice,
                                         const struct peer_info *infos, int size);

#endif
