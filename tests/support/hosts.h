/* For tests that perf/hosts.sh has started on its switch. */
#ifndef ECCL_TESTS_HOSTS_H
#define ECCL_TESTS_HOSTS_H

#include <stdbool.h>

bool has_host(int host);
/* Moves this rank into a host's network namespace. Call it before the rank has threads. */
void enter_host(int host);

/* Runs a shell command, which must succeed, on this rank's host or on the switch. */
__attribute__((format(printf, 1, 2))) void run_here(const char *format, ...);
__attribute__((format(printf, 1, 2))) void run_on_switch(const char *format, ...);

/* The hosts in the set, which has a bit for each, then reach only each other. No host sees its link
 * go down. */
void cut_off_hosts(unsigned hosts);
void reconnect_hosts(unsigned hosts);

/* Of this rank's host, with all headers. */
long long bytes_sent_by_host(void);

#endif
