/* The ECCL_ environment variables. */
#ifndef ECCL_BASE_SETTINGS_H
#define ECCL_BASE_SETTINGS_H

#include "base/log.h"

#include <limits.h>

#define SETTING_TEXT_SIZE 512

struct port_range {
  int first, last; /* 0: any port */
};

/* Lists stay text here: the rooms that own the names check them. */
struct settings {
  enum log_level log_level;
  char log_file[SETTING_TEXT_SIZE];
  char transports[SETTING_TEXT_SIZE];
  char fabric_provider[SETTING_TEXT_SIZE];
  char interfaces[SETTING_TEXT_SIZE];
  struct port_range ports;
  char comm_id[SETTING_TEXT_SIZE];
  char token[SETTING_TEXT_SIZE];
  char host_id[SETTING_TEXT_SIZE];
  int timeout_ms;
  bool deterministic;
  bool force_staging;
  bool watch_neighbours;
  char algorithms[SETTING_TEXT_SIZE];
  char tuning_file[SETTING_TEXT_SIZE];
  char trace_file[SETTING_TEXT_SIZE];
};

/* Reads the environment, points the log where it says, and warns of unknown names. */
ecclResult_t settings_read(struct settings *settings, struct error *error);

/* Shows every setting with its text, good or bad. */
void settings_visit(ecclInfoVisitor_t visit, void *argument);

ecclResult_t settings_reject(struct error *error, const char *name, const char *value,
                             const char *accepted);

/* Takes the next item, trimmed, from a list with the given separator; false at the end. */
bool settings_next_item(const char **list, char separator, char item[SETTING_TEXT_SIZE]);

/* Adds `name` to a comma-separated list in `text`. */
void settings_list_name(char text[SETTING_TEXT_SIZE], const char *name);

#endif
