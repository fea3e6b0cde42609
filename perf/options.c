#include "options.h"

#include "../src/base/parsing.h"
#include "timing.h"

#include <getopt.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define LARGEST_SIZE (UINT64_C(1) << 50)
#define MAX_OWN_RANKS 4096

enum {
  FLAG_BRIEF = UCHAR_MAX + 1,
  FLAG_COMPARE,
  FLAG_DEVICE,
  FLAG_ERRHANDLER,
  FLAG_RANKS,
  FLAG_READ_RESULT,
  FLAG_TUNE
};

#define SHORT_FLAGS ":b:e:i:f:n:w:d:o:r:c:R:J:t:g:m:N:a:z:T:u:S:M:I:K:p:y:C:x:V:G:D:h"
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
    {"nthreads", required_argument, NULL, 't'},
    {"ngpus", required_argument, NULL, 'g'},
    {"agg_iters", required_argument, NULL, 'm'},
    {"run_cycles", required_argument, NULL, 'N'},
    {"average", required_argument, NULL, 'a'},
    {"blocking", required_argument, NULL, 'z'},
    {"timeout", required_argument, NULL, 'T'},
    {"unalign", required_argument, NULL, 'u'},
    {"report_timestamps", required_argument, NULL, 'S'},
    {"memory", required_argument, NULL, 'M'},
    {"per_iter_timing", required_argument, NULL, 'I'},
    {"per_iter_skip", required_argument, NULL, 'K'},
    {"parallel_init", required_argument, NULL, 'p'},
    {"stream_null", required_argument, NULL, 'y'},
    {"report_cputime", required_argument, NULL, 'C'},
    {"cta_policy", required_argument, NULL, 'x'},
    {"device_cta_count", required_argument, NULL, 'V'},
    {"cudagraph", required_argument, NULL, 'G'},
    {"device_implementation", required_argument, NULL, 'D'},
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

struct parser {
  struct options *options;
  int nranks;
  bool has_mpi, ranks_given, min_given, step_given, root_given, wants_help;
  size_t gpus, threads;
  char error[256];
};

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
  if (end != text && !*end && min <= number && number <= max)
    return (size_t)number;
  reject(parser, "-%c takes a whole number from %d to %d, not '%s'", flag, min, max, text);
  return (size_t)min;
}

static size_t parse_bytes(struct parser *parser, int flag, const char *text) {
  uint64_t bytes = 0;
  if (parse_size(text, &bytes) && bytes <= LARGEST_SIZE)
    return bytes;
  reject(parser, "-%c takes a size such as " SIZE_EXAMPLES ", not '%s'", flag, text);
  return 0;
}

/* Returns 0 if the text is no such number. */
static int parse_ranks(const char *text) {
  char *end;
  long ranks = strtol(text, &end, 10);
  return !*end && ranks >= 1 && ranks <= MAX_OWN_RANKS ? (int)ranks : 0;
}

static bool has_launcher(void) {
  return getenv("PMIX_RANK") || getenv("PMI_RANK");
}

