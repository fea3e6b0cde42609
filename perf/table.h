/* The table on standard output. nccl-tests' columns come first, so that its parsers still work. */
#ifndef ECCL_PERF_TABLE_H
#define ECCL_PERF_TABLE_H

#include "results.h"

void table_begin(const struct heading *heading);
void table_add(const struct heading *heading, const struct line *line);
void table_end(const struct heading *heading, const struct summary *summary);

#endif
