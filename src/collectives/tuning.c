#include "collectives/tuning.h"

#include "base/parsing.h"
#include "base/text_file.h"
#include "collectives/algorithm.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define SETTING "ECCL_TUNING_FILE"
#define HEADING "eccl-tuning"
#define VERSION "1"
#define BLANKS " \t"

enum field { FIELD_COLLECTIVE, FIELD_RANKS, FIELD_HOSTS, FIELD_FROM, FIELD_ALGORITHM, FIELDS };

/* A rule applies from its size up to the size of the next rule for the same collective, ranks and
 * hosts. */
struct rule {
  uint64_t fields[FIELDS];
  int line;
};

struct tuning {
  size_t count;
  struct rule rules[]; /* sorted, without duplicates */
};

static int compare_fields(const struct rule *a, const struct rule *b, enum field end) {
  for (enum field field = 0; field < end; field++)
    if (a->fields[field] != b->fields[field])
      return a->fields[field] < b->fields[field] ? -1 : 1;
  return 0;
}

/* ---- Reading ---- */

struct parser {
  const char *path;
  int line;
  bool has_heading;
  struct error *error;
};

PRINTF_LIKE(2) static ecclResult_t reject(const struct parser *parser, const char *format, ...) {
  char cause[ERROR_TEXT_SIZE];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(cause, sizeof cause, format, arguments);
  va_end(arguments);
  return error_set(parser->error, ecclInvalidArgument, SETTING "=\"%.200s\", line %d: %s",
                   parser->path, parser->line, cause);
}

static ecclResult_t parse_collective(const struct parser *parser, const char *word,
                                     uint64_t *collective) {
  char known[SETTING_TEXT_SIZE] = "";
  if ((*collective = collective_named(word)) < COLLECTIVES)
    return ecclSuccess;
  for (int listed = 0; listed < COLLECTIVES; listed++)
    settings_list_name(known, collective_traits[listed].name);
  return reject(parser, "\"%.40s\" is not a collective; the collectives are %s", word, known);
}

static ecclResult_t parse_algorithm(const struct parser *parser, const char *word,
                                    enum collective collective, uint64_t *choice) {
  char known[SETTING_TEXT_SIZE] = "auto";
  *choice = 0;
  if (strcasecmp(word, known) == 0)
    return ecclSuccess;
  for (const struct algorithm *algorithm; (algorithm = algorithm_table[collective][(*choice)++]);) {
    if (names_are_equal(word, algorithm->name))
      return ecclSuccess;
    settings_list_name(known, algorithm->name);
  }
  return reject(parser, "%s has no algorithm \"%.40s\"; it has %s",
                collective_traits[collective].name, word, known);
}

static ecclResult_t parse_count(const struct parser *parser, const char *name, const char *word,
                                uint64_t most, uint64_t *count) {
  char *end = NULL;
  *count = strtoull(word, &end, 10);
  if (isdigit((unsigned char)*word) && !*end && *count >= 1 && *count <= most)
    return ecclSuccess;
  return reject(parser, "%s must be a whole number from 1 to %d, not \"%.40s\"", name, (int)most,
                word);
}

static ecclResult_t parse_rule(const struct parser *parser, char *const *words, int word_count,
                               struct rule *rule) {
  uint64_t *fields = rule->fields;
  rule->line = parser->line;
  if (word_count != FIELDS)
    return reject(parser,
                  "a rule has 5 fields with spaces between them (collective, ranks, hosts, size, "
                  "algorithm), but this line has %d",
                  word_count);
  TRY(parse_collective(parser, words[FIELD_COLLECTIVE], &fields[FIELD_COLLECTIVE]));
  enum collective collective = (enum collective)fields[FIELD_COLLECTIVE];
  TRY(parse_count(parser, "ranks", words[FIELD_RANKS], MAX_RANKS, &fields[FIELD_RANKS]));
  TRY(parse_count(parser, "hosts", words[FIELD_HOSTS], fields[FIELD_RANKS], &fields[FIELD_HOSTS]));
  if (!parse_size(words[FIELD_FROM], &fields[FIELD_FROM]))
    return reject(parser, "\"%.40s\" is not a size such as " SIZE_EXAMPLES, words[FIELD_FROM]);
  if (fields[FIELD_FROM] &&
      (collective == COLLECTIVE_BARRIER || collective_traits[collective].has_pairwise_counts))
    return reject(parser, "%s has no size that all ranks share, so its rule must be from 0",
                  collective_traits[collective].name);
  return parse_algorithm(parser, words[FIELD_ALGORITHM], collective, &fields[FIELD_ALGORITHM]);
}

