#include "net/tls.h"

#include "base/numbers.h"
#include "net/openssl.h"
#include "net/socket.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>

#define RECORD_BYTES ((size_t)ECCL_SSL3_RT_MAX_PLAIN_LENGTH)
#define RECORD_OVERHEAD 22
#define INPUT_BYTES (4 * (RECORD_BYTES + RECORD_OVERHEAD))

uint64_t tls_records_per_key = UINT64_C(1) << 22;

struct tls {
  int socket;
  struct secret key;

  pthread_mutex_t mutex; /* for `ssl` and the next two, which serve the call in progress */
  struct ssl_st *ssl;
  struct byte_queue *output; /* NULL while reading, when OpenSSL writes at most a last alert */
  size_t missing;            /* the bytes that OpenSSL asked for when the input was empty */

  uint64_t records; /* the writer's, since the key last changed */

  /* The reader's. */
  bool reads_ahead, has_plaintext;
  int failure; /* an errno, which waits until the bytes before it have been returned */
  size_t input_start, input_end;
  char input[];
};

static struct ssl_ctx_st *context;
static struct bio_method_st *bio_method;

/* ---- Callbacks from OpenSSL ---- */

static int take_input(struct bio_st *bio, char *to, int wanted) {
  struct tls *tls = openssl.BIO_get_data(bio);
  size_t bytes = size_min((size_t)wanted, tls->input_end - tls->input_start);
  (bytes ? openssl.BIO_clear_flags
         : openssl.BIO_set_flags)(bio, ECCL_BIO_FLAGS_READ | ECCL_BIO_FLAGS_SHOULD_RETRY);
  tls->missing = bytes ? 0 : (size_t)wanted;
  memcpy(to, tls->input + tls->input_start, bytes);
  tls->input_start += bytes;
  return bytes ? (int)bytes : -1;
}

static int give_output(struct bio_st *bio, const char *data, int bytes) {
  struct tls *tls = openssl.BIO_get_data(bio);
  return !tls->output || byte_queue_append(tls->output, data, (size_t)bytes) ? bytes : -1;
}

static long control(struct bio_st *bio, int command, long number, void *pointer) {
  (void)bio;
  (void)number;
  (void)pointer;
  return command == ECCL_BIO_CTRL_FLUSH;
}

static unsigned give_key(struct ssl_st *ssl, const char *identity, unsigned char *key,
                         unsigned capacity) {
  (void)identity;
  (void)capacity; /* at least 256 */
  const struct tls *tls = openssl.BIO_get_data(openssl.SSL_get_rbio(ssl));
  memcpy(key, &tls->key, sizeof tls->key);
  return sizeof tls->key;
}

static unsigned give_identity_and_key(struct ssl_st *ssl, const char *hint, char *identity,
                                      unsigned identity_capacity, unsigned char *key,
                                      unsigned capacity) {
  snprintf(identity, identity_capacity, "eccl");
  return give_key(ssl, hint, key, capacity);
}

/* ---- Opening and closing ---- */

static bool configure(struct ssl_ctx_st *made) {
  openssl.SSL_CTX_set_psk_client_callback(made, give_identity_and_key);
  openssl.SSL_CTX_set_psk_server_callback(made, give_key);
  /* The system's configuration may have allowed a handshake without a key exchange. */
  openssl.SSL_CTX_clear_options(made, ECCL_SSL_OP_ALLOW_NO_DHE_KEX);
  openssl.SSL_CTX_ctrl(made, ECCL_SSL_CTRL_SET_SESS_CACHE_MODE, ECCL_SSL_SESS_CACHE_OFF, NULL);
  return openssl.SSL_CTX_ctrl(made, ECCL_SSL_CTRL_SET_MIN_PROTO_VERSION, ECCL_TLS1_3_VERSION,
                              NULL) &&
         openssl.SSL_CTX_ctrl(made, ECCL_SSL_CTRL_SET_MAX_PROTO_VERSION, ECCL_TLS1_3_VERSION,
                              NULL) &&
         openssl.SSL_CTX_set_ciphersuites(made, "TLS_AES_128_GCM_SHA256") &&
         openssl.SSL_CTX_set_num_tickets(made, 0);
}

static void create_context(void) {
  if (!openssl_enter())
    return;
  struct ssl_ctx_st *made = openssl.SSL_CTX_new(openssl.TLS_method());
  bio_method = openssl.BIO_meth_new(ECCL_BIO_TYPE_SOURCE_SINK, "eccl");
  if (made && configure(made) && bio_method && openssl.BIO_meth_set_read(bio_method, take_input) &&
      openssl.BIO_meth_set_write(bio_method, give_output) &&
      openssl.BIO_meth_set_ctrl(bio_method, control))
    context = made;
  openssl.ERR_clear_error();
  openssl_leave();
}

