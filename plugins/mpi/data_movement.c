/* The collectives that only move data. They move it as bytes, so ranks may use different datatypes
 * for the same data. */
#include "collectives.h"
#include "communicator.h"

struct movement {
  struct communicator *communicator;
  int root;
  struct buffer send, recv;
  bool is_in_place; /* one buffer is MPI_IN_PLACE, and so is a part of the other */
};

/* ---- Running a call ---- */

static ecclResult_t fail(ecclResult_t result, const char *why) {
  ecclLog(ecclLogError, why);
  return result;
}

static ecclResult_t fail_to_convert(void) {
  return fail(ecclSystemError,
              "the MPI bridge could not copy a buffer: the buffer is NULL, its datatype is "
              "not committed, or memory ran out");
}

static size_t own_bytes(const struct movement *movement, const struct buffer *buffer) {
  return buffer_block_bytes(buffer, movement->communicator->rank);
}

/* Points `to`, the MPI_IN_PLACE buffer, at its part of `from`. If `from` is a staged receive
 * buffer, that part holds the input and must be packed first. */
static bool alias_in_place(const struct movement *movement, const struct buffer *from,
                           struct buffer *to) {
  int first = to->blocks == 1 ? movement->communicator->rank : 0;
  to->data = to->blocks == 1 ? buffer_block(from, first) : from->data;
  to->block_bytes = buffer_block_bytes(from, first);
  if (to->blocks > 1) {
    to->counts = from->counts;
    to->offsets = from->offsets;
  }
  return from == &movement->send || buffer_pack(from, first, first + to->blocks);
}

/* Whether the buffers have one of ECCL's in-place layouts, although the program did not pass
 * MPI_IN_PLACE. */
static bool coincide(const struct movement *movement) {
  const struct buffer *send = &movement->send;
  const struct buffer *recv = &movement->recv;
  int rank = movement->communicator->rank;
  if (send->blocks == 1)
    return send->data == buffer_block(recv, rank);
  if (recv->blocks == 1)
    return recv->data == buffer_block(send, rank) && !buffer_overlaps_itself(send);
  return send->data == recv->data && !send->counts;
}

/* The MPI standard forbids overlapping buffers, but programs pass them and Open MPI tolerates it.
 * Staging one buffer is a local decision, which the other ranks need not know of. Returns whether
 * the buffers that ECCL gets are in place. */
static bool stage_overlaps(struct movement *movement) {
  struct buffer *send = &movement->send;
  struct buffer *recv = &movement->recv;
  if (recv->counts && buffer_overlaps_itself(recv))
    buffer_stage(recv);
  if (!ranges_overlap(send->data, send->extent, recv->data, recv->extent))
    return false;
  if (coincide(movement))
    return true;
  if (buffers_overlap(send, recv))
    buffer_stage(send->blocks > recv->blocks ? recv : send);
  return false;
}

static ecclResult_t prepare(struct movement *movement, bool may_be_shorter) {
  struct buffer *send = &movement->send;
  struct buffer *recv = &movement->recv;
  if (send->staged_bytes || recv->staged_bytes) {
    bool has_room = buffer_allocate(send);
    has_room &= buffer_allocate(recv);
    if (!has_room || !buffer_pack(send, 0, send->blocks))
      return fail_to_convert();
  }
  if (movement->is_in_place)
    return (send->args ? alias_in_place(movement, send, recv)
                       : alias_in_place(movement, recv, send))
               ? ecclSuccess
               : fail_to_convert();
  /* ECCL takes one count for both buffers, so it cannot detect this mismatch. */
  size_t sent = own_bytes(movement, send);
  size_t room = own_bytes(movement, recv);
  if (send->args && recv->args && (may_be_shorter ? sent > room : sent != room))
    return fail(ecclInvalidArgument, "the send and receive arguments of an MPI collective describe "
                                     "different amounts of data");
  return ecclSuccess;
}

static struct blocks blocks_of(const struct buffer *buffer) {
  return (struct blocks){buffer->data, buffer->counts, buffer->offsets, buffer->blocks};
}

