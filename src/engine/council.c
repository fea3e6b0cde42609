#include "engine/council.h"

#include "engine/failure/notice.h"

#include <stdlib.h>

/* A peer whose list lacks a death that this rank knows of will fail and try again. This is its
 * time. */
#define DISAGREEMENT_TIME (2 * SECOND)

struct minutes {
  uint64_t last_digest, attempts;
  struct {
    struct word word;
    int64_t heard_at;
  } * from[]; /* by peer */
};

static struct minutes *minutes_of(struct family *family) {
  if (!family->minutes)
    family->minutes =
        calloc(1, sizeof(struct minutes) + (size_t)family->parent.size * sizeof(void *));
  return family->minutes;
}

void council_free_minutes(struct family *family) {
  for (int peer = 0; family->minutes && peer < family->parent.size; peer++)
    free(family->minutes->from[peer]);
  free(family->minutes);
}

void council_hear(struct family *family, int peer, const struct word *word) {
  struct minutes *minutes = minutes_of(family);
  if (!minutes ||
      (!minutes->from[peer] && !(minutes->from[peer] = malloc(sizeof **minutes->from)))) {
    failure_no_memory(&family->parent);
    return;
  }
  minutes->from[peer]->word = *word;
  minutes->from[peer]->heard_at = clock_now();
}

/* ---- The tree ---- */

int council_superior(const struct council *council) {
  return council->survivors[council->place & (council->place - 1)];
}

/* The next neighbour after `*step`, which starts as 0: the superior, then those below; or -1. */
static int next_neighbour(const struct council *council, int *step) {
  int place = council->place;
  if ((*step)++ == 0 && place > 0)
    return council_superior(council);
  if (*step == 1)
    ++*step;
  int distance = 1 << (*step - 2);
  return place + distance < council->size && !(place & (2 * distance - 1))
             ? council->survivors[place + distance]
             : -1;
}

static struct notice notice_with(uint64_t key, enum word_kind kind) {
  struct notice notice = notice_of_kind(NOTICE_SHRINK, false);
  notice.word.key = key;
  notice.word.kind = kind;
  return notice;
}

static void tell_neighbours(const struct council *council, const struct notice *notice) {
  for (int step = 0, peer; (peer = next_neighbour(council, &step)) >= 0;)
    notice_send(council->family, peer, notice);
}

/* NULL unless the peer's latest word is of that kind, in this shrink. */
static const struct word *word_from(const struct council *council, int peer, enum word_kind kind) {
  const struct minutes *minutes = council->family->minutes;
  const struct word *word = minutes->from[peer] ? &minutes->from[peer]->word : NULL;
  return word && word->key == council->key && word->kind == kind ? word : NULL;
}

/* ---- A shrink ---- */

ecclResult_t council_open(struct council *council, struct error *error) {
  struct minutes *minutes = minutes_of(council->family);
  if (!minutes)
    return error_no_memory(error);
  uint64_t digest = hash_bytes(HASH_START, council->survivors, (size_t)council->size * sizeof(int));
  minutes->attempts = digest == minutes->last_digest ? minutes->attempts + 1 : 0;
  minutes->last_digest = digest;
  council->key = digest + minutes->attempts;
  council->opened_at = clock_now();
  struct notice notice = notice_with(council->key, WORD_PRESENT);
  tell_neighbours(council, &notice);
  return ecclSuccess;
}

bool council_take_id(const struct council *council, ecclUniqueId *id) {
  const struct word *word = word_from(council, council_superior(council), WORD_ID);
  if (word)
    *id = word->id;
  return word != NULL;
}

void council_pass_id(const struct council *council, const ecclUniqueId *id) {
  struct notice notice = notice_with(council->key, WORD_ID);
  notice.word.id = *id;
  tell_neighbours(council, &notice);
}

static struct notice ending(uint64_t key, const struct error *outcome) {
  struct notice notice = notice_with(key, WORD_ENDED);
  if (outcome->result)
    error_describe(&notice.word.outcome, outcome->result, "%s", outcome->text);
  return notice;
}

void council_close(const struct council *council, const struct error *outcome) {
  struct notice notice = ending(council->key, outcome);
  tell_neighbours(council, &notice);
}

static ecclResult_t check_word(const struct council *council, int peer, struct error *error) {
  struct family *family = council->family;
  struct word *word = &family->minutes->from[peer]->word;
  if (word->key == council->key && word->kind == WORD_ENDED && word->outcome.result) {
    bool is_common =
        word->outcome.result == ecclInvalidUsage || word->outcome.result == ecclTimeout;
    error_describe(error, is_common ? word->outcome.result : ecclRemoteError, "%.*s",
                   ERROR_TEXT_SIZE - 1, word->outcome.text);
    return error->result;
  }
  int64_t now = clock_now();
  if (word->key == council->key || word->kind == WORD_ENDED ||
      now - council->opened_at < DISAGREEMENT_TIME ||
      now - family->minutes->from[peer]->heard_at < DISAGREEMENT_TIME)
    return ecclSuccess;
  error_describe(error, ecclInvalidUsage, "rank %d and rank %d exclude different ranks",
                 family->parent.rank, peer);
  struct notice notice = ending(word->key, error);
  notice_send(family, peer, &notice);
  return ecclInvalidUsage;
}

ecclResult_t council_check(struct council *council, struct error *error) {
  struct family *family = council->family;
  if (family->closed)
    return error_set(error, ecclInvalidUsage, "the communicator was aborted during the shrink");
  for (int step = 0, peer; (peer = next_neighbour(council, &step)) >= 0;)
    if (family->mailbox.peers[peer].absence && !word_from(council, peer, WORD_ENDED))
      failure_declare_dead(family, peer);
  char who[PEER_TEXT_SIZE];
  for (int i = 0; i < council->size; i++)
    if (family->departures.fates[council->survivors[i]] == FATE_DEAD)
      return error_set(error, ecclRemoteError, "%s is not excluded, but has died or left",
                       family_peer_text(family, council->survivors[i], who));
  for (int i = 0; i < council->size; i++)
    if (family->minutes->from[council->survivors[i]])
      TRY(check_word(council, council->survivors[i], error));
  return ecclSuccess;
}
