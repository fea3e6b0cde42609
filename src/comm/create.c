#include "comm/create.h"

#include "base/lock.h"
#include "core/order.h"

#include <stdio.h>
#include <stdlib.h>

/* ---- Configuration ---- */

static void inherit(struct comm_create *create) {
  struct comm_options *options = &create->options;
  const struct ecclComm *parent = create->parent;
  library_lock();
  memcpy(create->settings.interfaces, parent->context->shared->interfaces, SETTING_TEXT_SIZE);
  options->timeout_ms = parent->context->timeout_ms;
  options->idle = parent->context->shared->idle;
  options->threads = parent->context->shared->threads;
  options->preferences.deterministic = parent->selector.preferences.deterministic;
  /* A split often serves another purpose, for which the user has not accepted any loss. */
  options->preferences.quantizes = parent->selector.preferences.quantizes && !create->is_split;
  memcpy(options->name, parent->context->shared->name, sizeof options->name);
  library_unlock();
}

static ecclResult_t apply_config(struct comm_create *create, const ecclConfig_t *config,
                                 struct error *error) {
  struct comm_options *options = &create->options;
  if (config->size < offsetof(ecclConfig_t, quantizeBits))
    return error_set(error, ecclInvalidArgument,
                     "the config did not start from ECCL_CONFIG_INITIALIZER");
  if (config->timeoutMs != ECCL_CONFIG_UNDEF_INT && config->timeoutMs < 0)
    return error_set(error, ecclInvalidArgument, "the config's timeoutMs is %d; give 0 for none",
                     config->timeoutMs);
  int bits = HAS_FIELD(config, quantizeBits) ? config->quantizeBits : ECCL_CONFIG_UNDEF_INT;
  if (bits != ECCL_CONFIG_UNDEF_INT && bits != 0 && bits != 8)
    return error_set(error, ecclInvalidArgument,
                     "the config's quantizeBits is %d, and must be 8, or 0 for exact results",
                     bits);
  /* A config that ends with quantizeBits has padding where `threads` is. */
  int threads = HAS_FIELD(config, parallel) ? config->threads : ECCL_CONFIG_UNDEF_INT;
  if (threads != ECCL_CONFIG_UNDEF_INT && threads < 1)
    return error_set(error, ecclInvalidArgument,
                     "the config's threads is %d, and must be at least 1", threads);
  const char *interfaces = HAS_FIELD(config, interfaces) ? config->interfaces : NULL;
  if (interfaces && strlen(interfaces) >= SETTING_TEXT_SIZE)
    return error_set(error, ecclInvalidArgument,
                     "the config's interfaces is longer than %d characters", SETTING_TEXT_SIZE - 1);
  if (interfaces)
    settings_next_item(&interfaces, '\0', create->settings.interfaces);
  if (threads != ECCL_CONFIG_UNDEF_INT)
    options->threads.count = threads;
  if (HAS_FIELD(config, parallelArg) && config->parallel) {
    options->threads.run = config->parallel;
    options->threads.argument = config->parallelArg;
  }
  if (bits != ECCL_CONFIG_UNDEF_INT)
    options->preferences.quantizes = bits != 0;
  if (config->timeoutMs != ECCL_CONFIG_UNDEF_INT)
    options->timeout_ms = config->timeoutMs;
  if (config->deterministic != ECCL_CONFIG_UNDEF_INT)
    options->preferences.deterministic = config->deterministic != 0;
  if (config->commName)
    snprintf(options->name, sizeof options->name, "%s", config->commName);
  if (config->idle)
    options->idle = (struct idle_function){config->idle, config->idleArg};
  return ecclSuccess;
}

ecclResult_t comm_create_configure(struct comm_create *create, const ecclConfig_t *config,
                                   struct error *error) {
  struct settings *settings = &create->settings;
  struct comm_options *options = &create->options;
  TRY(settings_read(settings, error));
  *options = (struct comm_options){.timeout_ms = settings->timeout_ms,
                                   .threads.count = settings->threads,
                                   .preferences.deterministic = settings->deterministic};
  TRY(preferences_parse(settings->algorithms, &options->preferences, error));
  if (create->parent)
    inherit(create);
  if (config)
    TRY(apply_config(create, config, error));
  settings->threads = options->threads.count;
  if (options->preferences.quantizes && options->preferences.deterministic)
    return error_set(
        error, ecclInvalidArgument,
        "quantizeBits makes results depend on the placement of the ranks, so it cannot "
        "be combined with deterministic or ECCL_DETERMINISTIC");
  return ecclSuccess;
}

