/* What one link between two ranks can do. */
#ifndef ECCL_INFO_LINK_H
#define ECCL_INFO_LINK_H

#include <eccl.h>

enum link_state { LINK_UNTESTED, LINK_WORKS, LINK_FAILED, LINK_CORRUPTS };

/* Travels between ranks. */
struct link {
  enum link_state state;
  ecclResult_t failure;
  char transport[8];
  double seconds_one_way, bytes_per_second;
};

/* Both ranks of `pair` call it, and get the same figures. The pair's timeout applies until they
 * have met, and is then set to `timeout_ms`. */
void link_measure(struct link *link, ecclComm_t pair, int timeout_ms);

void link_fail(struct link *link, ecclResult_t failure);

#endif
