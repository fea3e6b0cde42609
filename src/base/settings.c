#include "base/settings.h"

#include "base/numbers.h"
#include "base/parsing.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define PREFIX "ECCL_"
#define NAME_MAX_LENGTH 63

static int find_keyword(const char *text, const char *const *keywords, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (strcasecmp(text, keywords[i]) == 0)
      return (int)i;
  return -1;
}

static bool parse_text(const char *text, void *field) {
  snprintf(field, SETTING_TEXT_SIZE, "%s", text);
  return true;
}

static bool parse_level(const char *text, void *field) {
  bool shows_version = strcasecmp(text, "version") == 0;
  int level = shows_version ? LOG_WARN : find_keyword(text, log_level_names, LOG_LEVELS);
  *(struct log_setting *)field = (struct log_setting){(enum log_level)level, shows_version};
  return level >= 0;
}

static bool parse_switch(const char *text, void *field) {
  static const char *const off_then_on[] = {"0", "1", "false", "true", "off", "on", "no", "yes"};
  int index = find_keyword(text, off_then_on, ARRAY_LENGTH(off_then_on));
  *(bool *)field = index % 2 == 1;
  return index >= 0;
}

static bool parse_timeout(const char *text, void *field) {
  long double seconds = 0;
  if (!parse_duration(text, &seconds))
    return false;
  int milliseconds = seconds < INT_MAX / 1000 ? (int)(1000 * seconds + 0.5L) : INT_MAX;
  /* A tiny timeout must not round to 0, which means no timeout. */
  *(int *)field = milliseconds ? milliseconds : seconds > 0;
  return true;
}

static bool parse_ports(const char *text, void *field) {
  char *end = NULL;
  long first = strtol(text, &end, 10);
  end += strspn(end, " ");
  long last = *end == '-' ? strtol(end + 1, &end, 10) : first;
  *(struct port_range *)field = (struct port_range){(int)first, (int)last};
  return !*text || (!*end && 0 < first && first <= last && last <= UINT16_MAX);
}

static bool parse_count(const char *text, void *field) {
  char *end = NULL;
  long count = strtol(text, &end, 10);
  *(int *)field = count < 1 ? 1 : (int)size_min((size_t)count, INT_MAX);
  return !*end && count >= 1;
}

#define TIMEOUT_VALUES "seconds, a time such as 30s, 500ms or 10min, or 0 for none"
#define FIELD(member) offsetof(struct settings, member)

