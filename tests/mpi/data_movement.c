/* Each call runs through the bridge and through MPI itself, and all memory around the buffers must
 * come out the same. The datatypes differ between ranks, and between a rank's two buffers. */
#include "unmodified.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum movement {
  BCAST,
  GATHER,
  GATHERV,
  SCATTER,
  SCATTERV,
  ALLGATHER,
  ALLGATHERV,
  ALLTOALL,
  ALLTOALLV,
  MOVEMENTS
};

struct shape {
  MPI_Datatype type;
  int ints; /* the ints in one element: 1, 2 or 4 */
};

enum { SHAPES = 7 };

static void make_shapes(struct shape shapes[SHAPES]) {
  MPI_Datatype pair;
  MPI_Datatype shifted;
  shapes[0] = (struct shape){MPI_INT, 1};
  shapes[1] = (struct shape){MPI_2INT, 2};
  MPI_Type_contiguous(2, MPI_INT, &pair);
  MPI_Type_contiguous(2, pair, &shapes[2].type);
  shapes[2].ints = 4;
  MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &shapes[3].type);
  shapes[3].ints = 1;
  /* The next two types have no gaps, but their data is out of order or displaced. */
  MPI_Type_create_indexed_block(4, 1, (int[]){3, 2, 1, 0}, MPI_INT, &shapes[4].type);
  shapes[4].ints = 4;
  MPI_Type_create_indexed_block(1, 2, (int[]){-3}, MPI_INT, &shifted);
  MPI_Type_contiguous(1, shifted, &shapes[5].type);
  shapes[5].ints = 2;
  MPI_Type_dup(pair, &shapes[6].type);
  shapes[6].ints = 2;
  for (int i = 2; i < SHAPES; i++)
    MPI_Type_commit(&shapes[i].type);
  MPI_Type_free(&shifted);
  MPI_Type_free(&pair);
}

struct side {
  MPI_Datatype type;
  int count, counts[MAX_RANKS], displacements[MAX_RANKS];
};

struct params {
  enum movement movement;
  int root, quads; /* a block has this many times 4 ints, or from none to twice that if uneven */
  bool in_place;
  struct side send, recv;
};

/* The blocks lie backwards with gaps between them, and some lie before the base. */
static struct side describe(const struct params *params, struct shape shape) {
  int per_quad = 4 / shape.ints;
  bool is_uneven =
      params->movement == GATHERV || params->movement == SCATTERV || params->movement == ALLGATHERV;
  struct side side = {shape.type, params->quads * per_quad, {0}, {0}};
  for (int peer = 0; peer < world_size; peer++) {
    int share = (peer + params->root + (params->movement == ALLTOALLV ? world_rank : 0)) % 3;
    side.counts[peer] = share * params->quads * per_quad;
    side.displacements[peer] = (world_size / 2 - peer - 1) * (2 * params->quads + 1) * per_quad;
  }
  if (is_uneven)
    side.count = side.counts[world_rank];
  return side;
}

