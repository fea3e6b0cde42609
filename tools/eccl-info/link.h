/* Measures the latency and bandwidth of the link between two ranks, and checks the data. check.c
 * calls it for one link at a time, so its message buffers are static. */
#ifndef ECCL_INFO_LINK_H
#define ECCL_INFO_LINK_H

#include <eccl.h>

enum link_state { LINK_UNTESTED, LINK_WORKS, LINK_FAILED, LINK_CORRUPTS };

/* Ranks send this struct to rank 0 as bytes. */
struct link {
  enum link_state state;
  ecclResult_t failure;
  char transport[8];
  double seconds_one_way, bytes_per_second;
};

/* Both ranks of `pair` call this, and get the same figures. The pair's current timeout applies
 * until both ranks have arrived, and `timeout_ms` applies afterwards. */
void link_measure(struct link *link, ecclComm_t pair, int timeout_ms);

void link_fail(struct link *link, ecclResult_t failure);

#endif
