/* The survivors of a shrink get in touch over notices, which work whatever has become of the
 * family.
 *
 * They form a binomial tree, down which the id of the new communicator travels. Each watches its
 * neighbours in it, so that one that dies, leaves or has another list of survivors fails the shrink
 * for all. Ranks may have tried different numbers of times, so a council takes up the highest
 * attempt that it hears of, and ignores words of lower ones. Called with the library lock. */
#ifndef ECCL_ENGINE_COUNCIL_H
#define ECCL_ENGINE_COUNCIL_H

#include "engine/context.h"

enum word_kind { WORD_PRESENT, WORD_ID, WORD_ENDED };

/* What one survivor says to another. */
struct word {
  uint64_t key; /* of the shrink: a digest of its survivors, and of how often they have succeeded */
  uint32_t attempt;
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
  int timeout_ms;

  /* From council_open on. */
  uint64_t key;
  int64_t opened_at;
  bool has_id;
  ecclUniqueId id;
  struct error verdict; /* why it fails, as this rank or another found */
};

ecclResult_t council_open(struct council *council, struct error *error);
/* Fails once it is known that the shrink cannot succeed. */
ecclResult_t council_check(struct council *council, struct error *error);
/* Fails with a timeout if a neighbour has not come. */
ecclResult_t council_call_roll(const struct council *council, struct error *error);
/* For the rank in place 0. The others get the id by themselves. */
void council_pass_id(struct council *council, const ecclUniqueId *id);
void council_close(struct council *council, const struct error *outcome);

void council_hear(struct family *family, int peer, const struct word *word);
void council_free_minutes(struct family *family);

#endif
