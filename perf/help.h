/* The text of eccl-perf --help. */
#ifndef ECCL_PERF_HELP_H
#define ECCL_PERF_HELP_H

void help_print(void);

#endif
