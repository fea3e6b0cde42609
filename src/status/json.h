/* Prints a survey for programs, with every rank. It has no state. */
#ifndef ECCL_STATUS_JSON_H
#define ECCL_STATUS_JSON_H

#include "status/diagnosis.h"

#include <stdio.h>

/* `diagnosis` is only used as scratch. */
void status_print_json(FILE *file, const struct survey *survey, struct diagnosis *diagnosis);

#endif
