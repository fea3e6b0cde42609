#include "base/escape.h"

#include "base/numbers.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* The length of the well-formed multibyte UTF-8 sequence at `text`, or 0 if there is none. */
static size_t sequence_length(const unsigned char *text) {
  unsigned first = text[0];
  if (first < 0xc2 || first > 0xf4)
    return 0;
  size_t length = 2 + (first >= 0xe0) + (first >= 0xf0);
  for (size_t i = 1; i < length; i++)
    if ((text[i] & 0xc0) != 0x80)
      return 0;
  bool is_overlong = (first == 0xe0 && text[1] < 0xa0) || (first == 0xf0 && text[1] < 0x90);
  bool is_out_of_range = (first == 0xed && text[1] >= 0xa0) || (first == 0xf4 && text[1] >= 0x90);
  return is_overlong || is_out_of_range ? 0 : length;
}

/* Terminals also obey U+0080 to U+009F. */
static bool is_control(const unsigned char *text, size_t length) {
  return text[0] < ' ' || text[0] == 0x7f || (length == 2 && text[0] == 0xc2 && text[1] < 0xa0);
}

/* Perfetto displays \u escapes literally, so they are used only for control characters. */
const char *escape_text(char *escaped, const char *text) {
  static const char specials[] = "\"\\\n\r\t";
  static const char letters[] = "\"\\nrt";
  static const char replacement_character[] = "\xef\xbf\xbd";
  const char *start = escaped;
  for (size_t length = 0; *text; text += size_max(length, 1)) {
    const unsigned char *next = (const unsigned char *)text;
    const char *special = strchr(specials, *text);
    length = *next < 0x80 ? 1 : sequence_length(next);
    if (special)
      escaped += sprintf(escaped, "\\%c", letters[special - specials]);
    else if (is_control(next, length))
      escaped += sprintf(escaped, "\\u%04x", next[length - 1]);
    else if (length)
      escaped = mempcpy(escaped, text, length);
    else
      escaped = stpcpy(escaped, replacement_character);
  }
  *escaped = '\0';
  return start;
}
