#include "bootstrap/root.h"

#include "base/list.h"
#include "base/lock.h"
#include "bootstrap/gathering.h"

#include <stdlib.h>

struct root {
  struct list link;
  pthread_t thread;
  int listener;
  struct secret token;
  bool claimed, ended;
};

static struct list roots = LIST_INITIALIZER(roots);

static void forget_in_child(void) {
  list_init(&roots);
}

__attribute__((constructor)) static void prepare_for_forks(void) {
  pthread_atfork(NULL, NULL, forget_in_child);
}

static void *serve(void *argument) {
  struct root *root = argument;
  gathering_run(root->listener, &root->token);
  library_lock();
  list_remove(&root->link);
  root->ended = true;
  if (!root->claimed) {
    pthread_detach(root->thread);
    free(root);
  }
  library_unlock();
  return NULL;
}

static ecclResult_t launch(int listener, const struct secret *token, struct error *error) {
  struct root *root = malloc(sizeof *root);
  if (!root)
    return error_no_memory(error);
  *root = (struct root){.listener = listener, .token = *token};
  library_lock();
  ecclResult_t result = thread_start(&root->thread, "eccl-root", serve, root, error);
  if (result == ecclSuccess)
    list_append(&roots, &root->link);
  else
    free(root);
  library_unlock();
  return result;
}

ecclResult_t root_start(const struct settings *settings, ecclUniqueId *id, struct error *error) {
  struct host host;
  host_describe(settings, &host);
  struct unique_id content = {.credentials = {.magic = WIRE_MAGIC, .version = WIRE_VERSION}};
  TRY(random_fill(&content.credentials.token, sizeof content.credentials.token, error));
  TRY(endpoint_discover(settings, host.network, &content.root, error));
  int listener = -1;
  TRY(socket_listen_tcp(endpoint_is_loopback_only(&content.root), settings->ports, &listener,
                        &content.root.port, error));
  if (launch(listener, &content.credentials.token, error) != ecclSuccess) {
    descriptor_close(&listener);
    return error->result;
  }
  memset(id, 0, sizeof *id);
  memcpy(id, &content, sizeof content);
  return ecclSuccess;
}

struct root *root_claim(const struct secret *token) {
  struct root *found = NULL;
  library_lock();
  LIST_FOR_EACH(struct root, root, &roots, link) {
    if (!root->claimed && secret_equal(&root->token, token)) {
      root->claimed = true;
      found = root;
    }
  }
  library_unlock();
  return found;
}

void root_release(struct root *root, bool served) {
  if (!root)
    return;
  library_lock();
  bool joins = served || root->ended;
  root->claimed = joins;
  library_unlock();
  if (joins) {
    pthread_join(root->thread, NULL);
    free(root);
  }
}
