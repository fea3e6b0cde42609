/* Reads the ECCL_ environment variables into a struct, from one table that also drives eccl-info.
 * Each new communicator or id reads its own copy, on the caller's thread; no lock is needed. */
#ifndef ECCL_BASE_SETTINGS_H
#define ECCL_BASE_SETTINGS_H

#include "base/log.h"

#include <limits.h>

#define SETTING_TEXT_SIZE 512
/* A call uses no more, whatever the setting. */
#define MAX_THREADS 64

struct port_range {
  int first, last; /* 0 means any port */
};

struct log_setting {
  enum log_level level;
  bool shows_version;
};

/* Settings that name transports, interfaces or algorithms stay text here. The module that knows
 * those names parses and checks them. */
struct settings {
  struct log_setting log;
  char log_file[SETTING_TEXT_SIZE];
  char transports[SETTING_TEXT_SIZE];
  char fabric_provider[SETTING_TEXT_SIZE];
  char interfaces[SETTING_TEXT_SIZE];
  struct port_range ports;
  char comm_id[SETTING_TEXT_SIZE];
  char token[SETTING_TEXT_SIZE];
  char host_id[SETTING_TEXT_SIZE];
  int timeout_ms;
  int host_timeout_ms;
  int threads;
  bool encrypts, compresses;
  bool bytes_may_be_floats; /* no variable sets this; see settings_follow_runtime */
  bool deterministic;
  bool force_staging;
  bool watch_neighbours;
  bool replaces_gloo; /* only checked here; the PyTorch package acts on it */
  char algorithms[SETTING_TEXT_SIZE];
  char tuning_file[SETTING_TEXT_SIZE];
  char trace_file[SETTING_TEXT_SIZE];
};

/* Reads the environment, configures the log, and warns of unknown ECCL_ variables. */
ecclResult_t settings_read(struct settings *settings, struct error *error);

/* For a communicator that stands in for a runtime such as MPI. Where the user has not said
 * otherwise, it then neither encrypts nor gives up on a host, just as that runtime does not. The
 * runtime may also pass floats as plain bytes. */
void settings_follow_runtime(struct settings *settings);

/* Calls `visit` for every setting with its text, whether or not that text is valid. */
void settings_visit(ecclInfoVisitor_t visit, void *argument);

ecclResult_t settings_reject(struct error *error, const char *name, const char *value,
                             const char *accepted);

/* Copies the next non-empty item of `*list` without its surrounding spaces, and advances `*list`.
 * Returns false if no item is left. */
bool settings_next_item(const char **list, char separator, char item[SETTING_TEXT_SIZE]);

/* Adds `name` to a comma-separated list in `text`. */
void settings_list_name(char text[SETTING_TEXT_SIZE], const char *name);

#endif
