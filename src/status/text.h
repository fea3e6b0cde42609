/* Prints a survey for people, with the ranks that are alike in one line. It has no state. */
#ifndef ECCL_STATUS_TEXT_H
#define ECCL_STATUS_TEXT_H

#include "status/diagnosis.h"

#include <stdio.h>

/* `diagnosis` is only used as scratch. */
void status_print_text(FILE *file, const struct survey *survey, struct diagnosis *diagnosis);

#endif
