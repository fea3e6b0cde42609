/* What the parts of the strict layer share. It replaces entries in the real objects' tables. */
#ifndef ECCL_TESTS_STRICT_STRICT_H
#define ECCL_TESTS_STRICT_STRICT_H

#include "base/list.h"
#include "controls.h"

#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#define MAX_MESSAGE_BYTES 300000
#define INJECT_BYTES 192
#define SEND_DEPTH 16
#define RECEIVE_DEPTH 24

#define RULE(condition, text) ((condition) ? (void)0 : strict_abort(text))
_Noreturn void strict_abort(const char *rule);

/* Checks FI_THREAD_DOMAIN. It starts each call, and no other call may begin until its scope
 * ends. */
#define SERIALISED __attribute__((cleanup(strict_leave), unused)) int inside = strict_enter()
int strict_enter(void);
void strict_leave(const int *inside);

extern struct strict_controls strict_controls;

struct registration {
  struct fid_mr mr;
  struct list link;
  struct fid_mr *real;
  uintptr_t start, end;
  uint64_t access;
  struct fid_ep *endpoint;
  bool is_enabled;
};

void memory_intercept(struct fid_domain *domain);
/* Checks the descriptor of a local buffer. */
struct registration *memory_check(void *descriptor, const struct fid_ep *endpoint,
                                  const void *buffer, size_t bytes, uint64_t access);
bool memory_is_bound_to(const struct fid_ep *endpoint);

void transfers_intercept(struct fid_domain *domain, struct fi_info *underlying);
/* An endpoint that loses memory which its transfers use can only be closed. */
void transfers_lose(const struct registration *registration);

#endif
