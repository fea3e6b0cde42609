/* Resets a module's process-wide state in the child of a fork, which inherits that state but none
 * of the threads, sockets and shared mappings that it describes. Any module may use it. */
#ifndef ECCL_BASE_FORK_H
#define ECCL_BASE_FORK_H

#include <pthread.h>

/* Starts the definition of a file's fork handler: AFTER_FORK_IN_CHILD() { ... }
 *
 * The child has only one thread. Its library lock is free again by then, because the lock's own
 * handler is registered earlier (LOCK_CONSTRUCTOR_PRIORITY in base/lock.h). */
#define AFTER_FORK_IN_CHILD()                                                                      \
  static void after_fork_in_child(void);                                                           \
  __attribute__((constructor)) static void register_fork_handler(void) {                           \
    pthread_atfork(NULL, NULL, after_fork_in_child);                                               \
  }                                                                                                \
  static void after_fork_in_child(void)

#endif
