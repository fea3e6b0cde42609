/* Reads a small text file, whichever editor or system saved it. Used for the tuning file. It has no
 * state, and needs no lock. */
#ifndef ECCL_BASE_TEXT_FILE_H
#define ECCL_BASE_TEXT_FILE_H

#include "base/error.h"

/* Accepts UTF-8, UTF-16 or any 8-bit superset of ASCII, with any kind of line end. `*text` gets
 * only printable ASCII, tabs and '\n': other blank characters become spaces, and the rest '?'. An
 * error names the `setting` that held the path. The caller frees `*text`. */
ecclResult_t text_file_read(const char *setting, const char *path, char **text,
                            struct error *error);

#endif