/* In nccl-tests, -g and -t put several ranks into a process. Here each gets a process. */
int options_own_ranks(int argc, char **argv) {
  int ranks = 0;
  int factors[] = {1, 1};
  /* The dash keeps the words in their order, for the second pass. */
  for (int flag; (flag = getopt_long(argc, argv, "-" SHORT_FLAGS, long_flags, NULL)) != -1;) {
    if (flag == FLAG_RANKS && !(ranks = parse_ranks(optarg)))
      ranks = 1;
    if (flag == 'g' || flag == 't')
      factors[flag == 't'] = parse_ranks(optarg);
  }
  optind = 0;
  int product = factors[0] * factors[1];
  return ranks || has_launcher() || product == 1 || product > MAX_OWN_RANKS ? ranks : product;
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

/* The flags of nccl-tests that few runs use. */
static void parse_rare_flag(struct parser *parser, int flag, const char *text) {
  static const enum rank_time averages[] = {TIME_OF_RANK_0, TIME_MEAN, TIME_OF_FASTEST,
                                            TIME_OF_SLOWEST};
  struct options *options = parser->options;
  switch (flag) {
  case 'g':
  case 't':
    parser->ranks_given = true;
    *(flag == 'g' ? &parser->gpus : &parser->threads) =
        parse_number(parser, flag, text, 1, MAX_OWN_RANKS);
    break;
  case 'm':
    options->group_size = parse_number(parser, flag, text, 1, INT_MAX);
    break;
  case 'N':
    options->cycles = parse_number(parser, flag, text, 0, INT_MAX);
    break;
  case 'a':
    options->rank_time = averages[parse_number(parser, flag, text, 0, 3)];
    break;
  case 'z':
    options->is_never_batched = parse_number(parser, flag, text, 0, 3);
    break;
  case 'T':
    options->timeout = text;
    if (!parse_duration(text, &(long double){0}))
      reject(parser, "-T takes seconds or a time such as 5min, not '%s'", text);
    break;
  case 'u':
    options->first_element = parse_number(parser, flag, text, 0, INT_MAX);
    break;
  case 'S':
    options->reports_timestamps = parse_number(parser, flag, text, 0, 1);
    break;
  case 'M':
    options->reports_memory = parse_number(parser, flag, text, 0, 1);
    break;
  case 'I':
    options->reports_spread = parse_number(parser, flag, text, 0, 1);
    break;
  case 'K':
    options->skipped_calls = parse_number(parser, flag, text, 0, INT_MAX);
    break;
  case 'G':
  case 'D':
    if (parse_number(parser, flag, text, 0, INT_MAX))
      reject(parser, "-%c must be 0, because ECCL has no %s", flag,
             flag == 'G' ? "calls that a CUDA graph can capture" : "kernels of its own on a GPU");
    break;
  default:
    parse_number(parser, flag, text, 0, INT_MAX);
  }
}

static void parse_flag(struct parser *parser, int flag, const char *text) {
  struct options *options = parser->options;
  switch (flag) {
  case 'b':
    parser->min_given = true;
    options->min_bytes = parse_bytes(parser, flag, text);
    break;
  case 'e':
    options->max_bytes = parse_bytes(parser, flag, text);
    break;
  case 'i':
    parser->step_given = true;
    options->step_bytes = parse_bytes(parser, flag, text);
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
    options->zero_copy = parse_number(parser, flag, text, 0, 2);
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
  case 'h':
    parser->wants_help = true;
    break;
  default:
    parse_rare_flag(parser, flag, text);
  }
}

static bool names_file(const char *word) {
  return word && *word != '-' && !collective_named(word);
}

static void parse_words(struct parser *parser, int argc, char **argv) {
  for (int flag; (flag = getopt_long(argc, argv, SHORT_FLAGS, long_flags, NULL)) != -1;) {
    if (flag == ':')
      reject(parser, "%s needs a value", argv[optind - 1]);
    else if (flag == '?' && optopt && optopt != 'h' && optopt <= UCHAR_MAX)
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
  if (!options->type || !options->reduction || options->reduction->arithmetic == SCALED_ADD ||
      options->reduction->is_function)
    reject(parser, "--tune takes one type, and one reduction other than mulsum or function");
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
  if (options->device && (options->reads_result || options->first_element))
    reject(parser, "--device cannot be combined with %s",
           options->reads_result ? "--read-result" : "-u");
  size_t per_process = parser->gpus * parser->threads;
  if (per_process > 1 && (parser->has_mpi || per_process != (size_t)parser->nranks))
    reject(parser,
           "-g and -t ask for %zu ranks in each process, which has one; give that many to the "
           "launcher or to --ranks",
           per_process);
  if (options->group_size > 1 && options->collective && options->collective->traits & ROUND_TRIP)
    reject(parser, "-m must be 1 for %s, whose answer must wait for its message",
           options->collective->name);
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
                              .group_size = 1,
                              .cycles = 1,
                              .type = element_type_named("float"),
                              .reduction = reduction_named("sum")};
  struct parser parser = {.options = options,
                          .nranks = job->nranks,
                          .has_mpi = job->mpi_version,
                          .gpus = 1,
                          .threads = 1};
  parse_words(&parser, argc, argv);
  if (parser.wants_help)
    return OPTIONS_HELP;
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