static ecclResult_t parse_line(struct parser *parser, char *line, struct tuning *tuning) {
  char *words[FIELDS];
  int count = 0;
  *strchrnul(line, '#') = '\0';
  for (char *word; (word = strtok_r(line, BLANKS, &line)); count++)
    if (count < FIELDS)
      words[count] = word;
  if (count == 0)
    return ecclSuccess;
  /* The heading may be repeated, so that files can be concatenated. */
  if (strcasecmp(words[0], HEADING) == 0 && count == 2) {
    parser->has_heading = true;
    return strcmp(words[1], VERSION) == 0
               ? ecclSuccess
               : reject(parser, "the file has version %.40s, and this library reads version %s",
                        words[1], VERSION);
  }
  if (!parser->has_heading)
    return reject(parser, "a tuning file starts with the line \"%s %s\"", HEADING, VERSION);
  return parse_rule(parser, words, count, &tuning->rules[tuning->count++]);
}

static int compare_rules(const void *first, const void *second) {
  const struct rule *a = first;
  const struct rule *b = second;
  int order = compare_fields(a, b, FIELD_ALGORITHM);
  return order ? order : a->line - b->line;
}

static ecclResult_t sort_rules(struct parser *parser, struct tuning *tuning) {
  struct rule *rules = tuning->rules;
  qsort(rules, tuning->count, sizeof *rules, compare_rules);
  size_t kept = 0;
  for (const struct rule *rule = rules; rule < rules + tuning->count; rule++) {
    parser->line = rule->line;
    if (kept == 0 || compare_fields(rule, &rules[kept - 1], FIELD_ALGORITHM) != 0)
      rules[kept++] = *rule;
    else if (compare_fields(rule, &rules[kept - 1], FIELDS) != 0)
      return reject(parser, "line %d names another algorithm for the same case",
                    rules[kept - 1].line);
  }
  tuning->count = kept;
  return ecclSuccess;
}

static ecclResult_t parse(struct parser *parser, char *text, struct tuning *tuning) {
  tuning->count = 0;
  for (char *line; (line = strsep(&text, "\n")); parser->line++)
    TRY(parse_line(parser, line, tuning));
  if (parser->has_heading)
    return sort_rules(parser, tuning);
  parser->line = 1;
  return reject(parser, "the file is empty, but should start with \"%s %s\"", HEADING, VERSION);
}

ecclResult_t tuning_load(const char *path, struct tuning **tuning, struct error *error) {
  *tuning = NULL;
  if (!*path)
    return ecclSuccess;
  char *text = NULL;
  TRY(text_file_read(SETTING, path, &text, error));
  size_t lines = 1;
  for (const char *next = text; *next; next++)
    lines += *next == '\n';
  struct tuning *loaded = malloc(sizeof *loaded + lines * sizeof *loaded->rules);
  struct parser parser = {.path = path, .line = 1, .error = error};
  ecclResult_t result = loaded ? parse(&parser, text, loaded) : error_no_memory(error);
  free(text);
  if (result == ecclSuccess)
    *tuning = loaded;
  else
    free(loaded);
  return result;
}

/* ---- Using ---- */

uint64_t tuning_digest(const struct tuning *tuning) {
  uint64_t digest = HASH_START;
  for (size_t i = 0; tuning && i < tuning->count; i++)
    digest = hash_bytes(digest, tuning->rules[i].fields, sizeof tuning->rules[i].fields);
  return digest;
}

int tuning_find(const struct tuning *tuning, const struct topology *topology,
                enum collective collective, uint64_t bytes) {
  struct rule call = {
      .fields = {collective, (uint64_t)topology->size, (uint64_t)topology_hosts(topology), bytes}};
  size_t low = 0;
  for (size_t high = tuning ? tuning->count : 0; low < high;) {
    size_t middle = (low + high) / 2;
    if (compare_fields(&tuning->rules[middle], &call, FIELD_ALGORITHM) <= 0)
      low = middle + 1;
    else
      high = middle;
  }
  if (low == 0 || compare_fields(&tuning->rules[low - 1], &call, FIELD_FROM) != 0)
    return 0;
  return (int)tuning->rules[low - 1].fields[FIELD_ALGORITHM];
}
