#include "stream/p2p_group.h"

#include "core/progress.h"
#include "p2p/p2p.h"

int mail_carry(struct ecclComm *comm, struct p2p_args *args, int count) {
  struct error error;
  if (comm_check_usable(comm, &error) || progress_check_may_block(&error))
    return count;
  /* The sends go first. After one that the courier cannot carry, the rest must keep their order. */
  int sent_until = 0;
  while (sent_until < count &&
         (!args[sent_until].sends || p2p_try(comm->context, &args[sent_until])))
    sent_until++;
  int left = 0;
  for (int i = 0; i < count; i++) {
    bool is_done = args[i].sends ? i < sent_until
                                 : sent_until == count && !left && p2p_try(comm->context, &args[i]);
    if (!is_done)
      args[left++] = args[i];
  }
  return left;
}

void mail_describe(const struct p2p_args *args, struct ecclComm *comm, struct ecclStream *stream,
                   struct operation *operation) {
  operation->comm = comm;
  operation->stream = stream;
  operation->request.kind = args->sends ? REQUEST_SEND : REQUEST_RECEIVE;
  operation->request.args = *args;
}
