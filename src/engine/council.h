/* The survivors of a shrink get in touch over notices, which work whatever has become of the
 * family.
 *
 * They form a binomial tree, down which the id of the new communicator travels. Each watches its
 * neighbours in it, so that one that dies, leaves or has another list of survivors fails the shrink
 * for all. Called with the library lock. */
#ifndef ECCL_ENGINE_COUNCIL_H
#define ECCL_ENGINE_COUNCIL_H

#include "engine/context.h"

enum word_kind { WORD_PRESENT, WORD_ID, WORD_ENDED };

/* The latest that a peer has said. */
struct word {
  uint64_t key; /* of the shrink: a digest of its survivors, and of how often they have tried */
  uint32_t kind;
  union {
    ecclUniqueId id;
    struct error outcome;
  };
};

struct council {
  struct family *family;
  const int *survivors; /* ascending ranks of the family */
  int size, place;
  uint64_t key;
  int64_t opened_at;
};

ecclResult_t council_open(struct council *council, struct error *error);
/* Fails once it is known that the shrink cannot succeed. */
ecclResult_t council_check(struct council *council, struct error *error);
/* False while the id has not come from above. */
bool council_take_id(const struct council *council, ecclUniqueId *id);
void council_pass_id(const struct council *council, const ecclUniqueId *id);
/* The rank that the id comes from. */
int council_superior(const struct council *council);
void council_close(const struct council *council, const struct error *outcome);

void council_hear(struct family *family, int peer, const struct word *word);
void council_free_minutes(struct family *family);

#endif
