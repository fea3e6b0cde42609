#include "options.h"

#include "timing.h"

#include <ctype.h>
#include <getopt.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define LARGEST_SIZE 0x1p50
#define MAX_OWN_RANKS 4096
#define HELP_COLUMNS 80
#define DEFAULT_TUNING_PATH "eccl-tuning.txt"

enum {
  FLAG_BRIEF = UCHAR_MAX + 1,
  FLAG_COMPARE,
  FLAG_DEVICE,
  FLAG_ERRHANDLER,
  FLAG_RANKS,
  FLAG_READ_RESULT,
  FLAG_TUNE
};

#define SHORT_FLAGS ":b:e:i:f:n:w:d:o:r:c:R:J:h"
static const struct option long_flags[] = {
    {"minbytes", required_argument, NULL, 'b'},
    {"maxbytes", required_argument, NULL, 'e'},
    {"stepbytes", required_argument, NULL, 'i'},
    {"stepfactor", required_argument, NULL, 'f'},
    {"iters", required_argument, NULL, 'n'},
    {"warmup_iters", required_argument, NULL, 'w'},
    {"datatype", required_argument, NULL, 'd'},
    {"op", required_argument, NULL, 'o'},
    {"root", required_argument, NULL, 'r'},
    {"check", required_argument, NULL, 'c'},
    {"local_register", required_argument, NULL, 'R'},
    {"output_file", required_argument, NULL, 'J'},
    {"brief", no_argument, NULL, FLAG_BRIEF},
    {"compare", required_argument, NULL, FLAG_COMPARE},
    {"device", required_argument, NULL, FLAG_DEVICE},
    {"errhandler", no_argument, NULL, FLAG_ERRHANDLER},
    {"ranks", required_argument, NULL, FLAG_RANKS},
    {"read-result", no_argument, NULL, FLAG_READ_RESULT},
    {"tune", optional_argument, NULL, FLAG_TUNE},
    {"help", no_argument, NULL, 'h'},
    {.name = NULL},
};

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

struct parser {
  struct options *options;
  int nranks;
  bool has_mpi, ranks_given, min_given, step_given, root_given, wants_help;
  char error[256];
};

static void print_word(const char *word, int *column) {
  if (*column + (int)strlen(word) >= HELP_COLUMNS)
    *column = printf("\n ") - 1;
  *column += printf(" %s", word);
}

