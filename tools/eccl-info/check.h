/* The --check mode: tests the link between every pair of the ranks that a launcher started. main.c
 * calls it once. eccl-info has one thread, so nothing in it takes a lock. */
#ifndef ECCL_INFO_CHECK_H
#define ECCL_INFO_CHECK_H

#include <stdbool.h>

/* Rank 0 prints the results, and only rank 0 returns false for a broken link. A launcher that saw
 * another rank fail would kill rank 0 before it had finished printing. */
bool check_links(int timeout_ms);

#endif
