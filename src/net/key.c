#include "net/key.h"

#include "base/numbers.h"
#include "net/openssl.h"

#include <stdio.h>
#include <string.h>

/* Each guess at a token then costs about a millisecond, and so does each start-up. */
#define DERIVATION_ROUNDS 4096

struct key key_make(struct secret secret, const char *token) {
  struct key key = {.secret = secret};
  snprintf(key.token, sizeof key.token, "%s", token);
  return key;
}

ecclResult_t key_check_token(const struct key *key, struct error *error) {
  if (!*key->token || strlen(key->token) >= MIN_TOKEN_LENGTH)
    return ecclSuccess;
  return error_set(error, ecclInvalidUsage,
                   "ECCL_TOKEN needs at least %d characters between hosts; " TOKEN_ADVICE,
                   MIN_TOKEN_LENGTH);
}

const struct secret *key_for_tls(struct key *key) {
  if (!*key->token)
    return &key->secret;
  if (!key->is_derived && openssl_enter()) {
    key->is_derived = openssl.PKCS5_PBKDF2_HMAC(
        key->token, (int)strlen(key->token), key->secret.bytes, sizeof key->secret.bytes,
        DERIVATION_ROUNDS, openssl.EVP_sha256(), sizeof key->derived.bytes, key->derived.bytes);
    openssl_leave();
  }
  return key->is_derived ? &key->derived : NULL;
}

struct secret key_for_same_user(const struct key *key) {
  uint64_t digest = hash_bytes(HASH_START, key->token, strlen(key->token));
  struct secret proof = key->secret;
  memcpy(proof.bytes + sizeof proof - sizeof digest, &digest, sizeof digest);
  return proof;
}
