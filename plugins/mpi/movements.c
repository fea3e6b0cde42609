/* The collectives that only move data. They move it as bytes, so ranks may describe it differently.
 */
#include "collectives.h"
#include "communicator.h"

#include <string.h>

struct movement {
  struct communicator *on;
  int root;
  struct buffer send, recv;
  bool is_in_place; /* one of the two is then part of the other */
};

typedef ecclResult_t mover(const struct movement *movement);

/* ---- ECCL's part ---- */

static ecclResult_t broadcast(const struct movement *movement) {
  const struct buffer *own =
      movement->on->rank == movement->root ? &movement->send : &movement->recv;
  return ecclBroadcast(own->data, own->data, own->block_bytes, ecclUint8, movement->root,
                       movement->on->eccl, NULL);
}

static ecclResult_t gather(const struct movement *movement) {
  return ecclGather(movement->send.data, movement->recv.data, movement->send.block_bytes, ecclUint8,
                    movement->root, movement->on->eccl, NULL);
}

static ecclResult_t scatter(const struct movement *movement) {
  return ecclScatter(movement->send.data, movement->recv.data, movement->recv.block_bytes,
                     ecclUint8, movement->root, movement->on->eccl, NULL);
}

/* Only the root knows the counts of these two, so they are sends and receives. */
static ecclResult_t gather_uneven(const struct movement *movement) {
  const struct communicator *on = movement->on;
  const struct buffer *own = &movement->send;
  const struct buffer *all = &movement->recv;
  if (on->rank != movement->root)
    return ecclSend(own->data, own->block_bytes, ecclUint8, movement->root, on->eccl, NULL);
  if (own->block_bytes && !movement->is_in_place)
    memmove(buffer_block(all, on->rank), own->data, own->block_bytes);
  ecclGroupStart();
  for (int peer = 0; peer < on->size; peer++)
    if (peer != on->rank)
      ecclRecv(buffer_block(all, peer), all->counts[peer], ecclUint8, peer, on->eccl, NULL);
  return ecclGroupEnd();
}

static ecclResult_t scatter_uneven(const struct movement *movement) {
  const struct communicator *on = movement->on;
  const struct buffer *all = &movement->send;
  const struct buffer *own = &movement->recv;
  if (on->rank != movement->root)
    return ecclRecv(own->data, own->block_bytes, ecclUint8, movement->root, on->eccl, NULL);
  if (own->block_bytes && !movement->is_in_place)
    memmove(own->data, buffer_block(all, on->rank), own->block_bytes);
  ecclGroupStart();
  for (int peer = 0; peer < on->size; peer++)
    if (peer != on->rank)
      ecclSend(buffer_block(all, peer), all->counts[peer], ecclUint8, peer, on->eccl, NULL);
  return ecclGroupEnd();
}

static ecclResult_t all_gather(const struct movement *movement) {
  const struct buffer *send = &movement->send;
  const struct buffer *recv = &movement->recv;
  if (recv->counts)
    return ecclAllGatherV(send->data, send->block_bytes, recv->data, recv->counts, recv->offsets,
                          ecclUint8, movement->on->eccl, NULL);
  return ecclAllGather(send->data, recv->data, recv->block_bytes, ecclUint8, movement->on->eccl,
                       NULL);
}

static ecclResult_t all_to_all(const struct movement *movement) {
  const struct buffer *send = &movement->send;
  const struct buffer *recv = &movement->recv;
  if (recv->counts)
    return ecclAlltoAllv(send->data, send->counts, send->offsets, ecclUint8, recv->data,
                         recv->counts, recv->offsets, ecclUint8, movement->on->eccl, NULL);
  return ecclAlltoAll(send->data, recv->data, recv->block_bytes, ecclUint8, movement->on->eccl,
                      NULL);
}

/* ---- Running one ---- */

/* Revokes, because the other ranks are in the call and would wait for ever. */
static ecclResult_t give_up(const struct movement *movement, ecclResult_t result, const char *why) {
  ecclLog(ecclLogError, why);
  ecclCommRevoke(movement->on->eccl, 0);
  return result;
}

static ecclResult_t fail_to_convert(const struct movement *movement) {
  return give_up(movement, ecclSystemError,
                 "the MPI bridge could not copy a buffer with a derived datatype: memory ran out, "
                 "or the datatype is not committed");
}

static size_t own_bytes(const struct movement *movement, const struct buffer *buffer) {
  return buffer_block_bytes(buffer, movement->on->rank);
}

/* Makes the missing buffer of a call in place out of the other. */
static bool lend(const struct movement *movement, const struct buffer *from, struct buffer *to) {
  int first = to->blocks == 1 ? movement->on->rank : 0;
  to->data = to->blocks == 1 ? buffer_block(from, first) : from->data;
  to->block_bytes = buffer_block_bytes(from, first);
  if (to->blocks > 1) {
    to->counts = from->counts;
    to->offsets = from->offsets;
  }
  return from == &movement->send || buffer_pack(from, first, first + to->blocks);
}

