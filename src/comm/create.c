#include "comm/create.h"

#include "base/lock.h"

#include <stdio.h>
#include <stdlib.h>

static void inherit(struct comm_options *options, const struct ecclComm *parent) {
  library_lock();
  options->timeout_ms = parent->context->timeout_ms;
  options->idle = parent->context->shared->idle;
  options->preferences.deterministic = parent->selector.preferences.deterministic;
  memcpy(options->name, parent->context->shared->name, sizeof options->name);
  library_unlock();
}

static ecclResult_t apply_config(struct comm_options *options, const ecclConfig_t *config,
                                 struct error *error) {
  if (config->size < sizeof *config)
    return error_set(error, ecclInvalidArgument,
                     "the config did not start from ECCL_CONFIG_INITIALIZER");
  if (config->timeoutMs != ECCL_CONFIG_UNDEF_INT && config->timeoutMs < 0)
    return error_set(error, ecclInvalidArgument, "the config's timeoutMs is %d; give 0 for none",
                     config->timeoutMs);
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
                                   .preferences.deterministic = settings->deterministic};
  TRY(preferences_parse(settings->algorithms, &options->preferences, error));
  if (create->parent)
    inherit(options, create->parent);
  return config ? apply_config(options, config, error) : ecclSuccess;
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

/* Splits of one parent are collectives on it, so they keep their order on one thread. */
static bool runs_on_thread_of(const struct comm_create *create, const struct comm_create *head) {
  return create == head || (create->parent && create->parent == head->parent);
}

static void *run_thread(void *argument) {
  struct comm_create *head = argument;
  for (struct comm_create *create = head; create; create = create->next)
    if (runs_on_thread_of(create, head) && create->run(create, &create->error) == ecclSuccess)
      create->error.result = ecclSuccess;
  return NULL;
}

ecclResult_t comm_create_run_all(struct comm_create *first, struct error *error) {
  for (struct comm_create *create = first->next; create; create = create->next) {
    const struct comm_create *head = first;
    while (!runs_on_thread_of(create, head))
      head = head->next;
    if (head == create)
      create->has_thread = thread_start(&create->thread, "eccl-setup", run_thread, create,
                                        &create->error) == ecclSuccess;
  }
  run_thread(first);
  for (struct comm_create *create = first; create; create = create->next)
    if (create->has_thread)
      pthread_join(create->thread, NULL);

  error->result = ecclSuccess;
  while (first) {
    struct comm_create *create = first;
    first = first->next;
    if (create->error.result && !error->result)
      error_describe(error, create->error.result, "%s: %s", create->call, create->error.text);
    free(create);
  }
  return error->result;
}
