/* The secret that admits a connection to a listener, in the two forms in which it is proved. Used
 * by net/ and bootstrap/. A key belongs to the listener or connector that embeds it. */
#ifndef ECCL_NET_KEY_H
#define ECCL_NET_KEY_H

#include "base/settings.h"
#include "base/system.h"

/* A shorter ECCL_TOKEN could be guessed from a recorded handshake. */
#define MIN_TOKEN_LENGTH 16
#define TOKEN_ADVICE                                                                               \
  "make a token before the launch and pass it to all ranks: "                                      \
  "export ECCL_TOKEN=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')"

struct key {
  struct secret secret;          /* of an id, or of a process */
  char token[SETTING_TEXT_SIZE]; /* ECCL_TOKEN, which is mixed into an id's secret; may be empty */
  bool is_derived;
  struct secret derived;
};

struct key key_make(struct secret secret, const char *token);
/* Fails if the key has a token that is too short for use between hosts. */
ecclResult_t key_check_token(const struct key *key, struct error *error);

/* The pre-shared key of TLS, which is never sent. OpenSSL must be loaded. NULL if that fails. */
const struct secret *key_for_tls(struct key *key);
/* What a hello without TLS carries: half of the secret, and a checksum of the token. It is sent
 * only to a process of the same user on the same host, which could read both anyway. So it need
 * only tell that user's jobs apart. */
struct secret key_for_same_user(const struct key *key);

#endif
