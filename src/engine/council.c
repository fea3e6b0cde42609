#include "engine/council.h"

#include "engine/failure/notice.h"

#include <stdlib.h>

/* A peer whose list lacks a death that this rank knows of will fail and try again. This is its
 * time. */
#define DISAGREEMENT_TIME (2 * SECOND)

struct entry {
  struct word word;
  int64_t heard_at;
};

struct minutes {
  struct council *sitting;
  uint32_t attempt;
  uint64_t *successes; /* the keys of earlier shrinks */
  int success_count;
  struct entry *latest[]; /* by peer */
};

static struct minutes *minutes_of(struct family *family) {
  if (!family->minutes)
    family->minutes =
        calloc(1, sizeof(struct minutes) + (size_t)family->parent.size * sizeof(struct entry *));
  return family->minutes;
}

void council_free_minutes(struct family *family) {
  if (!family->minutes)
    return;
  for (int peer = 0; peer < family->parent.size; peer++)
    free(family->minutes->latest[peer]);
  free(family->minutes->successes);
  free(family->minutes);
}

/* ---- The tree ---- */

static int superior(const struct council *council) {
  return council->survivors[council->place & (council->place - 1)];
}

/* The next neighbour after `*step`, which starts as 0: the superior, then those below; or -1. */
static int next_neighbour(const struct council *council, int *step) {
  int place = council->place;
  if ((*step)++ == 0 && place > 0)
    return superior(council);
  if (*step == 1)
    ++*step;
  int distance = 1 << (*step - 2);
  return place + distance < council->size && !(place & (2 * distance - 1))
             ? council->survivors[place + distance]
             : -1;
}

/* ---- Speaking ---- */

static struct notice notice_with(uint64_t key, uint32_t attempt, enum word_kind kind) {
  struct notice notice = notice_of_kind(NOTICE_SHRINK, false);
  notice.word.key = key;
  notice.word.attempt = attempt;
  notice.word.kind = kind;
  return notice;
}

static struct notice ending(uint64_t key, uint32_t attempt, const struct error *outcome) {
  struct notice notice = notice_with(key, attempt, WORD_ENDED);
  if (outcome->result)
    error_describe(&notice.word.outcome, outcome->result, "%s", outcome->text);
  return notice;
}

static void tell_neighbours(const struct council *council, const struct notice *notice) {
  for (int step = 0, peer;
       !council->family->closed && (peer = next_neighbour(council, &step)) >= 0;)
    notice_send(council->family, peer, notice);
}

static void speak(const struct council *council) {
  struct notice notice = notice_with(council->key, council->family->minutes->attempt,
                                     council->has_id ? WORD_ID : WORD_PRESENT);
  notice.word.id = council->id;
  tell_neighbours(council, &notice);
}

void council_pass_id(struct council *council, const ecclUniqueId *id) {
  council->has_id = true;
  council->id = *id;
  speak(council);
}

/* ---- Hearing ---- */

static void consider(struct council *council, int peer, const struct word *word) {
  struct minutes *minutes = council->family->minutes;
  if (word->key != council->key || word->attempt < minutes->attempt || council->verdict.result)
    return;
  if (word->attempt > minutes->attempt) {
    minutes->attempt = word->attempt;
    speak(council);
  }
  const struct error *outcome = &word->outcome;
  if (word->kind == WORD_ID && peer == superior(council) && !council->has_id) {
    council_pass_id(council, &word->id);
  } else if (word->kind == WORD_ENDED && outcome->result) {
    bool is_common = outcome->result == ecclInvalidUsage || outcome->result == ecclTimeout;
    error_describe(&council->verdict, is_common ? outcome->result : ecclRemoteError, "%.*s",
                   ERROR_TEXT_SIZE - 1, outcome->text);
  }
}

void council_hear(struct family *family, int peer, const struct word *word) {
  struct minutes *minutes = minutes_of(family);
  if (!minutes ||
      (!minutes->latest[peer] && !(minutes->latest[peer] = malloc(sizeof(struct entry))))) {
    failure_no_memory(&family->parent);
    return;
  }
  *minutes->latest[peer] = (struct entry){*word, clock_now()};
  if (minutes->sitting)
    consider(minutes->sitting, peer, word);
}

/* ---- A shrink ---- */

static uint64_t key_of(const struct council *council, const struct minutes *minutes) {
  uint64_t key = hash_bytes(HASH_START, council->survivors, (size_t)council->size * sizeof(int));
  for (int i = 0; i < minutes->success_count; i++)
    key += minutes->successes[i] == key;
  return key;
}

