/* The receiver's side of a loan; see transport/ofi/channel.h.
 *
 * A frame that fits a buffer of the pool is read as soon as it is announced, so that several are on
 * their way while one is reduced. A longer one waits to be read straight to its place. */
#ifndef ECCL_TRANSPORT_OFI_FETCH_H
#define ECCL_TRANSPORT_OFI_FETCH_H

#include "transport/ofi/channel.h"

enum fetch_state {
  FETCH_PLACELESS,
  FETCH_QUEUED,
  FETCH_READING,
  FETCH_RETURNED,
  FETCH_WHOLE,
  FETCH_VOID, /* only the failure of its call can follow */
};

struct fetch {
  struct list link;
  struct list among_active; /* while queued or reading */
  struct transfer transfer;
  struct ofi_channel *ofi;
  struct loan_terms terms;
  enum fetch_state state;

  char *to;
  struct region *region;
  struct buffer_record *landing; /* if `to` is in the pool */
  size_t bytes_read, bytes_asked;
  int failures, last_failure;
  int64_t failing_since;
};

/* Adds a fetch to the channel's. False after a `broken` event. */
bool fetch_begin(struct ofi_channel *ofi, const struct loan_terms *terms);
void fetch_place(struct fetch *fetch, void *to);
void fetch_hear_verdict(struct ofi_channel *ofi, uint64_t number, enum loan_outcome outcome);
/* Frees a fetch in any state, and nothing writes to its place afterwards. The sender of one that
 * was not whole hears of the failure from the engine. */
void fetch_end(struct fetch *fetch);

/* Starts and finishes reads. Returns whether the provider has yet to take some. */
bool fetches_advance(void);
void fetches_reset(void);

#endif
