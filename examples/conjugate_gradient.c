/* Usage: mpirun -n RANKS conjugate_gradient [SIDE]
 *
 * Solves Poisson's equation on a square grid by conjugate gradients, once with MPI's calls and once
 * with ECCL's, and compares the answers and the times. Each rank owns a strip of rows. An iteration
 * exchanges edge rows with the two neighbours and sums two dot products over all ranks. */
#include <eccl_mpi.h>

#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TOLERANCE 1e-10
#define ROUNDS 11

/* Each field has a halo of one cell. The halo holds zeros at the edge of the grid, and a
 * neighbour's row elsewhere. */
struct strip {
  int rank, ranks;
  int side, first_row, rows;
  ecclComm_t comm, above, below; /* a pair is NULL at the grid's edge */
};

struct library {
  void (*exchange_halos)(const struct strip *strip, double *field);
  double (*sum)(const struct strip *strip, double value);
};

static double *row(const struct strip *strip, double *field, int index) {
  return field + (size_t)(index + 1) * (size_t)(strip->side + 2) + 1;
}

static _Noreturn void fail(const char *why) {
  fprintf(stderr, "conjugate_gradient: %s\n", why);
  MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
  exit(EXIT_FAILURE);
}

/* ---- With MPI ---- */

static void exchange_halos_with_mpi(const struct strip *strip, double *field) {
  int above = strip->rank > 0 ? strip->rank - 1 : MPI_PROC_NULL;
  int below = strip->rank < strip->ranks - 1 ? strip->rank + 1 : MPI_PROC_NULL;
  int count = strip->side;
  MPI_Request requests[4];
  MPI_Status statuses[4];
  MPI_Irecv(row(strip, field, -1), count, MPI_DOUBLE, above, 0, MPI_COMM_WORLD, &requests[0]);
  MPI_Irecv(row(strip, field, strip->rows), count, MPI_DOUBLE, below, 0, MPI_COMM_WORLD,
            &requests[1]);
  MPI_Isend(row(strip, field, 0), count, MPI_DOUBLE, above, 0, MPI_COMM_WORLD, &requests[2]);
  MPI_Isend(row(strip, field, strip->rows - 1), count, MPI_DOUBLE, below, 0, MPI_COMM_WORLD,
            &requests[3]);
  MPI_Waitall(4, requests, statuses);
}

static double sum_with_mpi(const struct strip *strip, double value) {
  (void)strip;
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  return value;
}

/* ---- With ECCL ---- */

static void check(ecclResult_t result) {
  if (result != ecclSuccess)
    fail(ecclGetLastError(NULL));
}

static void connect_to_neighbours(struct strip *strip) {
  check(ecclCommInitFromMPI(&strip->comm, MPI_COMM_WORLD, NULL));
  if (strip->rank > 0)
    check(ecclCommPair(strip->comm, strip->rank - 1, &strip->above));
  if (strip->rank < strip->ranks - 1)
    check(ecclCommPair(strip->comm, strip->rank + 1, &strip->below));
}

/* An edge row and the halo row next to it form one buffer, whose first half belongs to the lower
 * rank of the pair. So the exchange is an all-gather in place. */
static void exchange_halo(const struct strip *strip, double *edge, double *both, ecclComm_t pair) {
  if (pair)
    check(ecclAllGather(edge - 1, both - 1, (size_t)strip->side + 2, ecclDouble, pair, NULL));
}

/* Even ranks exchange with the rank below first, and odd ranks with the rank above, so that no rank
 * waits for a chain of other ranks. */
static void exchange_halos_with_eccl(const struct strip *strip, double *field) {
  double *last = row(strip, field, strip->rows - 1);
  for (int turn = 0; turn < 2; turn++) {
    if (turn == strip->rank % 2)
      exchange_halo(strip, last, last, strip->below);
    else
      exchange_halo(strip, row(strip, field, 0), row(strip, field, -1), strip->above);
  }
}

static double sum_with_eccl(const struct strip *strip, double value) {
  check(ecclAllReduce(&value, &value, 1, ecclDouble, ecclSum, strip->comm, NULL));
  return value;
}

/* ---- The solver ---- */

struct solver {
  struct library library;
  double *solution, *residual, *direction, *product;
  int iterations;
};

static size_t cells_of(const struct strip *strip) {
  return (size_t)(strip->rows + 2) * (size_t)(strip->side + 2);
}

static struct solver make_solver(const struct strip *strip, struct library library) {
  size_t cells = cells_of(strip);
  double *fields = calloc(4 * cells, sizeof *fields);
  if (!fields)
    fail("out of memory");
  return (struct solver){library, fields, fields + cells, fields + 2 * cells, fields + 3 * cells,
                         0};
}

/* The solution from which the problem is built. It is 0 on the edge of the grid. */
static double exact_solution(const struct strip *strip, int row_index, int column) {
  double x = (column + 1.0) / (strip->side + 1);
  double y = (strip->first_row + row_index + 1.0) / (strip->side + 1);
  return x * (1 - x) * y * (1 - y) * exp(x + 2 * y);
}

/* Applies the five-point Laplacian, and returns this strip's part of the dot product of `from` and
 * `to`. */
