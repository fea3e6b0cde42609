/* Writes the results as JSON, in the format that docs/benchmarking.md describes. The sweep calls it
 * on rank 0. It has no state. */
#ifndef ECCL_PERF_JSON_H
#define ECCL_PERF_JSON_H

#include "results.h"

#include <stdio.h>

void json_begin(FILE *file, const struct run_info *info);
void json_add(FILE *file, const struct run_info *info, const struct result_row *row, bool is_first);
void json_end(FILE *file, const struct run_info *info, const struct summary *summary);

#endif