FLATTENED static int run(struct movement *movement, enum call_kind kind) {
  struct buffer *send = &movement->send;
  struct buffer *recv = &movement->recv;
  bool is_in_place = stage_overlaps(movement) || movement->is_in_place;
  bool may_be_shorter = kind == CALL_GATHER_V || kind == CALL_SCATTER_V;
  ecclResult_t local_error = prepare(movement, may_be_shorter);
  struct call call = {.kind = kind,
                      .root = movement->root,
                      .type = ecclUint8,
                      .element_size = 1,
                      .count = own_bytes(movement, send->blocks ? send : recv),
                      .send = blocks_of(send),
                      .recv = blocks_of(recv),
                      .overwrites_input = is_in_place && send->blocks == recv->blocks,
                      .local_error = local_error};
  if (may_be_shorter && recv->staged_bytes)
    call.received = recv->counts ? recv->counts : &recv->block_bytes;
  ecclResult_t result = sequence_run(movement->communicator->sequence, &call);
  if (send->staged_bytes || recv->staged_bytes) {
    if (result == ecclSuccess && !buffer_unpack(recv))
      result = fail_to_convert();
    buffer_free(send);
    buffer_free(recv);
  }
  return bridge_report_result(movement->communicator->mpi, result);
}

/* ---- MPI's arguments ---- */

static bool begin(struct movement *movement, MPI_Comm comm, int root) {
  *movement = (struct movement){.communicator = communicator_find(comm), .root = root};
  return movement->communicator && root >= 0 && root < movement->communicator->size;
}

static bool describe(struct movement *movement, struct buffer *buffer,
                     const struct buffer_args *args, int blocks) {
  size_t *scratch = movement->communicator->scratch;
  return buffer_describe(buffer, args, blocks,
                         buffer == &movement->send ? scratch
                                                   : scratch + 2 * movement->communicator->size);
}

/* Describes a buffer that may be MPI_IN_PLACE. */
static bool describe_optional(struct movement *movement, struct buffer *buffer,
                              const struct buffer_args *args, int blocks) {
  buffer->blocks = blocks;
  movement->is_in_place = args->base == MPI_IN_PLACE;
  return movement->is_in_place || describe(movement, buffer, args, blocks);
}

/* Describes the buffers of a gather or scatter: each rank has its own block, and the root also has
 * the blocks of all ranks. */
static bool describe_rooted(struct movement *movement, struct buffer *own,
                            const struct buffer_args *own_args, struct buffer *all,
                            const struct buffer_args *all_args) {
  if (movement->communicator->rank != movement->root)
    return describe(movement, own, own_args, 1);
  return describe_optional(movement, own, own_args, 1) &&
         describe(movement, all, all_args, movement->communicator->size);
}

FLATTENED int serve_barrier(MPI_Comm comm) {
  const struct communicator *communicator = communicator_find(comm);
  static const struct call barrier = {.kind = CALL_BARRIER};
  return communicator ? bridge_report_result(comm, sequence_run(communicator->sequence, &barrier))
                      : DECLINED;
}

int serve_broadcast(const struct buffer_args *data, int root, MPI_Comm comm) {
  struct movement movement;
  if (!begin(&movement, comm, root) ||
      !describe(&movement, movement.communicator->rank == root ? &movement.send : &movement.recv,
                data, 1))
    return DECLINED;
  return run(&movement, CALL_BROADCAST);
}

int serve_gather(const struct buffer_args *send, const struct buffer_args *recv, int root,
                 MPI_Comm comm) {
  struct movement movement;
  if (!begin(&movement, comm, root) ||
      !describe_rooted(&movement, &movement.send, send, &movement.recv, recv))
    return DECLINED;
  return run(&movement, recv->is_uneven ? CALL_GATHER_V : CALL_GATHER);
}

int serve_scatter(const struct buffer_args *send, const struct buffer_args *recv, int root,
                  MPI_Comm comm) {
  struct movement movement;
  if (!begin(&movement, comm, root) ||
      !describe_rooted(&movement, &movement.recv, recv, &movement.send, send))
    return DECLINED;
  return run(&movement, send->is_uneven ? CALL_SCATTER_V : CALL_SCATTER);
}

int serve_all_gather(const struct buffer_args *send, const struct buffer_args *recv,
                     MPI_Comm comm) {
  struct movement movement;
  if (!begin(&movement, comm, 0) || !describe_optional(&movement, &movement.send, send, 1) ||
      !describe(&movement, &movement.recv, recv, movement.communicator->size))
    return DECLINED;
  return run(&movement, recv->is_uneven ? CALL_ALL_GATHER_V : CALL_ALL_GATHER);
}

int serve_all_to_all(const struct buffer_args *send, const struct buffer_args *recv,
                     MPI_Comm comm) {
  struct movement movement;
  if (!begin(&movement, comm, 0) ||
      !describe_optional(&movement, &movement.send, send, movement.communicator->size) ||
      !describe(&movement, &movement.recv, recv, movement.communicator->size))
    return DECLINED;
  return run(&movement, recv->is_uneven ? CALL_ALL_TO_ALL_V : CALL_ALL_TO_ALL);
}
