/* Prints every link, and points out the broken and the slow. */
#ifndef ECCL_INFO_REPORT_H
#define ECCL_INFO_REPORT_H

#include "link.h"

#include <stdbool.h>

/* Empty if it is not known. */
struct host_name {
  char text[72];
};

/* `links` has a row for each rank, all untested if that rank could not send it. False unless every
 * link works. */
bool report_print(int size, const struct host_name *hosts, const struct link *links);

#endif