ecclResult_t tls_load(struct error *error) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  TRY(openssl_load(error));
  pthread_once(&once, create_context);
  if (!context)
    return error_set(error, ecclSystemError,
                     "OpenSSL cannot set up TLS 1.3 with AES-128-GCM; check its configuration");
  return ecclSuccess;
}

bool tls_is_handshake(unsigned char first_byte) {
  return first_byte == ECCL_SSL3_RT_HANDSHAKE;
}

bool tls_is_alert(unsigned char first_byte) {
  return first_byte == ECCL_SSL3_RT_ALERT;
}

static bool create_ssl(struct tls *tls, bool is_listener) {
  tls->ssl = openssl.SSL_new(context);
  struct bio_st *bio = tls->ssl ? openssl.BIO_new(bio_method) : NULL;
  if (!bio)
    return false;
  openssl.BIO_set_data(bio, tls);
  openssl.SSL_set_bio(tls->ssl, bio, bio);
  /* No certificate is trusted, so a listener that offers one instead of the key fails. */
  if (!is_listener)
    openssl.SSL_set_verify(tls->ssl, ECCL_SSL_VERIFY_PEER, NULL);
  (is_listener ? openssl.SSL_set_accept_state : openssl.SSL_set_connect_state)(tls->ssl);
  return true;
}

struct tls *tls_open(int socket, bool is_listener, struct key *key) {
  const struct secret *secret = key_for_tls(key);
  struct tls *tls = secret ? malloc(sizeof *tls + INPUT_BYTES) : NULL;
  bool is_open = false;
  if (tls)
    *tls = (struct tls){.socket = socket, .key = *secret, .mutex = PTHREAD_MUTEX_INITIALIZER};
  if (tls && openssl_enter()) {
    is_open = create_ssl(tls, is_listener);
    openssl_leave();
  }
  if (is_open)
    return tls;
  tls_close(tls);
  errno = ENOMEM;
  return NULL;
}

void tls_close(struct tls *tls) {
  if (!tls)
    return;
  if (openssl_enter()) {
    openssl.SSL_free(tls->ssl);
    openssl_leave();
  }
  pthread_mutex_destroy(&tls->mutex);
  free(tls);
}

/* ---- Calls into OpenSSL ---- */

static bool begin_call(struct tls *tls, struct byte_queue *output) {
  if (!openssl_enter()) {
    errno = ESHUTDOWN;
    return false;
  }
  pthread_mutex_lock(&tls->mutex);
  tls->output = output;
  tls->missing = 0;
  return true;
}

/* Returns how many more bytes the call needs to read. If none, and it did not succeed, it failed.
 */
static size_t end_call(struct tls *tls, bool has_succeeded) {
  size_t missing = tls->missing;
  /* The program may use OpenSSL on this thread too, and must not find these errors. */
  if (!has_succeeded && !missing)
    openssl.ERR_clear_error();
  pthread_mutex_unlock(&tls->mutex);
  openssl_leave();
  return missing;
}

/* ---- Reading ---- */

/* The input must be empty. Returns 0 or an errno. */
static int fill_input(struct tls *tls, size_t bytes) {
  ssize_t got = recv(tls->socket, tls->input, size_min(bytes, INPUT_BYTES), 0);
  if (got == 0)
    return ECONNRESET;
  if (got < 0)
    return socket_would_block() ? EAGAIN : errno;
  tls->input_start = 0;
  tls->input_end = (size_t)got;
  return 0;
}

/* Returns the bytes that it has decrypted, or 0 after it has set `failure` or `*missing`. */
static size_t decrypt(struct tls *tls, char *to, size_t bytes, size_t *missing) {
  if (!begin_call(tls, NULL)) {
    tls->failure = errno;
    return 0;
  }
  int got = openssl.SSL_read(tls->ssl, to, (int)size_min(bytes, RECORD_BYTES));
  tls->has_plaintext = got > 0 && openssl.SSL_pending(tls->ssl) > 0;
  *missing = end_call(tls, got > 0);
  if (got <= 0 && !*missing)
    tls->failure = EBADMSG;
  return got > 0 ? (size_t)got : 0;
}

/* Reads a little more than the records of `wanted` bytes, but not much: the caller may have a
 * better place for what follows them. */
static size_t read_ahead_for(size_t wanted) {
  return size_max(RECORD_BYTES, wanted) + (wanted / RECORD_BYTES + 2) * RECORD_OVERHEAD + KIB;
}

