/* What a unique id holds, and the id that ECCL_COMM_ID stands for. */
#ifndef ECCL_BOOTSTRAP_ID_H
#define ECCL_BOOTSTRAP_ID_H

#include "net/hello.h"

/* The same layout in every version, so that a rank of another release can still tell the root. */
struct unique_id {
  struct credentials credentials;
  struct listen_address root;
  /* It comes from ECCL_COMM_ID: rank 0 starts a root on joining, and the others wait for that. */
  uint32_t is_static;
  /* ECCL_TOKEN is unset, so anyone can compute the token, and both ends check the user instead. */
  uint32_t needs_same_user;
};
_Static_assert(sizeof(struct unique_id) == sizeof(ecclUniqueId), "the id fills its public type");

/* An id, or why rank 0 could not make one. */
struct id_message {
  ecclUniqueId id;
  struct error error;
};

#endif
