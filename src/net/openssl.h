/* The part of OpenSSL that net/tls.c and net/key.c use, loaded on demand. It is declared here, and
 * not taken from OpenSSL's headers, so that a build on a machine without those can still encrypt.
 * All of it is the same in OpenSSL 1.1.1, 3 and 4. Any thread may call it. */
#ifndef ECCL_NET_OPENSSL_H
#define ECCL_NET_OPENSSL_H

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

struct bio_method_st;
struct bio_st;
struct evp_md_st;
struct ossl_init_settings_st;
struct ssl_ctx_st;
struct ssl_method_st;
struct ssl_st;
struct x509_store_ctx_st;

/* Each is X(name in OpenSSL's headers, value). */
#define OPENSSL_CONSTANTS(X)                                                                       \
  X(BIO_CTRL_FLUSH, 11)                                                                            \
  X(BIO_FLAGS_READ, 0x01)                                                                          \
  X(BIO_FLAGS_SHOULD_RETRY, 0x08)                                                                  \
  X(BIO_TYPE_SOURCE_SINK, 0x400)                                                                   \
  X(OPENSSL_INIT_NO_ATEXIT, 0x80000)                                                               \
  X(SSL3_RT_ALERT, 21)                                                                             \
  X(SSL3_RT_HANDSHAKE, 22)                                                                         \
  X(SSL3_RT_MAX_PLAIN_LENGTH, 16384)                                                               \
  X(SSL_CTRL_SET_MAX_PROTO_VERSION, 124)                                                           \
  X(SSL_CTRL_SET_MIN_PROTO_VERSION, 123)                                                           \
  X(SSL_CTRL_SET_SESS_CACHE_MODE, 44)                                                              \
  X(SSL_KEY_UPDATE_NOT_REQUESTED, 0)                                                               \
  X(SSL_OP_ALLOW_NO_DHE_KEX, 0x400)                                                                \
  X(SSL_SESS_CACHE_OFF, 0)                                                                         \
  X(SSL_VERIFY_PEER, 1)                                                                            \
  X(TLS1_3_VERSION, 0x0304)

/* Each is X(result, name, parameters). */
#define OPENSSL_FUNCTIONS(X)                                                                       \
  X(void, BIO_clear_flags, (struct bio_st *, int))                                                 \
  X(void *, BIO_get_data, (struct bio_st *))                                                       \
  X(struct bio_method_st *, BIO_meth_new, (int, const char *))                                     \
  X(int, BIO_meth_set_ctrl,                                                                        \
    (struct bio_method_st *, long (*)(struct bio_st *, int, long, void *)))                        \
  X(int, BIO_meth_set_read, (struct bio_method_st *, int (*)(struct bio_st *, char *, int)))       \
  X(int, BIO_meth_set_write,                                                                       \
    (struct bio_method_st *, int (*)(struct bio_st *, const char *, int)))                         \
  X(struct bio_st *, BIO_new, (const struct bio_method_st *))                                      \
  X(void, BIO_set_data, (struct bio_st *, void *))                                                 \
  X(void, BIO_set_flags, (struct bio_st *, int))                                                   \
  X(void, ERR_clear_error, (void))                                                                 \
  X(const struct evp_md_st *, EVP_sha256, (void))                                                  \
  X(int, OPENSSL_init_ssl, (uint64_t, const struct ossl_init_settings_st *))                       \
  X(int, PKCS5_PBKDF2_HMAC,                                                                        \
    (const char *, int, const unsigned char *, int, int, const struct evp_md_st *, int,            \
     unsigned char *))                                                                             \
  X(uint64_t, SSL_CTX_clear_options, (struct ssl_ctx_st *, uint64_t))                              \
  X(long, SSL_CTX_ctrl, (struct ssl_ctx_st *, int, long, void *))                                  \
  X(struct ssl_ctx_st *, SSL_CTX_new, (const struct ssl_method_st *))                              \
  X(int, SSL_CTX_set_ciphersuites, (struct ssl_ctx_st *, const char *))                            \
  X(int, SSL_CTX_set_num_tickets, (struct ssl_ctx_st *, size_t))                                   \
  X(void, SSL_CTX_set_psk_client_callback,                                                         \
    (struct ssl_ctx_st *,                                                                          \
     unsigned (*)(struct ssl_st *, const char *, char *, unsigned, unsigned char *, unsigned)))    \
  X(void, SSL_CTX_set_psk_server_callback,                                                         \
    (struct ssl_ctx_st *, unsigned (*)(struct ssl_st *, const char *, unsigned char *, unsigned))) \
  X(int, SSL_do_handshake, (struct ssl_st *))                                                      \
  X(void, SSL_free, (struct ssl_st *))                                                             \
  X(struct bio_st *, SSL_get_rbio, (const struct ssl_st *))                                        \
  X(int, SSL_key_update, (struct ssl_st *, int))                                                   \
  X(struct ssl_st *, SSL_new, (struct ssl_ctx_st *))                                               \
  X(int, SSL_pending, (const struct ssl_st *))                                                     \
  X(int, SSL_read, (struct ssl_st *, void *, int))                                                 \
  X(int, SSL_session_reused, (const struct ssl_st *))                                              \
  X(void, SSL_set_accept_state, (struct ssl_st *))                                                 \
  X(void, SSL_set_bio, (struct ssl_st *, struct bio_st *, struct bio_st *))                        \
  X(void, SSL_set_connect_state, (struct ssl_st *))                                                \
  X(void, SSL_set_verify, (struct ssl_st *, int, int (*)(int, struct x509_store_ctx_st *)))        \
  X(int, SSL_write, (struct ssl_st *, const void *, int))                                          \
  X(const struct ssl_method_st *, TLS_method, (void))

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declared */
#define OPENSSL_ENUMERATOR(name, value) ECCL_##name = (value),
#define OPENSSL_POINTER(result, name, parameters) result(*name) parameters;
/* NOLINTEND(bugprone-macro-parentheses) */

enum { OPENSSL_CONSTANTS(OPENSSL_ENUMERATOR) };

extern struct openssl { OPENSSL_FUNCTIONS(OPENSSL_POINTER) } openssl;

ecclResult_t openssl_load(struct error *error);

/* A program that used OpenSSL before ECCL did has it clean up at exit, while ECCL's threads may
 * still run. So every use lies between these two calls, and the first fails after the clean-up. */
bool openssl_enter(void);
void openssl_leave(void);
/* Sets the function that is called, with the exit status, just before that clean-up. */
void openssl_on_cleanup(void (*last_use)(int status));

#endif
