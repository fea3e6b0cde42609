/* Runs every rank's plan on symbolic memory, with no more room in the channels than transport.h
 * promises.
 *
 * One schedule stands for all. A step that can go on stays able to, whatever other ranks do, and
 * its result depends only on the frames that it takes. Loans do depend on timing, so they are
 * checked against what a rank can know, with vector clocks. */
#ifndef ECCL_TESTS_SIMULATION_H
#define ECCL_TESTS_SIMULATION_H

#include "plans/symbolic_buffer.h"
#include "schedule/plan.h"

#define FAULT_SIZE 200

/* Addresses are made up, and tell the tape. A call in place has its input on SIM_OUTPUT. Each
 * scratch area has a tape, so that copies between them move no head far. */
enum { SIM_INPUT, SIM_OUTPUT, SIM_SCRATCH, SIM_BUFFERS = SIM_SCRATCH + SCRATCH_AREAS };
char *simulated_address(int buffer, size_t offset);

struct simulated_rank {
  /* Set these first. */
  struct call call;
  int host;
  size_t output_start, output_end; /* on SIM_OUTPUT */
  struct symbolic_buffer buffers[SIM_BUFFERS];

  /* What the run showed. */
  size_t steps;
  int peers;
  int hops;           /* the longest chain of frames that ends here */
  size_t bytes_moved; /* read from or written to a transport, or copied */
  size_t bytes_to_network, bytes_from_network;
  uint32_t *clock; /* the last step of each rank that this one has heard of */
};

struct simulation {
  int size;
  struct simulated_rank *ranks;
  char fault[FAULT_SIZE]; /* the first; empty if there is none */
};

/* Clocks cost a word for every rank in every frame. Without them, loans are not checked. */
void simulation_init(struct simulation *simulation, int size, bool has_clocks);
void simulation_run(struct simulation *simulation);
void simulation_free(struct simulation *simulation);

__attribute__((format(printf, 3, 4))) void simulation_fault(struct simulation *simulation, int rank,
                                                            const char *format, ...);

#endif
