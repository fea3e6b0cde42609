/* How sizes, durations and names are read, wherever a user types them. eccl-perf includes this file
 * too, so it needs nothing else of the library. There is no state. */
#ifndef ECCL_BASE_PARSING_H
#define ECCL_BASE_PARSING_H

#include <ctype.h>
#include <locale.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define SIZE_EXAMPLES "512, 64K, 1KiB or 0.5M"

/* Reads a number without a sign, whatever the program's locale. Returns what follows it and any
 * spaces, or NULL if the text starts with no number. */
static inline const char *parse_decimal(const char *text, long double *number) {
  locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  if (!plain)
    return NULL;
  char *end = NULL;
  *number = strtold_l(text, &end, plain);
  freelocale(plain);
  bool is_decimal = isdigit((unsigned char)text[*text == '.']) && !strpbrk(text, "xX");
  return is_decimal ? end + strspn(end, " ") : NULL;
}

/* K, M, G and T are powers of 1024, with or without B or iB. A part of a byte is dropped. */
static inline bool parse_size(const char *text, uint64_t *bytes) {
  static const char units[] = "KMGT";
  long double number = 0;
  const char *rest = parse_decimal(text, &number);
  if (!rest)
    return false;
  const char *unit = *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;
  if (unit) {
    number *= (long double)(UINT64_C(1) << 10 * (unit - units + 1));
    rest += 1 + (strcasecmp(rest + 1, "iB") == 0);
  }
  if (number >= 0x1p64L || (*rest && strcasecmp(rest, "B") != 0))
    return false;
  *bytes = (uint64_t)number;
  return true;
}

/* A number without a unit is in seconds. */
static inline bool parse_duration(const char *text, long double *seconds) {
  static const struct {
    const char *name;
    double seconds;
  } units[] = {{"", 1}, {"s", 1}, {"sec", 1}, {"ms", 1e-3}, {"m", 60}, {"min", 60}, {"h", 3600}};
  const char *rest = parse_decimal(text, seconds);
  for (size_t i = 0; rest && i < sizeof units / sizeof *units; i++) {
    if (strcasecmp(rest, units[i].name) == 0) {
      *seconds *= units[i].seconds;
      return true;
    }
  }
  return false;
}

/* For collectives and algorithms: "allreduce" and "All-Reduce" both name "all_reduce". */
static inline bool names_are_equal(const char *left, const char *right) {
  for (;; left++, right++) {
    left += strspn(left, "_-");
    right += strspn(right, "_-");
    if (tolower((unsigned char)*left) != tolower((unsigned char)*right))
      return false;
    if (!*left)
      return true;
  }
}

#endif
