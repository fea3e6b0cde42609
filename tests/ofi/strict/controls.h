/* The strict layer is a libfabric.so.1 that stands in front of the real one, and makes its tcp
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
  STRICT_OVERRUN_QUEUE,
  STRICT_HOLD_READS,   /* reads start only once the fault is cleared */
  STRICT_ADD_FORGERY,  /* each message follows a copy with a wrong first and last byte */
  STRICT_CORRUPT_BYTE, /* the messages that are sent have 0xff at `corrupt_offset` */
};

struct strict_controls {
  _Atomic enum strict_fault fault;
  atomic_int corrupt_offset;
  /* What the layer has seen. */
  atomic_int nic_number, registrations, open_registrations, reads_held;
  atomic_size_t bytes_sent, bytes_read;
};

#endif
