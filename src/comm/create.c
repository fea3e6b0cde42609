#include "comm/create.h"

#include "base/lock.h"
#include "stream/operation.h"

#include <stdio.h>
#include <stdlib.h>

static void inherit(struct options *options, const struct ecclComm *parent) {
  library_lock();
  options->timeout_ms = parent->context->timeout_ms;
  options->idle = parent->context->family->idle;
  options->preferences.deterministic = parent->selector.preferences.deterministic;
  memcpy(options->name, parent->context->family->name, sizeof options->name);
  library_unlock();
}

static ecclResult_t apply_config(struct options *options, const ecclConfig_t *config,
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

ecclResult_t setup_configure(struct setup *setup, const ecclConfig_t *config, struct error *error) {
  struct settings *settings = &setup->settings;
  struct options *options = &setup->options;
  TRY(settings_read(settings, error));
  *options = (struct options){.timeout_ms = settings->timeout_ms,
                              .preferences.deterministic = settings->deterministic};
  TRY(preferences_parse(settings->algorithms, &options->preferences, error));
  if (setup->parent)
    inherit(options, setup->parent);
  return config ? apply_config(options, config, error) : ecclSuccess;
}

ecclResult_t setup_gather(struct ecclComm *parent, enum collective name, const void *own, void *all,
                          size_t bytes, struct error *error) {
  const struct context *context = parent->context;
  struct operation operation = {.comm = parent, .request.kind = REQUEST_COLLECTIVE};
  operation.request.call = (struct call){
      .signature = {.collective = name, .type = ecclUint8, .count = bytes},
      .rank = context->rank,
      .size = context->size,
      .input = own,
      .output = all,
      .input_blocks = {.longest = bytes, .total = bytes},
      .output_blocks = {.longest = bytes, .total = bytes * (size_t)context->size},
      .element_size = 1,
      .wide_size = 1,
  };
  return operation_run(&operation, error);
}

/* Splits of one parent are collectives on it, so they keep their order on one thread. */
static bool follows(const struct setup *setup, const struct setup *leader) {
  return setup == leader || (setup->parent && setup->parent == leader->parent);
}

static void *run_with_followers(void *argument) {
  struct setup *leader = argument;
  for (struct setup *setup = leader; setup; setup = setup->next)
    if (follows(setup, leader) && setup->run(setup, &setup->error) == ecclSuccess)
      setup->error.result = ecclSuccess;
  return NULL;
}

ecclResult_t setups_run(struct setup *first, struct error *error) {
  for (struct setup *setup = first->next; setup; setup = setup->next) {
    const struct setup *leader = first;
    while (!follows(setup, leader))
      leader = leader->next;
    if (leader == setup)
      setup->has_thread = thread_start(&setup->thread, "eccl-setup", run_with_followers, setup,
                                       &setup->error) == ecclSuccess;
  }
  run_with_followers(first);
  for (struct setup *setup = first; setup; setup = setup->next)
    if (setup->has_thread)
      pthread_join(setup->thread, NULL);

  error->result = ecclSuccess;
  while (first) {
    struct setup *setup = first;
    first = first->next;
    if (setup->error.result && !error->result)
      error_describe(error, setup->error.result, "%s: %s", setup->call, setup->error.text);
    free(setup);
  }
  return error->result;
}
