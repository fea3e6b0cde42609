/* The strict layer is a libfabric.so.1 that stands in front of the real one, and makes its TCP
 * provider as demanding as verbs, efa, cxi and psm3 together. A broken rule aborts the process.
 * Tests find these controls with dlsym. */
#ifndef ECCL_TESTS_STRICT_CONTROLS_H
#define ECCL_TESTS_STRICT_CONTROLS_H

#include <stdatomic.h>

/* NIC N is the PCI device 0000:0N:00.0, from 1 on. */
#define STRICT_NICS 4

enum strict_fault {
  STRICT_NO_FAULT,
  STRICT_FAIL_SENDS,
  STRICT_FAIL_READS,
  STRICT_FAIL_REGISTRATIONS,
  STRICT_FAIL_ENDPOINTS,
  STRICT_OVERRUN_QUEUE,
  STRICT_NEVER_CONNECT, /* as ofi_rxm without a route: sends, writes and reads are refused */
  STRICT_REFUSE_READS,
  STRICT_HOLD_READS,    /* reads start only once the fault is cleared */
  STRICT_HOLD_ALL,      /* and so do sends and writes */
  STRICT_HOLD_ARRIVALS, /* receives complete only once the fault is cleared */
  STRICT_ADD_FORGERY,   /* each message follows a copy with a wrong first and last byte */
  STRICT_CORRUPT_BYTE,  /* the messages that are sent have 0xff at `corrupt_offset` */
};

struct strict_controls {
  _Atomic enum strict_fault fault;
  atomic_int corrupt_offset;
  atomic_bool has_reliable_reads;    /* otherwise some fail at random */
  atomic_bool lacks_write_data;      /* as cxi */
  atomic_bool caches_registrations;  /* as verbs by default, which then asks for write access */
  atomic_bool obeys_limit;           /* RLIMIT_MEMLOCK, as a card does */
  atomic_int networks[STRICT_NICS];  /* NICs with different numbers have different fabric names */
  const char *_Atomic hardware_name; /* the provider's name when it is found as hardware */
  /* What the layer has seen. */
  atomic_int nic_number, endpoints, registrations, open_registrations, reads_held, injects, writes;
  atomic_size_t bytes_sent, bytes_written, bytes_read;
  atomic_size_t pinned_bytes, most_pinned_bytes;
};

#endif
