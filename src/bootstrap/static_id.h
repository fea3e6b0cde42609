/* A static id is the unique id that ECCL_COMM_ID stands for. Every rank computes it for itself, so
 * nothing has to pass it round. Called by comm/, with no lock; it has no state. */
#ifndef ECCL_BOOTSTRAP_STATIC_ID_H
#define ECCL_BOOTSTRAP_STATIC_ID_H

#include "bootstrap/id.h"

/* The id holds the launcher's identity of this run, which keeps runs with one ECCL_TOKEN apart. */
ecclResult_t static_id_from_settings(const struct settings *settings, ecclUniqueId *id,
                                     struct error *error);

/* Parses "host:port" or "[IPv6 address]:port". */
bool static_id_split_address(const char *text, char host[SETTING_TEXT_SIZE], uint16_t *port);

#endif