/* ---- Running one request ---- */

ecclResult_t comm_create_run(struct comm_create *create, struct error *error) {
  struct ecclComm *parent = create->parent;
  library_lock();
  if (parent)
    comm_hold(parent);
  ecclResult_t result = create->run(create, error);
  if (parent)
    comm_drop(parent);
  library_unlock();
  return result;
}

void comm_create_cancel(struct comm_create *create) {
  assert(create->error.result);
  library_lock();
  if (!create->parent)
    create->run(create, &(struct error){0});
  else if (create->is_collective)
    order_skip(create->parent->context);
  library_unlock();
}

ecclResult_t comm_all_gather(struct ecclComm *parent, enum collective name, const void *own,
                             void *all, size_t bytes, struct error *error) {
  const struct comm_context *context = parent->context;
  struct request request = {.kind = REQUEST_COLLECTIVE};
  request.call = (struct call){
      .signature = {.collective = name, .type = ecclUint8, .count = bytes},
      .rank = context->rank,
      .size = context->size,
      .input = own,
      .output = all,
      .input_blocks = {.longest = bytes, .total = bytes},
      .output_blocks = {.longest = bytes, .total = bytes * (size_t)context->size},
      .element_size = 1,
      .accumulator_size = 1,
  };
  return comm_run(parent, &request, error);
}

ecclResult_t comm_create_finish(const struct comm_create *create, struct ecclComm *comm,
                                ecclResult_t result, struct error *error) {
  if (comm && result == ecclSuccess)
    result = comm_connect(comm, &create->settings, error);
  if (result == ecclSuccess)
    *create->result = comm;
  else if (comm)
    comm_close(comm);
  return result;
}

/* ---- Groups ---- */

ecclResult_t comm_create_append(struct comm_create **list, const struct comm_create *create,
                                struct error *error) {
  while (*list)
    list = &(*list)->next;
  if (!(*list = malloc(sizeof *create)))
    return error_no_memory(error);
  **list = *create;
  return ecclSuccess;
}

/* Requests on one parent must keep their order, so the thread of the first runs them all. */
static bool runs_on_thread_of(const struct comm_create *create, const struct comm_create *head) {
  return create == head || (create->parent && create->parent == head->parent);
}

static void *run_thread(void *argument) {
  struct comm_create *head = argument;
  struct error error;
  for (struct comm_create *create = head; create; create = create->next)
    if (runs_on_thread_of(create, head) && comm_create_run(create, &error))
      create->error = error;
  return NULL;
}

static void start_thread(struct comm_create *head) {
  struct error error;
  head->has_thread = !thread_start(&head->thread, "eccl-create", run_thread, head, &error);
  for (struct comm_create *create = head; create && !head->has_thread; create = create->next) {
    if (runs_on_thread_of(create, head)) {
      create->error = error;
      comm_create_cancel(create);
    }
  }
}

ecclResult_t comm_create_run_all(struct comm_create *list, struct error *error) {
  for (struct comm_create *create = list->next; create; create = create->next) {
    const struct comm_create *head = list;
    while (!runs_on_thread_of(create, head))
      head = head->next;
    if (head == create)
      start_thread(create);
  }
  run_thread(list);
  for (struct comm_create *create = list; create; create = create->next)
    if (create->has_thread)
      pthread_join(create->thread, NULL);

  error->result = ecclSuccess;
  while (list) {
    struct comm_create *create = list;
    list = list->next;
    if (create->error.result && !error->result)
      error_describe(error, create->error.result, "%s: %s", create->call, create->error.text);
    free(create);
  }
  return error->result;
}

void comm_create_cancel_all(struct comm_create *list, const struct error *reason) {
  while (list) {
    struct comm_create *create = list;
    list = list->next;
    create->error = *reason;
    comm_create_cancel(create);
    free(create);
  }
}