static void move(const struct params *params, void *send, void *recv, bool is_reference) {
  const struct side *s = &params->send;
  const struct side *r = &params->recv;
  int root = params->root;
  bool is_root = world_rank == root;
  void *own_send = params->in_place ? MPI_IN_PLACE : send;
  void *own_recv = params->in_place && is_root ? MPI_IN_PLACE : recv;
  /* MPI ignores these arguments, so the bridge must too. */
  MPI_Datatype all_send = is_root ? s->type : MPI_DATATYPE_NULL;
  MPI_Datatype all_recv = is_root ? r->type : MPI_DATATYPE_NULL;
  MPI_Datatype send_type = params->in_place ? MPI_DATATYPE_NULL : s->type;
  MPI_Comm comm = MPI_COMM_WORLD;
  switch (params->movement) {
  case BCAST:
    CALL(is_reference, MPI_Bcast, recv, r->count, r->type, root, comm);
    break;
  case GATHER:
    CALL(is_reference, MPI_Gather, is_root ? own_send : send, s->count, s->type,
         is_root ? recv : NULL, r->count, all_recv, root, comm);
    break;
  case GATHERV:
    CALL(is_reference, MPI_Gatherv, is_root ? own_send : send, s->count, s->type, recv,
         is_root ? r->counts : NULL, r->displacements, all_recv, root, comm);
    break;
  case SCATTER:
    CALL(is_reference, MPI_Scatter, is_root ? send : NULL, s->count, all_send, own_recv, r->count,
         r->type, root, comm);
    break;
  case SCATTERV:
    CALL(is_reference, MPI_Scatterv, send, is_root ? s->counts : NULL, s->displacements, all_send,
         own_recv, r->count, r->type, root, comm);
    break;
  case ALLGATHER:
    CALL(is_reference, MPI_Allgather, own_send, s->count, send_type, recv, r->count, r->type, comm);
    break;
  case ALLGATHERV:
    CALL(is_reference, MPI_Allgatherv, own_send, s->count, send_type, recv, r->counts,
         r->displacements, r->type, comm);
    break;
  case ALLTOALL:
    CALL(is_reference, MPI_Alltoall, own_send, s->count, send_type, recv, r->count, r->type, comm);
    break;
  default:
    CALL(is_reference, MPI_Alltoallv, own_send, s->counts, s->displacements, send_type, recv,
         r->counts, r->displacements, r->type, comm);
  }
}

static void compare(const struct params *params) {
  int blocks = params->movement == BCAST ? 1 : world_size;
  size_t half = 8 * (size_t)(params->quads + 1) * (size_t)(blocks + 2);
  int *memory[2];
  for (int is_reference = 0; is_reference < 2; is_reference++) {
    int *ints = memory[is_reference] = malloc(4 * half * sizeof(int));
    EXPECT(ints);
    for (int i = 0, rank = world_rank; i < (int)(4 * half); i++)
      ints[i] = i * MAX_RANKS + rank;
    move(params, ints + half, ints + 3 * half, is_reference);
  }
  if (memcmp(memory[0], memory[1], 4 * half * sizeof(int)) != 0)
    case_fail("movement %d of %d quads with root %d differs %s", params->movement, params->quads,
              params->root, params->in_place ? "in place" : "out of place");
  free(memory[0]);
  free(memory[1]);
}

void test_data_movement(void) {
  struct shape shapes[SHAPES];
  make_shapes(shapes);
  for (int round = 0; round < SHAPES + 2; round++) {
    for (int variant = 0; variant < 2 * MOVEMENTS; variant++) {
      struct params params = {
          .movement = variant / 2, .in_place = variant % 2, .root = round % world_size, .quads = 3};
      if (round >= SHAPES)
        params.quads = round == SHAPES ? 0 : 35000;
      params.send = describe(&params, shapes[(round + world_rank) % SHAPES]);
      params.recv = describe(&params, shapes[(2 * round + 3 * world_rank) % SHAPES]);
      compare(&params);
    }
  }
  for (int i = 2; i < SHAPES; i++)
    MPI_Type_free(&shapes[i].type);
}

static void broadcast_from_bottom(void) {
  static struct {
    double value;
    int index;
  } pair;
  MPI_Aint addresses[2];
  MPI_Datatype type;
  pair.value = world_rank + 0.5;
  pair.index = world_rank;
  MPI_Get_address(&pair.value, &addresses[0]);
  MPI_Get_address(&pair.index, &addresses[1]);
  MPI_Type_create_struct(2, (int[]){1, 1}, addresses, (MPI_Datatype[]){MPI_DOUBLE, MPI_INT}, &type);
  MPI_Type_commit(&type);
  if (world_rank == 0)
    SERVED(MPI_Bcast(&pair, 1, MPI_DOUBLE_INT, 1, MPI_COMM_WORLD));
  else
    SERVED(MPI_Bcast(MPI_BOTTOM, 1, type, 1, MPI_COMM_WORLD));
  EXPECT(pair.value == 1.5 && pair.index == 1);
  MPI_Type_free(&type);
}

