/* Shared by the tests of how the ofi transport is chosen, and of what happens when it fails. */
#ifndef ECCL_TESTS_OFI_HELPERS_H
#define ECCL_TESTS_OFI_HELPERS_H

#include <eccl.h>
#include <stddef.h>

/* Puts each rank on a host of its own, and leaves the transport to the library. */
void use_default_transports(void);
/* Lists a NIC in this rank's sysfs. The program must be the root of a user namespace. */
void fake_a_nic(void);
void limit_locked_memory(size_t bytes);

void check_transport(ecclComm_t comm, int peer, const char *expected);
/* Runs short and long collectives and messages. */
void check_calls(ecclComm_t comm);
/* How often the text is in the log that all ranks share. */
int count_in_log(const char *text);
/* All ranks call it. The job must have given one warning, which has these words. */
void check_one_warning(const char *words);
/* All ranks call it. Joining must fail, with these words. */
void check_join_fails(const char *words);

#endif
