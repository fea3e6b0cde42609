/* Runs every rank's plan on symbolic memory, with no more room in the channels than
 * transport/link_model.h promises.
 *
 * One order of execution stands for all orders: a step that can go on stays able to, whatever other
 * ranks do, and its result depends only on the frames that it receives. The safety of a zero-copy
 * send does depend on timing, so it is checked against what a rank can know, with vector clocks. */
#ifndef ECCL_TESTS_SIMULATION_H
#define ECCL_TESTS_SIMULATION_H

#include "collectives/hierarchy.h"
#include "plans/symbolic_buffer.h"
#include "schedule/plan.h"

#define FAULT_SIZE 200

/* Addresses are made up, and encode the buffer. A call in place has its input in SIM_OUTPUT. Each
 * scratch area is a buffer of its own, so that copies between the areas move no cursor far. */
enum { SIM_INPUT, SIM_OUTPUT, SIM_SCRATCH, SIM_BUFFERS = SIM_SCRATCH + SCRATCH_AREAS };
char *simulated_address(int buffer, size_t offset);

struct simulated_rank {
  /* Set these first. */
  struct call call;
  int host, socket;
  size_t output_start, output_end; /* offsets in SIM_OUTPUT */
  struct symbolic_buffer buffers[SIM_BUFFERS];

  /* What the run showed. */
  size_t steps;
  int peers;
  int hops;           /* the longest chain of frames that ends here */
  size_t bytes_moved; /* read from or written to a transport, or copied */
  size_t bytes_to_network, bytes_from_network;
  size_t bytes_from_other_socket; /* a frame for several ranks counts for each */
  /* The peers that it reads from, by how many levels of the hierarchy have both in one group. */
  int sources_by_level[MAX_LEVELS + 1];
  uint32_t *clock; /* the last step of each rank that this one has heard of */
};

struct simulation {
  int size;
  struct simulated_rank *ranks;
  char fault[FAULT_SIZE]; /* the first; empty if there is none */
};

/* Clocks cost a word for every rank in every frame. Without them, zero-copy sends are not
 * checked. */
void simulation_init(struct simulation *simulation, int size, bool has_clocks);
void simulation_run(struct simulation *simulation);
void simulation_free(struct simulation *simulation);

__attribute__((format(printf, 3, 4))) void simulation_fault(struct simulation *simulation, int rank,
                                                            const char *format, ...);

#endif
