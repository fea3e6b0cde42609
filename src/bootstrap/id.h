/* The contents of an ecclUniqueId. Used by bootstrap/ and comm/; it has no state. */
#ifndef ECCL_BOOTSTRAP_ID_H
#define ECCL_BOOTSTRAP_ID_H

#include "net/hello.h"

/* The layout is the same in every release, so that a rank of another release can still reach the
 * root and report that the versions differ. */
struct unique_id {
  uint32_t magic;
  uint16_t version;
  /* The id comes from ECCL_COMM_ID. Rank 0 starts the root when it joins; the others wait for it.
   */
  uint8_t is_static;
  /* ECCL_TOKEN is unset, so anyone can compute the key. Both ends check each other's user too. */
  uint8_t needs_same_user;
  /* Random; in a static id, the launcher's run. With ECCL_TOKEN it makes the key (net/key.h). */
  struct secret secret;
  struct listen_address root;
};
_Static_assert(sizeof(struct unique_id) == sizeof(ecclUniqueId), "the id fills its public type");

/* What rank 0 broadcasts through a launcher: an id, or the reason why it could not make one. */
struct id_message {
  ecclUniqueId id;
  struct error error;
};

struct unique_id id_unpack(const ecclUniqueId *id);
/* See struct listener. */
uint64_t id_job_tag(const struct unique_id *id);
/* Fails unless a library with the same wire version made the id. */
ecclResult_t id_check(const ecclUniqueId *id, struct error *error);

#endif