ecclResult_t council_open(struct council *council, struct error *error) {
  struct minutes *minutes = minutes_of(council->family);
  uint64_t *successes =
      minutes ? realloc(minutes->successes, ((size_t)minutes->success_count + 1) * sizeof(uint64_t))
              : NULL;
  if (!successes)
    return error_no_memory(error);
  minutes->successes = successes;
  if (minutes->sitting)
    return error_set(error, ecclInvalidUsage, "another thread is shrinking the communicator");
  minutes->sitting = council;
  minutes->attempt++;
  council->key = key_of(council, minutes);
  council->opened_at = clock_now();
  for (int i = 0; i < council->size; i++) {
    int peer = council->survivors[i];
    if (minutes->latest[peer])
      consider(council, peer, &minutes->latest[peer]->word);
  }
  speak(council);
  return ecclSuccess;
}

/* Whether the peer has been in another shrink for that long. */
static bool dissents(const struct council *council, int peer, int64_t time) {
  const struct entry *entry = council->family->minutes->latest[peer];
  return entry && entry->word.key != council->key && entry->word.kind != WORD_ENDED &&
         clock_now() - time >= entry->heard_at && clock_now() - time >= council->opened_at;
}

static void tell_dissenters(const struct council *council, const struct error *outcome) {
  struct family *family = council->family;
  for (int peer = 0; !family->closed && peer < family->parent.size; peer++) {
    if (dissents(council, peer, DISAGREEMENT_TIME / 2)) {
      const struct word *word = &family->minutes->latest[peer]->word;
      struct notice notice = ending(word->key, word->attempt, outcome);
      notice_send(family, peer, &notice);
    }
  }
}

void council_close(struct council *council, const struct error *outcome) {
  struct minutes *minutes = council->family->minutes;
  if (outcome->result == ecclInvalidUsage)
    tell_dissenters(council, outcome);
  struct notice notice = ending(council->key, minutes->attempt, outcome);
  tell_neighbours(council, &notice);
  minutes->sitting = NULL;
  if (!outcome->result)
    minutes->successes[minutes->success_count++] = council->key;
}

/* ---- Watching ---- */

/* The peer's latest word, if that is about this shrink. */
static const struct word *word_from(const struct council *council, int peer) {
  const struct entry *entry = council->family->minutes->latest[peer];
  return entry && entry->word.key == council->key ? &entry->word : NULL;
}

static bool has_succeeded(const struct council *council, int peer) {
  const struct word *word = word_from(council, peer);
  return word && word->kind == WORD_ENDED && !word->outcome.result;
}

static ecclResult_t check_lives(struct council *council, struct error *error) {
  struct family *family = council->family;
  for (int step = 0, peer; (peer = next_neighbour(council, &step)) >= 0;) {
    enum absence absence = family->mailbox.peers[peer].absence;
    if (absence == ABSENCE_DROPPED) {
      *error = family->ending;
      return error->result;
    }
    if (absence && !has_succeeded(council, peer))
      failure_declare_dead(family, peer);
  }
  char who[PEER_TEXT_SIZE];
  for (int i = 0; i < council->size; i++)
    if (family->departures.fates[council->survivors[i]] == FATE_DEAD)
      return error_set(error, ecclRemoteError, "%s is not excluded, but has died or left",
                       family_peer_text(family, council->survivors[i], who));
  return ecclSuccess;
}

ecclResult_t council_call_roll(const struct council *council, struct error *error) {
  const struct family *family = council->family;
  char who[PEER_TEXT_SIZE];
  for (int step = 0, peer; !family->closed && (peer = next_neighbour(council, &step)) >= 0;) {
    const struct word *word = word_from(council, peer);
    if (!word || word->attempt < family->minutes->attempt)
      return error_set(error, ecclTimeout, "timed out after %g s, waiting for %s to shrink",
                       council->timeout_ms / 1e3, family_peer_text(family, peer, who));
  }
  return ecclSuccess;
}

static ecclResult_t check(struct council *council, struct error *error) {
  int rank = council->family->parent.rank;
  if (council->family->closed)
    return error_set(error, ecclInvalidUsage, "rank %d aborted the communicator during the shrink",
                     rank);
  TRY(check_lives(council, error));
  for (int i = 0; i < council->size; i++)
    if (dissents(council, council->survivors[i], DISAGREEMENT_TIME))
      return error_set(error, ecclInvalidUsage, "rank %d and rank %d exclude different ranks", rank,
                       council->survivors[i]);
  return clock_now() < clock_deadline(council->opened_at, council->timeout_ms)
             ? ecclSuccess
             : council_call_roll(council, error);
}

ecclResult_t council_check(struct council *council, struct error *error) {
  if (!council->verdict.result && check(council, &council->verdict) == ecclSuccess)
    return ecclSuccess;
  *error = council->verdict;
  return error->result;
}