ssize_t tls_read(struct tls *tls, const struct iovec *parts, size_t count) {
  size_t total = 0;
  bool is_socket_empty = false;
  for (size_t part = 0, offset = 0, missing = 1; part < count && !tls->failure;) {
    size_t wanted = parts[part].iov_len - offset;
    if (!tls_has_input(tls)) {
      size_t asked =
          size_min(tls->reads_ahead ? read_ahead_for(wanted) : size_max(missing, 1), INPUT_BYTES);
      int failure = is_socket_empty ? EAGAIN : fill_input(tls, asked);
      tls->failure = failure == EAGAIN ? 0 : failure;
      if (failure)
        break;
      is_socket_empty = tls->input_end < asked;
    }
    size_t got = decrypt(tls, (char *)parts[part].iov_base + offset, wanted, &missing);
    total += got;
    offset = got < wanted ? offset + got : 0;
    part += got == wanted;
  }
  errno = tls->failure ? tls->failure : EAGAIN;
  return total ? (ssize_t)total : -1;
}

void tls_allow_read_ahead(struct tls *tls) {
  tls->reads_ahead = true;
}

bool tls_has_input(const struct tls *tls) {
  return tls->has_plaintext || tls->input_start < tls->input_end || tls->failure;
}

/* ---- The handshake ---- */

/* Returns 0 or an errno. */
static int advance_handshake(struct tls *tls, bool may_read, struct byte_queue *output) {
  for (;;) {
    if (!begin_call(tls, output))
      return errno;
    bool is_done = openssl.SSL_do_handshake(tls->ssl) == 1;
    size_t missing = end_call(tls, is_done);
    if (is_done)
      return tls_peer_has_key(tls) ? 0 : EBADMSG;
    if (!missing)
      return may_read ? EBADMSG : ESHUTDOWN;
    int failure = may_read ? fill_input(tls, missing) : EAGAIN;
    if (failure)
      return failure;
  }
}

static bool exchange_handshake(struct tls *tls, bool may_read) {
  struct byte_queue output = {0};
  int failure = advance_handshake(tls, may_read, &output);
  if (output.end && !socket_send_short(tls->socket, output.data, output.end) && failure != EBADMSG)
    failure = ECONNRESET;
  byte_queue_free(&output);
  errno = failure;
  return !failure;
}

bool tls_begin_handshake(struct tls *tls) {
  return exchange_handshake(tls, false) || errno == EAGAIN;
}

bool tls_handshake(struct tls *tls) {
  return exchange_handshake(tls, true);
}

bool tls_peer_has_key(struct tls *tls) {
  if (!begin_call(tls, NULL))
    return false;
  bool has_key = openssl.SSL_session_reused(tls->ssl);
  end_call(tls, true);
  return has_key;
}

/* ---- Writing ---- */

static bool encrypt_record(struct tls *tls, const void *data, size_t bytes,
                           struct byte_queue *out) {
  if (!begin_call(tls, out))
    return false;
  bool has_key = tls->records++ < tls_records_per_key;
  if (!has_key) {
    tls->records = 0;
    has_key = openssl.SSL_key_update(tls->ssl, ECCL_SSL_KEY_UPDATE_NOT_REQUESTED);
  }
  errno = 0;
  bool is_written = has_key && openssl.SSL_write(tls->ssl, data, (int)bytes) == (int)bytes;
  int failure = errno == ENOMEM ? ENOMEM : EPIPE;
  end_call(tls, is_written);
  errno = failure;
  return is_written;
}

/* A record has a fixed cost, so short parts share one. */
bool tls_encrypt(struct tls *tls, const struct iovec *parts, size_t count, struct byte_queue *out) {
  char shared[4 * KIB];
  size_t shared_bytes = 0;
  for (const struct iovec *part = parts; part < parts + count; part++) {
    const char *data = part->iov_base;
    bool fits = shared_bytes + part->iov_len <= sizeof shared;
    if (fits && part->iov_len) {
      memcpy(shared + shared_bytes, data, part->iov_len);
      shared_bytes += part->iov_len;
    }
    if (fits)
      continue;
    if (shared_bytes && !encrypt_record(tls, shared, shared_bytes, out))
      return false;
    shared_bytes = 0;
    for (size_t done = 0; done < part->iov_len; done += RECORD_BYTES)
      if (!encrypt_record(tls, data + done, size_min(part->iov_len - done, RECORD_BYTES), out))
        return false;
  }
  return !shared_bytes || encrypt_record(tls, shared, shared_bytes, out);
}
