/* Makes any bytes safe to put in a JSON string or to show on a terminal. It has no state. */
#ifndef ECCL_BASE_ESCAPE_H
#define ECCL_BASE_ESCAPE_H

/* The size that `bytes` of any text can reach when escaped. */
#define ESCAPED_SIZE(bytes) (6 * (bytes))

/* Escapes quotes, backslashes and control characters, and replaces what is not UTF-8. Returns
 * `escaped`. */
const char *escape_text(char *escaped, const char *text);

#endif
