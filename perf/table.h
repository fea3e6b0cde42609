/* The table on standard output. nccl-tests' columns come first, so that its parsers still work. */
#ifndef ECCL_PERF_TABLE_H
#define ECCL_PERF_TABLE_H

#include "results.h"

void table_begin(const struct run_info *info);
void table_add(const struct run_info *info, const struct result_row *row);
void table_end(const struct run_info *info, const struct summary *summary);

#endif