/* The bridge passes these read-only buffers to ECCL as in-place receive buffers. */
static void send_from_read_only_memory(void) {
  enum { BLOCK = 200000 };
  static char received[BLOCK];
  size_t bytes = (size_t)BLOCK * MAX_RANKS;
  char *constant = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (int count = 1; count <= BLOCK; count += BLOCK - 1) {
    for (int repeat = 0; repeat < 2; repeat++) {
      received[count - 1] = 1;
      SERVED(MPI_Bcast(world_rank ? received : constant, count, MPI_CHAR, 0, MPI_COMM_WORLD));
      EXPECT(received[count - 1] == !world_rank);
      SERVED(MPI_Scatter(constant, count, MPI_CHAR, world_rank ? received : MPI_IN_PLACE, count,
                         MPI_CHAR, 0, MPI_COMM_WORLD));
    }
  }
  munmap(constant, bytes);
}

/* Rank r's block has r + 1 ints, and its receiver allows for more, even into the next block. */
static void receive_less_than_allowed(MPI_Datatype type, int room) {
  int send[MAX_RANKS];
  int sent[MAX_RANKS];
  int rooms[MAX_RANKS];
  int starts[MAX_RANKS];
  int zeros[MAX_RANKS] = {0};
  for (int i = 0; i < MAX_RANKS; i++) {
    send[i] = 100 * world_rank + i;
    sent[i] = i + 1;
    rooms[i] = room;
    starts[i] = i * MAX_RANKS;
  }
  int gathered[2][2 * (MAX_RANKS + 1) * MAX_RANKS];
  int scattered[2][4 * MAX_RANKS];
  memset(gathered, -1, sizeof gathered);
  memset(scattered, -1, sizeof scattered);
  for (int is_reference = 0; is_reference < 2; is_reference++) {
    CALL(is_reference, MPI_Gatherv, send, world_rank + 1, MPI_INT, gathered[is_reference],
         is_reference ? sent : rooms, starts, type, 0, MPI_COMM_WORLD);
    CALL(is_reference, MPI_Scatterv, send, sent, zeros, MPI_INT, scattered[is_reference],
         is_reference ? world_rank + 1 : room, type, 1, MPI_COMM_WORLD);
  }
  EXPECT(memcmp(gathered[0], gathered[1], sizeof gathered[0]) == 0);
  EXPECT(memcmp(scattered[0], scattered[1], sizeof scattered[0]) == 0);
}

void test_odd_buffers(void) {
  MPI_Datatype spaced;
  MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
  MPI_Type_commit(&spaced);
  for (int room = MAX_RANKS; room <= 2 * MAX_RANKS; room += MAX_RANKS) {
    receive_less_than_allowed(MPI_INT, room);
    receive_less_than_allowed(spaced, room);
  }
  MPI_Type_free(&spaced);
  broadcast_from_bottom();
  send_from_read_only_memory();
}

/* Odd ranks use the large-count forms, and even ranks the plain ones. */
void test_large_counts(void) {
#if MPI_VERSION >= 4
  int counts[MAX_RANKS];
  int displacements[MAX_RANKS];
  MPI_Count large_counts[MAX_RANKS];
  MPI_Aint large_displacements[MAX_RANKS];
  for (int peer = 0; peer < world_size; peer++) {
    large_counts[peer] = counts[peer] = 1;
    large_displacements[peer] = displacements[peer] = world_size - 1 - peer;
  }
  int all[MAX_RANKS];
  int sum = 0;
  MPI_Datatype one;
  MPI_Type_contiguous_c(1, MPI_INT, &one);
  MPI_Type_commit(&one);
  if (world_rank % 2) {
    SERVED(MPI_Allgatherv_c(&world_rank, 1, one, all, large_counts, large_displacements, MPI_INT,
                            MPI_COMM_WORLD));
    SERVED(MPI_Reduce_scatter_c(all, &sum, large_counts, MPI_INT, MPI_SUM, MPI_COMM_WORLD));
  } else {
    SERVED(
        MPI_Allgatherv(&world_rank, 1, one, all, counts, displacements, MPI_INT, MPI_COMM_WORLD));
    SERVED(MPI_Reduce_scatter(all, &sum, counts, MPI_INT, MPI_SUM, MPI_COMM_WORLD));
  }
  EXPECT(sum == world_size * (world_size - 1 - world_rank));
  MPI_Type_free(&one);
#else
  case_fail("this MPI has no large-count calls");
#endif
}