static const struct setting {
  const char *name;
  const char *default_text;
  const char *accepted; /* for error messages; NULL if any text parses */
  bool (*parse)(const char *text, void *field);
  size_t field;
  const char *description; /* also in docs/settings.md */
} table[] = {
    {"ECCL_DEBUG", "warn", "error, warn, version, info or trace", parse_level, FIELD(log),
     "How much is logged"},
    {"ECCL_DEBUG_FILE", "", NULL, parse_text, FIELD(log_file),
     "Where the log goes instead of standard error; %h stands for the host and %p for the process"},
    {"ECCL_TRANSPORT", "", NULL, parse_text, FIELD(transports),
     "The transports that may be used, in order of preference"},
    {"ECCL_OFI_PROVIDER", "", NULL, parse_text, FIELD(fabric_provider),
     "The libfabric provider; without one, ofi is chosen only for RDMA hardware"},
    {"ECCL_SOCKET_IFNAME", "", NULL, parse_text, FIELD(interfaces),
     "Prefixes of the network interfaces to use; a leading ^ excludes them, and = wants whole "
     "names"},
    {"ECCL_PORT_RANGE", "", "a range of ports such as 40000-40999", parse_ports, FIELD(ports),
     "The TCP ports to listen on"},
    {"ECCL_COMM_ID", "", NULL, parse_text, FIELD(comm_id),
     "Where rank 0 meets the others, for launches that cannot pass an id"},
    {"ECCL_TOKEN", "", NULL, parse_text, FIELD(token),
     "A secret that all ranks must have to join; required with an ECCL_COMM_ID beyond loopback"},
    {"ECCL_ENCRYPTION", "on", "1/0, true/false, on/off or yes/no", parse_switch, FIELD(encrypts),
     "Encrypt TCP between hosts; peers are authenticated either way"},
    {"ECCL_COMPRESSION", "on", "1/0, true/false, on/off or yes/no", parse_switch, FIELD(compresses),
     "Compress floats, without loss, on links that are slow enough to gain from it"},
    {"ECCL_HOSTID", "", NULL, parse_text, FIELD(host_id),
     "The identity of this host, so that one machine can stand for several"},
    {"ECCL_TIMEOUT", "1800", TIMEOUT_VALUES, parse_timeout, FIELD(timeout_ms),
     "How long a call may go without progress before it fails"},
    {"ECCL_HOST_TIMEOUT", "60", TIMEOUT_VALUES, parse_timeout, FIELD(host_timeout_ms),
     "How long a host may be unreachable before its ranks count as failed"},
    {"ECCL_DETERMINISTIC", "0", "1/0, true/false, on/off or yes/no", parse_switch,
     FIELD(deterministic), "Reduce in rank order, whatever the size, transport and placement"},
    {"ECCL_THREADS", "1", "a whole number from 1 up", parse_count, FIELD(threads),
     "How many threads a long collective on one host may use"},
    {"ECCL_ALGO", "", NULL, parse_text, FIELD(algorithms),
     "Algorithms to use instead of the fastest, each as name or collective:name"},
    {"ECCL_TUNING_FILE", "", NULL, parse_text, FIELD(tuning_file),
     "A file of measured choices among the algorithms"},
    {"ECCL_TRACE_FILE", "", NULL, parse_text, FIELD(trace_file),
     "Where to write a timeline that Perfetto opens"},
    {"ECCL_FORCE_STAGING", "0", "1/0, true/false, on/off or yes/no", parse_switch,
     FIELD(force_staging), "Copy device buffers even where the host can address them"},
    {"ECCL_WATCH_NEIGHBOURS", "1", "1/0, true/false, on/off or yes/no", parse_switch,
     FIELD(watch_neighbours),
     "Connect to two neighbours at start-up, so that every death is seen at once"},
    {"ECCL_REPLACE_GLOO", "0", "1/0, true/false, on/off or yes/no", parse_switch,
     FIELD(replaces_gloo), "In PyTorch, groups that would get Gloo get ECCL"},
};

static size_t edit_distance(const char *known, const char *given) {
  size_t row[NAME_MAX_LENGTH + 1];
  size_t length = strlen(given);
  for (size_t j = 0; j <= length; j++)
    row[j] = j;
  for (; *known; known++) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= length; j++) {
      size_t replaced = diagonal + (*known != toupper((unsigned char)given[j - 1]));
      diagonal = row[j];
      row[j] = size_min(replaced, size_min(row[j], row[j - 1]) + 1);
    }
  }
  return row[length];
}

static void warn_if_unknown(const char *assignment) {
  char name[NAME_MAX_LENGTH + 1];
  snprintf(name, sizeof name, "%.*s", (int)strcspn(assignment, "="), assignment);
  const char *nearest = table[0].name;
  for (size_t i = 0; i < ARRAY_LENGTH(table); i++) {
    if (strcmp(table[i].name, name) == 0)
      return;
    if (edit_distance(table[i].name, name) < edit_distance(nearest, name))
      nearest = table[i].name;
  }
  LOG(LOG_WARN, "%s is not a setting; the nearest is %s", name, nearest);
}

