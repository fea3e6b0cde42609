#include "collectives/preferences.h"

#include "base/parsing.h"
#include "collectives/algorithm.h"

#include <string.h>

static bool is_listed(const char *list, const char *name) {
  char item[SETTING_TEXT_SIZE];
  while (settings_next_item(&list, ',', item))
    if (strcmp(item, name) == 0)
      return true;
  return false;
}

static ecclResult_t force(const char *item, struct preferences *preferences, struct error *error) {
  char scope[SETTING_TEXT_SIZE] = "";
  char name[SETTING_TEXT_SIZE];
  const char *rest = item;
  if (strchr(item, ':'))
    settings_next_item(&rest, ':', scope);
  rest += *rest == ':';
  settings_next_item(&rest, '\0', name);

  char collectives[SETTING_TEXT_SIZE] = "";
  char algorithms[SETTING_TEXT_SIZE] = "";
  bool found = false;
  for (int collective = 0; collective < COLLECTIVES; collective++) {
    settings_list_name(collectives, collective_traits[collective].name);
    if (*scope && (int)collective_named(scope) != collective)
      continue;
    for (int index = 0; algorithm_table[collective][index]; index++) {
      const char *known = algorithm_table[collective][index]->name;
      if (!is_listed(algorithms, known))
        settings_list_name(algorithms, known);
      if (names_are_equal(name, known)) {
        preferences->forced[collective] = (uint8_t)(index + 1);
        found = true;
      }
    }
  }
  return found ? ecclSuccess
               : settings_reject(error, "ECCL_ALGO", item, *algorithms ? algorithms : collectives);
}

ecclResult_t preferences_parse(const char *list, struct preferences *preferences,
                               struct error *error) {
  memset(preferences->forced, 0, sizeof preferences->forced);
  char item[SETTING_TEXT_SIZE];
  while (settings_next_item(&list, ',', item))
    TRY(force(item, preferences, error));
  return ecclSuccess;
}
