/* Reads a small text file, whichever editor or system saved it. */
#ifndef ECCL_BASE_TEXT_FILE_H
#define ECCL_BASE_TEXT_FILE_H

#include "base/error.h"

/* Takes UTF-8, UTF-16 or any 8-bit superset of ASCII, and gives printable ASCII, tabs and '\n'. Any
 * other character becomes a space if it looks like one, and else '?'. An error names the `setting`
 * that held the path. Free the text with free(). */
ecclResult_t text_file_read(const char *setting, const char *path, char **text,
                            struct error *error);

#endif