/* Warns only if the ECCL_ variables have changed, so as not to repeat for each communicator. */
static void warn_of_unknown_names(void) {
  static _Atomic uint64_t checked;
  uint64_t digest = HASH_START;
  for (char **variable = environ; variable && *variable; variable++)
    if (strncmp(*variable, PREFIX, strlen(PREFIX)) == 0)
      digest = hash_bytes(digest, *variable, strlen(*variable));
  if (atomic_exchange(&checked, digest) == digest)
    return;
  for (char **variable = environ; variable && *variable; variable++)
    if (strncmp(*variable, PREFIX, strlen(PREFIX)) == 0)
      warn_if_unknown(*variable);
}

static ecclResult_t read_setting(const struct setting *setting, struct settings *settings,
                                 struct error *error) {
  const char *given = getenv(setting->name);
  if (given && strlen(given) >= SETTING_TEXT_SIZE)
    return error_set(error, ecclInvalidArgument, "%s is longer than %d characters", setting->name,
                     SETTING_TEXT_SIZE - 1);
  char value[SETTING_TEXT_SIZE] = "";
  if (given)
    settings_next_item(&given, '\0', value);
  if (!setting->parse(*value ? value : setting->default_text, (char *)settings + setting->field))
    return settings_reject(error, setting->name, value, setting->accepted);
  return ecclSuccess;
}

ecclResult_t settings_read(struct settings *settings, struct error *error) {
  /* Keep reading after a bad setting, so that this rank can still reach its peers and tell them of
   * the error. Going backwards leaves the error of the first bad setting in `error`. */
  bool all_are_valid = true;
  settings->bytes_may_be_floats = false;
  for (size_t i = ARRAY_LENGTH(table); i-- > 0;)
    all_are_valid &= read_setting(&table[i], settings, error) == ecclSuccess;
  if (!all_are_valid)
    return ecclInvalidArgument;
  TRY(log_configure(settings->log.level, settings->log_file, error));
  static atomic_bool has_shown_version;
  if (settings->log.shows_version && !atomic_exchange(&has_shown_version, true))
    log_write(LOG_INFO, "version %d.%d.%d", ECCL_MAJOR, ECCL_MINOR, ECCL_PATCH);
  warn_of_unknown_names();
  return ecclSuccess;
}

static bool read_if_set(const char *name, char value[SETTING_TEXT_SIZE]) {
  const char *given = getenv(name);
  return given && settings_next_item(&given, '\0', value);
}

void settings_follow_runtime(struct settings *settings) {
  char value[SETTING_TEXT_SIZE];
  if (!read_if_set("ECCL_ENCRYPTION", value))
    settings->encrypts = false;
  if (!read_if_set("ECCL_HOST_TIMEOUT", value))
    settings->host_timeout_ms = 0;
  settings->bytes_may_be_floats = true;
}

void settings_visit(ecclInfoVisitor_t visit, void *argument) {
  for (const struct setting *setting = table; setting < table + ARRAY_LENGTH(table); setting++) {
    char value[SETTING_TEXT_SIZE] = "";
    bool is_set = read_if_set(setting->name, value);
    const char *shown = setting->field == FIELD(token) ? "(hidden)" : value;
    visit(&(ecclInfo_t){setting->name, is_set ? shown : setting->default_text, setting->description,
                        is_set},
          argument);
  }
}

ecclResult_t settings_reject(struct error *error, const char *name, const char *value,
                             const char *accepted) {
  return error_set(error, ecclInvalidArgument, "%s cannot be \"%.100s\": it accepts %s", name,
                   value, accepted);
}

bool settings_next_item(const char **list, char separator, char item[SETTING_TEXT_SIZE]) {
  const char *start = *list;
  while (*start && (*start == separator || isspace((unsigned char)*start)))
    start++;
  const char *end = strchrnul(start, separator);
  *list = end;
  while (end > start && isspace((unsigned char)end[-1]))
    end--;
  snprintf(item, SETTING_TEXT_SIZE, "%.*s", (int)(end - start), start);
  return end > start;
}

void settings_list_name(char text[SETTING_TEXT_SIZE], const char *name) {
  size_t used = strlen(text);
  snprintf(text + used, SETTING_TEXT_SIZE - used, "%s%s", used ? ", " : "", name);
}