static double apply_laplacian(const struct strip *strip, double *from, double *to) {
  double dot = 0;
  for (int i = 0; i < strip->rows; i++) {
    const double *above = row(strip, from, i - 1);
    const double *here = row(strip, from, i);
    const double *below = row(strip, from, i + 1);
    double *result = row(strip, to, i);
    for (int j = 0; j < strip->side; j++) {
      result[j] = 4 * here[j] - here[j - 1] - here[j + 1] - above[j] - below[j];
      dot += here[j] * result[j];
    }
  }
  return dot;
}

/* Moves along the direction, and returns this strip's part of the new residual's square. */
static double advance(const struct strip *strip, const struct solver *solver, double step) {
  double square = 0;
  for (size_t i = (size_t)strip->side + 2; i < cells_of(strip) - (size_t)strip->side - 2; i++) {
    solver->solution[i] += step * solver->direction[i];
    solver->residual[i] -= step * solver->product[i];
    square += solver->residual[i] * solver->residual[i];
  }
  return square;
}

static void set_up_problem(const struct strip *strip, const struct solver *solver) {
  memset(solver->solution, 0, 4 * cells_of(strip) * sizeof(double));
  for (int i = -1; i <= strip->rows; i++)
    for (int j = 0; j < strip->side; j++)
      row(strip, solver->direction, i)[j] = exact_solution(strip, i, j);
  apply_laplacian(strip, solver->direction, solver->residual);
  memcpy(solver->direction, solver->residual, cells_of(strip) * sizeof(double));
}

static void solve(const struct strip *strip, struct solver *solver) {
  const struct library *library = &solver->library;
  double square = library->sum(strip, advance(strip, solver, 0));
  double goal = TOLERANCE * TOLERANCE * square;
  for (solver->iterations = 0; square > goal; solver->iterations++) {
    library->exchange_halos(strip, solver->direction);
    double step =
        square / library->sum(strip, apply_laplacian(strip, solver->direction, solver->product));
    double previous = square;
    square = library->sum(strip, advance(strip, solver, step));
    for (size_t i = 0; i < cells_of(strip); i++)
      solver->direction[i] = solver->residual[i] + square / previous * solver->direction[i];
  }
}

/* ---- Comparing the two ---- */

static double max_over_ranks(double value) {
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return value;
}

static double time_an_iteration(const struct strip *strip, struct solver *solver) {
  set_up_problem(strip, solver);
  MPI_Barrier(MPI_COMM_WORLD);
  double start = MPI_Wtime();
  solve(strip, solver);
  return max_over_ranks(MPI_Wtime() - start) / solver->iterations;
}

/* Returns the largest difference from `other`, or from the exact solution if `other` is NULL. */
static double distance(const struct strip *strip, double *solution, double *other) {
  double largest = 0;
  for (int i = 0; i < strip->rows; i++) {
    for (int j = 0; j < strip->side; j++) {
      double gap = row(strip, solution, i)[j] -
                   (other ? row(strip, other, i)[j] : exact_solution(strip, i, j));
      largest = isnan(gap) ? INFINITY : fmax(largest, fabs(gap));
    }
  }
  return max_over_ranks(largest);
}

static int compare_numbers(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double values[ROUNDS]) {
  qsort(values, ROUNDS, sizeof *values, compare_numbers);
  return values[ROUNDS / 2];
}

static bool compare(const struct strip *strip) {
  enum { WITH_MPI, WITH_ECCL };
  struct solver solvers[] = {
      make_solver(strip, (struct library){exchange_halos_with_mpi, sum_with_mpi}),
      make_solver(strip, (struct library){exchange_halos_with_eccl, sum_with_eccl})};
  double times[2][ROUNDS];
  double ratios[ROUNDS];
  /* The libraries take turns to go first, so that a change in the machine's speed affects both. */
  for (int round = 0; round < ROUNDS; round++) {
    for (int turn = round; turn < round + 2; turn++)
      times[turn % 2][round] = time_an_iteration(strip, &solvers[turn % 2]);
    ratios[round] = times[WITH_MPI][round] / times[WITH_ECCL][round];
  }

  double gap = distance(strip, solvers[WITH_ECCL].solution, solvers[WITH_MPI].solution);
  bool agree = gap < 1e-7;
  for (int i = 0; i < 2; i++) {
    double error = distance(strip, solvers[i].solution, NULL);
    agree &= error < 1e-7;
    if (strip->rank == 0)
      printf("%-4s %d iterations of %.2f us, error %.1e\n", i == WITH_MPI ? "MPI" : "ECCL",
             solvers[i].iterations, 1e6 * median(times[i]), error);
    free(solvers[i].solution);
  }
  if (strip->rank == 0)
    printf("The solutions %s, %.1e apart. MPI's time over ECCL's is %.2f.\n",
           agree ? "agree" : "are WRONG", gap, median(ratios));
  return agree;
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  struct strip strip = {0};
  MPI_Comm_rank(MPI_COMM_WORLD, &strip.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &strip.ranks);
  char *end = "";
  long side = argc > 1 ? strtol(argv[1], &end, 10) : 64;
  if (argc > 2 || *end || side < strip.ranks || side > 100000)
    fail("the only argument is the grid's side, between the number of ranks and 100000");
  strip.side = (int)side;
  strip.first_row = (int)(side * strip.rank / strip.ranks);
  strip.rows = (int)(side * (strip.rank + 1) / strip.ranks) - strip.first_row;

  connect_to_neighbours(&strip);
  bool agree = compare(&strip);
  check(ecclCommDestroy(strip.comm));
  MPI_Finalize();
  return agree ? EXIT_SUCCESS : EXIT_FAILURE;
}