static void print_help(void) {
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

/* Keeps only the first error, because later errors may follow from it. */
__attribute__((format(printf, 2, 3))) static void reject(struct parser *parser, const char *format,
                                                         ...) {
  if (parser->error[0])
    return;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(parser->error, sizeof parser->error, format, arguments);
  va_end(arguments);
}

static size_t parse_number(struct parser *parser, int flag, const char *text, int min, int max) {
  char *end;
  long long number = strtoll(text, &end, 10);
  if (end == text || *end || number < min || number > max)
    reject(parser, "-%c takes a whole number from %d to %d, not '%s'", flag, min, max, text);
  return (size_t)number;
}

static size_t parse_size(struct parser *parser, int flag, const char *text) {
  static const char units[] = "KMG";
  char *end;
  double size = strtod(text, &end);
  const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
  if (unit) {
    size *= 1 << 10 * (unit - units + 1);
    end++;
  }
  if (toupper((unsigned char)*end) == 'B')
    end++;
  if (isdigit((unsigned char)*text) && !*end && size <= LARGEST_SIZE)
    return (size_t)size;
  reject(parser, "-%c takes a size such as 8, 64K or 1.5G, not '%s'", flag, text);
  return 0;
}

/* Returns 0 if the text is no such number. */
static int parse_ranks(const char *text) {
  char *end;
  long ranks = strtol(text, &end, 10);
  return !*end && ranks >= 1 && ranks <= MAX_OWN_RANKS ? (int)ranks : 0;
}

int options_own_ranks(int argc, char **argv) {
  int ranks = 0;
  /* The dash keeps the words in their order, for the second pass. */
  for (int flag; (flag = getopt_long(argc, argv, "-" SHORT_FLAGS, long_flags, NULL)) != -1;)
    if (flag == FLAG_RANKS && !(ranks = parse_ranks(optarg)))
      ranks = 1;
  optind = 0;
  return ranks;
}

static bool means_all(const char *text) {
  return strcasecmp(text, "all") == 0;
}

static void parse_root(struct parser *parser, const char *text) {
  struct options *options = parser->options;
  parser->root_given = true;
  options->first_root = 0;
  options->last_root = parser->nranks - 1;
  if (!means_all(text) && strcmp(text, "-1") != 0)
    options->first_root = options->last_root =
        (int)parse_number(parser, 'r', text, 0, parser->nranks - 1);
}

static void parse_flag(struct parser *parser, int flag, const char *text) {
  struct options *options = parser->options;
  switch (flag) {
  case 'b':
    parser->min_given = true;
    options->min_bytes = parse_size(parser, flag, text);
    break;
  case 'e':
    options->max_bytes = parse_size(parser, flag, text);
    break;
  case 'i':
    parser->step_given = true;
    options->step_bytes = parse_size(parser, flag, text);
    break;
  case 'f':
    parser->step_given = true;
    options->step_factor = parse_number(parser, flag, text, 1, INT_MAX);
    break;
  case 'n':
    options->timed_calls = parse_number(parser, flag, text, 1, INT_MAX);
    break;
  case 'w':
    options->warmup_calls = parse_number(parser, flag, text, 0, INT_MAX);
    break;
  case 'c':
    options->checked_calls = parse_number(parser, flag, text, 0, INT_MAX);
    break;
  case 'd':
    options->type = element_type_named(text);
    if (!options->type && !means_all(text))
      reject(parser, "unknown type '%s'", text);
    break;
  case 'o':
    options->reduction = reduction_named(text);
    if (!options->reduction && !means_all(text))
      reject(parser, "unknown reduction '%s'", text);
    break;
  case 'r':
    parse_root(parser, text);
    break;
  case 'R':
    options->zero_copy = parse_number(parser, flag, text, 0, 1);
    break;
  case 'J':
    options->json_path = text;
    break;
  case FLAG_BRIEF:
    options->is_brief = true;
    break;
  case FLAG_COMPARE:
    options->compare = true;
    options->plain = strcasecmp(text, "plain") == 0;
    if (!options->plain && strcasecmp(text, "mpi") != 0)
      reject(parser, "--compare takes 'mpi' or 'plain', not '%s'", text);
    break;
  case FLAG_DEVICE:
    options->device = text;
    break;
  case FLAG_ERRHANDLER:
    options->sets_errhandler = true;
    break;
  case FLAG_READ_RESULT:
    options->reads_result = true;
    break;
  case FLAG_RANKS:
    parser->ranks_given = true;
    if (!parse_ranks(text))
      reject(parser, "--ranks takes a whole number from 1 to %d, not '%s'", MAX_OWN_RANKS, text);
    break;
  case FLAG_TUNE:
    options->tuning_path = text ? text : DEFAULT_TUNING_PATH;
    break;
  default:
    parser->wants_help = true;
  }
}

static bool names_file(const char *word) {
  return word && *word != '-' && !collective_named(word);
}

static void parse_words(struct parser *parser, int argc, char **argv) {
  for (int flag; (flag = getopt_long(argc, argv, SHORT_FLAGS, long_flags, NULL)) != -1;) {
    if (flag == ':')
      reject(parser, "%s needs a value", argv[optind - 1]);
    else if (flag == '?' && optopt && optopt != 'h' && optopt != FLAG_ERRHANDLER)
      reject(parser, "unknown flag '-%c'", optopt);
    else if (flag == '?')
      reject(parser, "unknown flag '%s'", argv[optind - 1]);
    else if (flag == FLAG_TUNE && !optarg && names_file(argv[optind]))
      parse_flag(parser, flag, argv[optind++]);
    else
      parse_flag(parser, flag, optarg);
  }
  if (optind == argc && parser->options->tuning_path)
    return;
  if (optind == argc)
    reject(parser, "name a collective, such as all_reduce");
  else if (!(parser->options->collective = collective_named(argv[optind])))
    reject(parser, "unknown collective '%s'", argv[optind]);
  else if (optind + 1 < argc)
    reject(parser, "unexpected '%s' after the collective", argv[optind + 1]);
}

/* As in nccl-tests, a flag that the collective has no use for is ignored. */
static void fit_to_collective(struct parser *parser) {
  struct options *options = parser->options;
  unsigned traits = options->collective->traits;
  if (!(traits & (FROM_ROOT | TO_ROOT)) || (options->compare && !parser->root_given))
    options->first_root = options->last_root = NO_FIXED_ROOT;
  if (options->collective->flow == FLOW_NONE) {
    options->min_bytes = options->max_bytes = 0;
    options->type = element_type_named("float");
  }
}

static void fit_to_tuning(struct parser *parser) {
  struct options *options = parser->options;
  if (!parser->min_given)
    options->min_bytes = TUNE_MIN_BYTES;
  if (!parser->step_given)
    options->step_factor = 2;
  if (parser->nranks < 2)
    reject(parser, "--tune needs two or more ranks");
  if (options->collective && (options->collective->traits & NOT_TUNED))
    reject(parser, "%s cannot be tuned", options->collective->name);
  if (options->compare || options->json_path)
    reject(parser, "--tune cannot be combined with %s", options->compare ? "--compare" : "-J");
  if (!options->type || !options->reduction || options->reduction->arithmetic == SCALED_ADD)
    reject(parser, "--tune takes one type, and one reduction other than mulsum");
}

static void check_combination(struct parser *parser) {
  const struct options *options = parser->options;
  bool reduces = !options->collective || (options->collective->traits & REDUCES);
  if (!parser->has_mpi && (options->sets_errhandler || (options->compare && !options->plain)))
    reject(parser, "%s needs a build with MPI, and ranks that mpirun starts instead of --ranks",
           options->sets_errhandler ? "--errhandler" : "--compare mpi");
  if (options->min_bytes > options->max_bytes)
    reject(parser, "the first size (-b %zu) is above the last size (-e %zu)", options->min_bytes,
           options->max_bytes);
  if (options->plain && !options->device)
    reject(parser, "--compare plain needs --device");
  if (options->device && (options->tuning_path || options->zero_copy))
    reject(parser, "--device cannot be combined with %s", options->zero_copy ? "-R" : "--tune");
  if (options->device && options->reads_result)
    reject(parser, "--device cannot be combined with --read-result");
  if (options->step_bytes == 0 && options->step_factor == 1)
    reject(parser, "-i must be above 0");
  if (reduces && options->type && options->reduction &&
      !(options->reduction->kinds & options->type->kind))
    reject(parser, "type %s has no reduction %s", options->type->name, options->reduction->name);
}

enum options_status options_parse(struct options *options, int argc, char **argv,
                                  const struct job *job) {
  *options = (struct options){.min_bytes = DEFAULT_BYTES,
                              .max_bytes = DEFAULT_BYTES,
                              .step_bytes = 1 << 20,
                              .step_factor = 1,
                              .timed_calls = TIMING_AUTOMATIC,
                              .warmup_calls = TIMING_AUTOMATIC,
                              .checked_calls = 1,
                              .type = element_type_named("float"),
                              .reduction = reduction_named("sum")};
  struct parser parser = {.options = options, .nranks = job->nranks, .has_mpi = job->mpi_version};
  parse_words(&parser, argc, argv);
  if (parser.wants_help) {
    if (job->rank == 0)
      print_help();
    return OPTIONS_PRINTED_HELP;
  }
  if (!parser.has_mpi && !parser.ranks_given)
    reject(&parser, "this build has no MPI, so give the number of ranks with --ranks");
  if (options->tuning_path)
    fit_to_tuning(&parser);
  if (options->collective)
    fit_to_collective(&parser);
  check_combination(&parser);
  if (!parser.error[0])
    return OPTIONS_RUN;
  if (job->rank == 0)
    fprintf(stderr, "eccl-perf: %s; see eccl-perf --help\n", parser.error);
  return OPTIONS_REJECTED;
}

size_t options_next_size(const struct options *options, size_t bytes) {
  if (options->step_factor == 1)
    return bytes + options->step_bytes;
  if (bytes > options->max_bytes / options->step_factor)
    return SIZE_MAX;
  return bytes ? bytes * options->step_factor : 1;
}
