#include "bootstrap/static_id.h"

#include "bootstrap/launcher.h"
#include "net/key.h"
#include "net/socket_owner.h"

#include <inttypes.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

bool static_id_split_address(const char *text, char host[SETTING_TEXT_SIZE], uint16_t *port) {
  const char *colon = strrchr(text, ':');
  if (!colon || colon[1 + strspn(colon + 1, "0123456789")])
    return false;
  int length = (int)(colon - text);
  int bracket = length >= 2 && text[0] == '[' && colon[-1] == ']';
  snprintf(host, SETTING_TEXT_SIZE, "%.*s", length - 2 * bracket, text + bracket);
  unsigned long number = strtoul(colon + 1, NULL, 10);
  *port = (uint16_t)number;
  return *host && (bracket || !strchr(host, ':')) && number > 0 && number <= UINT16_MAX;
}

/* Adds the host's addresses except loopback, for which it sets `*is_local`. Returns getaddrinfo's
 * result. */
static int resolve(const char *host, int flags, struct listen_address *listen_address,
                   bool *is_local) {
  struct addrinfo wanted = {.ai_flags = flags, .ai_socktype = SOCK_STREAM};
  struct addrinfo *found = NULL;
  int failure = getaddrinfo(host, NULL, &wanted, &found);
  if (failure)
    return failure;
  for (const struct addrinfo *next = found; next; next = next->ai_next) {
    struct address address;
    if (!address_from_socket(next->ai_addr, &address))
      continue;
    if (address_is_loopback(&address))
      *is_local = true;
    else
      listen_address_add(listen_address, &address);
  }
  freeaddrinfo(found);
  return 0;
}

static ecclResult_t locate_root(const struct settings *settings, const char *name,
                                struct listen_address *root, struct error *error) {
  bool is_local = false;
  bool is_literal = resolve(name, AI_NUMERICHOST, root, &is_local) == 0;
  int failure = is_literal ? 0 : resolve(name, 0, root, &is_local);
  if (root->count)
    return ecclSuccess;
  if (!is_local)
    return error_set(error, ecclInvalidArgument, "ECCL_COMM_ID names the host \"%.100s\": %s", name,
                     failure ? gai_strerror(failure) : "it has only link-local addresses");
  struct host host;
  host_describe(settings, &host);
  /* A host often knows its own name as 127.0.1.1, while the others know a real address. */
  if (!is_literal && strcasecmp(name, "localhost") != 0)
    return listen_address_discover(settings, host.network, root, error);
  root->network = host.network;
  struct address loopback = address_loopback();
  listen_address_add(root, &loopback);
  return ecclSuccess;
}

static ecclResult_t check_without_token(const struct settings *settings,
                                        const struct listen_address *root, struct error *error) {
  if (!listen_address_is_loopback_only(root))
    return error_set(error, ecclInvalidUsage,
                     "ECCL_COMM_ID=%.100s is not a loopback address, so anyone could join without "
                     "ECCL_TOKEN; " TOKEN_ADVICE,
                     settings->comm_id);
  if (socket_owners_are_visible())
    return ecclSuccess;
  error_describe_system(error, "without ECCL_TOKEN only this user may join, but the kernel's "
                               "sock_diag does not tell users apart");
  return error_set(error, ecclSystemError, "%s; " TOKEN_ADVICE, error->text);
}

ecclResult_t static_id_from_settings(const struct settings *settings, ecclUniqueId *id,
                                     struct error *error) {
  char host[SETTING_TEXT_SIZE];
  uint16_t port = 0;
  if (!static_id_split_address(settings->comm_id, host, &port))
    return settings_reject(error, "ECCL_COMM_ID", settings->comm_id,
                           "host:port or [IPv6 address]:port");
  struct unique_id content;
  memset(&content, 0, sizeof content);
  uint64_t run = launcher_run();
  if (run)
    LOG(LOG_INFO, "the token is bound to the launcher's run %016" PRIx64, run);
  else
    LOG(LOG_INFO, "no launcher identifies this run, so only ECCL_TOKEN tells it from others");
  content.magic = WIRE_MAGIC;
  content.version = WIRE_VERSION;
  memcpy(&content.secret, &run, sizeof run);
  content.needs_same_user = !*settings->token;
  content.is_static = true;
  TRY(locate_root(settings, host, &content.root, error));
  if (content.needs_same_user)
    TRY(check_without_token(settings, &content.root, error));
  struct key key = key_make(content.secret, settings->token);
  if (!listen_address_is_loopback_only(&content.root))
    TRY(key_check_token(&key, error));
  content.root.port = port;
  memcpy(id, &content, sizeof content);
  return ecclSuccess;
}
