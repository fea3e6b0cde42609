/* Prints a line for every link, and points out the broken and slow links. check.c calls it on rank
 * 0, and it has no state. */
#ifndef ECCL_INFO_REPORT_H
#define ECCL_INFO_REPORT_H

#include "link.h"

#include <stdbool.h>

/* The text is empty if the host's name is not known. */
struct host_name {
  char text[72];
};

/* `links` has a row for each rank. A row is all LINK_UNTESTED if its rank could not send it.
 * Returns false unless every link works. */
bool report_print(int size, const struct host_name *hosts, const struct link *links);

#endif
