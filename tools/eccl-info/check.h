/* Tests the link between every pair of the ranks that a launcher started. */
#ifndef ECCL_INFO_CHECK_H
#define ECCL_INFO_CHECK_H

#include <stdbool.h>

/* Rank 0 prints the findings. It alone returns false for a broken link: a launcher that saw another
 * rank fail would end rank 0 before it had printed them. */
bool check_links(int timeout_ms);

#endif
