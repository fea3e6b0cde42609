#include "help.h"

#include "options.h"

#include <stdio.h>
#include <string.h>

#define HELP_COLUMNS 80

static const char usage[] =
    "Usage: mpirun -n RANKS eccl-perf COLLECTIVE [FLAG]...\n"
    "       mpirun -n RANKS eccl-perf [COLLECTIVE] [FLAG]... --tune[=FILE]\n"
    "       eccl-perf --ranks RANKS COLLECTIVE [FLAG]...\n"
    "Times one of ECCL's collectives over a range of sizes, and checks its results.\n"
    "Defaults are in parentheses.\n"
    "\n"
    "  -b, --minbytes SIZE      first size; K, M and G are powers of 1024 (32M)\n"
    "  -e, --maxbytes SIZE      last size (32M)\n"
    "  -i, --stepbytes SIZE     add SIZE to get the next size (1M)\n"
    "  -f, --stepfactor N       multiply the size by N instead\n"
    "  -n, --iters N            timed calls (as many as fit in about 0.2 s)\n"
    "  -w, --warmup_iters N     untimed calls before the timed ones (20; 1 from 1M up)\n"
    "  -c, --check N            checked calls after the timed ones; 0 for none (1)\n"
    "  -d, --datatype TYPE|all  element type (float)\n"
    "  -o, --op REDUCTION|all   reduction (sum)\n"
    "  -r, --root RANK|all      root (0; with --compare it rotates with every call)\n"
    "  -R, --local_register 1   allocate the buffers with ecclMemAlloc (0)\n"
    "  -J, --output_file FILE   also write the results as JSON\n"
    "  -g, --ngpus N            without a launcher, start N times -t ranks (1)\n"
    "  -t, --nthreads N         without a launcher, start N times -g ranks (1)\n"
    "  -m, --agg_iters N        make each call a group of N (1)\n"
    "  -N, --run_cycles N       repeat the whole run; 0 for ever (1)\n"
    "  -a, --average N          time of 0: rank 0, 1: mean, 2: fastest, 3: slowest (3)\n"
    "  -z, --blocking 1|2|3     time short calls singly too, between barriers (0)\n"
    "  -T, --timeout TIME       fail a call that makes no progress for so long\n"
    "  -u, --unalign N          start the buffers N elements into their memory (0)\n"
    "  -I, --per_iter_timing 1  add the least, 99th percentile and most time (0)\n"
    "  -K, --per_iter_skip N    make N further calls before those of -I (0)\n"
    "  -S, --report_timestamps 1  add the time of day to each line (0)\n"
    "  -M, --memory 1           report the peak resident memory (0)\n"
    "  -p -y -C -x -V -G 0 -D 0   flags of nccl-tests that change nothing here\n"
    "      --ranks N            start N ranks on this host, without MPI\n"
    "      --compare mpi        alternate with MPI, and add its time and the ratio\n"
    "      --brief              time only out of place, for a quarter of the time\n"
    "      --read-result        read the result after each call, inside the timing\n"
    "      --errhandler         replace MPI's fatal error handler, so that a preloaded\n"
    "                           MPI bridge prepares to recover from errors\n"
    "      --device ADAPTOR     put the buffers on a device: cuda, opencl or a plugin\n"
    "      --compare plain      with --device: alternate with copying the buffers to\n"
    "                           the host, calling ECCL there and copying them back\n"
    "      --tune[=FILE]        time every algorithm, doubling the size from 8 bytes,\n"
    "                           and write a file for ECCL_TUNING_FILE (" DEFAULT_TUNING_PATH ")\n"
    "  -h, --help               print this text\n";

static void print_word(const char *word, int *column) {
  if (*column + (int)strlen(word) >= HELP_COLUMNS)
    *column = printf("\n ") - 1;
  *column += printf(" %s", word);
}

void help_print(void) {
  fputs(usage, stdout);
  int column = printf("\nCollectives:");
  for (const struct collective *collective = collectives; collective->name; collective++)
    print_word(collective->name, &column);
  column = printf("\nTypes:");
  for (const struct element_type *type = element_types; type->name; type++)
    print_word(type->name, &column);
  column = printf("\nReductions:");
  for (const struct reduction *reduction = reductions; reduction->name; reduction++)
    print_word(reduction->name, &column);
  putchar('\n');
}