static ecclResult_t prepare(struct movement *movement) {
  struct buffer *send = &movement->send;
  struct buffer *recv = &movement->recv;
  bool has_room = buffer_allocate(send);
  has_room &= buffer_allocate(recv);
  if (!has_room || !buffer_pack(send, 0, send->blocks))
    return fail_to_convert(movement);
  if (movement->is_in_place)
    return (send->layout ? lend(movement, send, recv) : lend(movement, recv, send))
               ? ecclSuccess
               : fail_to_convert(movement);
  /* ECCL takes one count for both sides, so it could not tell. */
  if (send->layout && recv->layout && own_bytes(movement, send) != own_bytes(movement, recv))
    return give_up(movement, ecclInvalidArgument,
                   "the send and receive arguments of an MPI collective describe different "
                   "amounts of data");
  return ecclSuccess;
}

static int run(struct movement *movement, mover *move) {
  ecclResult_t result = prepare(movement);
  if (result == ecclSuccess)
    result = move(movement);
  if (result == ecclSuccess && !buffer_unpack(&movement->recv))
    result = fail_to_convert(movement);
  buffer_free(&movement->send);
  buffer_free(&movement->recv);
  return bridge_conclude(movement->on->mpi, result);
}

/* ---- MPI's arguments ---- */

static bool begin(struct movement *movement, MPI_Comm comm, int root) {
  *movement = (struct movement){.on = communicator_find(comm), .root = root};
  return movement->on && root >= 0 && root < movement->on->size;
}

static bool describe(struct movement *movement, struct buffer *buffer, const struct layout *layout,
                     int blocks) {
  size_t *scratch = movement->on->scratch;
  return buffer_describe(buffer, layout, blocks,
                         buffer == &movement->send ? scratch : scratch + 2 * movement->on->size);
}

/* For the buffer of a call that MPI lets be MPI_IN_PLACE. */
static bool describe_optional(struct movement *movement, struct buffer *buffer,
                              const struct layout *layout, int blocks) {
  buffer->blocks = blocks;
  movement->is_in_place = layout->base == MPI_IN_PLACE;
  return movement->is_in_place || describe(movement, buffer, layout, blocks);
}

/* For a call in which each rank has a block of its own, and the root has those of all. */
static bool describe_rooted(struct movement *movement, struct buffer *own,
                            const struct layout *own_layout, struct buffer *all,
                            const struct layout *all_layout) {
  if (movement->on->rank != movement->root)
    return describe(movement, own, own_layout, 1);
  return describe_optional(movement, own, own_layout, 1) &&
         describe(movement, all, all_layout, movement->on->size);
}

int serve_barrier(MPI_Comm comm) {
  const struct communicator *on = communicator_find(comm);
  return on ? bridge_conclude(comm, ecclBarrier(on->eccl, NULL)) : DECLINED;
}

int serve_broadcast(const struct layout *data, int root, MPI_Comm comm) {
  struct movement movement;
  if (!begin(&movement, comm, root) ||
      !describe(&movement, movement.on->rank == root ? &movement.send : &movement.recv, data, 1))
    return DECLINED;
  return run(&movement, broadcast);
}

int serve_gather(const struct layout *send, const struct layout *recv, int root, MPI_Comm comm) {
  struct movement movement;
  if (!begin(&movement, comm, root) ||
      !describe_rooted(&movement, &movement.send, send, &movement.recv, recv))
    return DECLINED;
  return run(&movement, recv->is_uneven ? gather_uneven : gather);
}

int serve_scatter(const struct layout *send, const struct layout *recv, int root, MPI_Comm comm) {
  struct movement movement;
  if (!begin(&movement, comm, root) ||
      !describe_rooted(&movement, &movement.recv, recv, &movement.send, send))
    return DECLINED;
  return run(&movement, send->is_uneven ? scatter_uneven : scatter);
}

int serve_all_gather(const struct layout *send, const struct layout *recv, MPI_Comm comm) {
  struct movement movement;
  if (!begin(&movement, comm, 0) || !describe_optional(&movement, &movement.send, send, 1) ||
      !describe(&movement, &movement.recv, recv, movement.on->size))
    return DECLINED;
  return run(&movement, all_gather);
}

int serve_all_to_all(const struct layout *send, const struct layout *recv, MPI_Comm comm) {
  struct movement movement;
  if (!begin(&movement, comm, 0) ||
      !describe_optional(&movement, &movement.send, send, movement.on->size) ||
      !describe(&movement, &movement.recv, recv, movement.on->size))
    return DECLINED;
  return run(&movement, all_to_all);
}
