/* Chooses a rank's network card (NIC) from what all ranks have published, so that they choose alike
 * without communicating. It has no state. */
#ifndef ECCL_TRANSPORT_OFI_NIC_CHOICE_H
#define ECCL_TRANSPORT_OFI_NIC_CHOICE_H

#include "net/peer_info.h"

/* Returns an index into the `nics` of `infos[rank]`, which must list at least one. */
int nic_choice(const struct peer_info *infos, int size, int rank);

#endif
