/* Answers programs of this user that ask for the status, on a Unix socket that the progress thread
 * serves. The job never depends on it: whatever goes wrong here only ends an asker's connection.
 * Called by comm/; its state belongs to the library lock. */
#ifndef ECCL_STATUS_SERVER_H
#define ECCL_STATUS_SERVER_H

#include "fault/control.h"

/* Does nothing if it is open. `process_loop` must be open. */
void status_server_open(void);
void status_server_close(void);

void status_server_on_control(struct comm_shared *shared, int peer,
                              const struct control_message *message);

#endif
