/* Prints the results as a table on standard output. The sweep calls it on rank 0, and it has no
 * state. The columns of nccl-tests come first, so that parsers of that table still work. */
#ifndef ECCL_PERF_TABLE_H
#define ECCL_PERF_TABLE_H

#include "results.h"

void table_begin(const struct run_info *info);
void table_add(const struct run_info *info, const struct result_row *row);
void table_end(const struct run_info *info, const struct summary *summary);

#endif
