#include "device/registry.h"

#include "base/lock.h"
#include "device/builtin.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define NAME_MAX_LENGTH 64

struct entry {
  struct entry *next;
  const ecclDeviceAdaptor_t *adaptor;
  pthread_mutex_t loading;
  bool is_loaded;
  char name[]; /* the name or path by which it was registered or found */
};

static const struct builtin {
  const char *name;
  const ecclDeviceAdaptor_t *adaptor;
} builtins[] = {{"cuda", CUDA_ADAPTOR}, {"opencl", OPENCL_ADAPTOR}};

/* Guarded by the library lock. Entries are never removed. */
static struct entry *entries;

ecclResult_t adaptor_check(const ecclDeviceAdaptor_t *adaptor, const char *action,
                           ecclDeviceFailure_t failure, struct error *error) {
  if (!failure)
    return ecclSuccess;
  return error_set(error, ecclDeviceError, "device adaptor \"%s\" cannot %s: %s", adaptor->name,
                   action, failure);
}

/* ---- Checking an adaptor's table ---- */

static ecclResult_t check_name(const char *name, struct error *error) {
  size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-");
  if (length > 0 && length <= NAME_MAX_LENGTH && !name[length])
    return ecclSuccess;
  return error_set(
      error, ecclInvalidArgument,
      "\"%.100s\" is not a valid name for a device adaptor: a name has 1 to %d letters, "
      "digits, '_' and '-'",
      name, NAME_MAX_LENGTH);
}

static const char *missing_operation(const ecclDeviceAdaptor_t *adaptor) {
  const ecclDeviceTools_t *tools = adaptor->tools;
  const struct {
    const char *name;
    bool is_missing;
  } needs[] = {
      {"open", !adaptor->open},
      {"close", !adaptor->close},
      {"mark", !adaptor->mark},
      {"wait", !adaptor->wait},
      {"copyToHost", !adaptor->copyToHost},
      {"copyToDevice", !adaptor->copyToDevice},
      {"hold", !adaptor->hold && adaptor->release},
      {"release", adaptor->hold && !adaptor->release},
      {"allocateStaging", !adaptor->allocateStaging && adaptor->freeStaging},
      {"freeStaging", adaptor->allocateStaging && !adaptor->freeStaging},
      {"one of its tools",
       tools && !(tools->createStream && tools->destroyStream && tools->allocateBuffer &&
                  tools->freeBuffer && tools->copy && tools->synchronize)},
  };
  for (size_t i = 0; i < ARRAY_LENGTH(needs); i++)
    if (needs[i].is_missing)
      return needs[i].name;
  return NULL;
}

static ecclResult_t check_table(const ecclDeviceAdaptor_t *adaptor, struct error *error) {
  if (adaptor->version < 1 || adaptor->version > ECCL_DEVICE_ADAPTOR_VERSION)
    return error_set(error, ecclInvalidArgument,
                     "the device adaptor has version %d, but this library accepts versions 1 to %d",
                     adaptor->version, ECCL_DEVICE_ADAPTOR_VERSION);
  TRY(check_name(adaptor->name ? adaptor->name : "", error));
  const char *missing = missing_operation(adaptor);
  if (missing)
    return error_set(error, ecclInvalidArgument, "device adaptor \"%s\" lacks %s", adaptor->name,
                     missing);
  return ecclSuccess;
}

/* ---- Entries ---- */

static struct entry *find_entry(const char *name) {
  struct entry *entry = entries;
  while (entry && strcmp(entry->name, name) != 0)
    entry = entry->next;
  return entry;
}

/* If an entry has the name already, `*entry` is that entry, whatever its adaptor. */
static ecclResult_t find_or_add_entry(const char *name, const ecclDeviceAdaptor_t *adaptor,
                                      struct entry **entry, struct error *error) {
  TRY(check_table(adaptor, error));
  size_t name_bytes = strlen(name) + 1;
  library_lock();
  if (!(*entry = find_entry(name)) && (*entry = malloc(sizeof **entry + name_bytes))) {
    **entry = (struct entry){entries, adaptor, PTHREAD_MUTEX_INITIALIZER, false};
    memcpy((*entry)->name, name, name_bytes);
    entries = *entry;
  }
  library_unlock();
  return *entry ? ecclSuccess : error_no_memory(error);
}

ecclResult_t registry_add(const ecclDeviceAdaptor_t *adaptor, struct error *error) {
  struct entry *entry = NULL;
  TRY(find_or_add_entry(adaptor->name, adaptor, &entry, error));
  if (entry->adaptor != adaptor)
    return error_set(error, ecclInvalidUsage, "another device adaptor is already named \"%s\"",
                     adaptor->name);
  return ecclSuccess;
}

/* ---- Finding ---- */

/* A plugin is never unloaded, since its runtime may have threads of its own. */
static ecclResult_t open_plugin(const char *name, const ecclDeviceAdaptor_t **adaptor,
                                struct error *error) {
  char file[NAME_MAX_LENGTH + sizeof "libeccl_device_.so"];
  const char *path = name;
  if (!strchr(name, '/')) {
    TRY(check_name(name, error));
    snprintf(file, sizeof file, "libeccl_device_%s.so", name);
    path = file;
  }
  void *plugin = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!plugin)
    return error_set(error, ecclInvalidArgument,
                     "no device adaptor \"%.100s\" is registered or built in (cuda, opencl), and "
                     "its plugin does not load: %s",
                     name, dlerror());
  if (!(*adaptor = dlsym(plugin, "ecclDevicePlugin")))
    return error_set(error, ecclInvalidArgument, "%.200s does not export ecclDevicePlugin", path);
  return ecclSuccess;
}

static const struct builtin *find_builtin(const char *name) {
  for (size_t i = 0; i < ARRAY_LENGTH(builtins); i++)
    if (strcmp(builtins[i].name, name) == 0)
      return &builtins[i];
  return NULL;
}

static ecclResult_t discover(const char *name, const ecclDeviceAdaptor_t **adaptor,
                             struct error *error) {
  const struct builtin *builtin = find_builtin(name);
  if (!builtin)
    return open_plugin(name, adaptor, error);
  if (!(*adaptor = builtin->adaptor))
    return error_set(error, ecclInvalidArgument,
                     "the library was built without the headers that the \"%s\" adaptor needs",
                     name);
  return ecclSuccess;
}

static ecclResult_t load(struct entry *entry, struct error *error) {
  const ecclDeviceAdaptor_t *adaptor = entry->adaptor;
  pthread_mutex_lock(&entry->loading);
  ecclDeviceFailure_t failure = adaptor->load && !entry->is_loaded ? adaptor->load() : NULL;
  entry->is_loaded = !failure;
  pthread_mutex_unlock(&entry->loading);
  return adaptor_check(adaptor, "load", failure, error);
}

ecclResult_t registry_find(const char *name, const ecclDeviceAdaptor_t **adaptor,
                           struct error *error) {
  library_lock();
  struct entry *entry = find_entry(name);
  library_unlock();
  if (!entry) {
    const ecclDeviceAdaptor_t *found = NULL;
    TRY(discover(name, &found, error));
    TRY(find_or_add_entry(name, found, &entry, error));
  }
  TRY(load(entry, error));
  *adaptor = entry->adaptor;
  return ecclSuccess;
}

static void visit_adaptor(const char *name, ecclInfoVisitor_t visit, void *argument) {
  const ecclDeviceAdaptor_t *adaptor = NULL;
  struct error error = {ecclSuccess, ""};
  bool is_usable = registry_find(name, &adaptor, &error) == ecclSuccess;
  visit(&(ecclInfo_t){name, "", error.text, is_usable}, argument);
}

void registry_visit(ecclInfoVisitor_t visit, void *argument) {
  for (size_t i = 0; i < ARRAY_LENGTH(builtins); i++)
    visit_adaptor(builtins[i].name, visit, argument);
  library_lock();
  const struct entry *first = entries;
  library_unlock();
  for (const struct entry *entry = first; entry; entry = entry->next)
    if (!find_builtin(entry->name))
      visit_adaptor(entry->name, visit, argument);
}
