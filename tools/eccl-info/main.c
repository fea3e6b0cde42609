#include "check.h"
#include "host.h"

#include <eccl.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define EXIT_USAGE 2
#define MAX_TIMEOUT_SECONDS 86400

static const char usage[] =
    "Usage: eccl-info\n"
    "       eccl-info --status [--json]\n"
    "       LAUNCHER eccl-info --check [--timeout SECONDS]\n"
    "\n"
    "The first form prints what ECCL finds on this host, and its settings.\n"
    "\n"
    "  -s, --status           show what the ranks of your running jobs are doing\n"
    "  -j, --json             show that as JSON\n"
    "  -c, --check            test and time the link between every pair of ranks\n"
    "  -t, --timeout SECONDS  how long a link may stay silent before it counts as broken (10)\n"
    "  -h, --help             print this text\n"
    "\n"
    "The exit status is 1 for a bad setting or a broken link, and 2 for a bad command line.\n";

static int usage_error(void) {
  fputs("Try eccl-info --help.\n", stderr);
  return EXIT_USAGE;
}

static bool parse_timeout(const char *text, int *timeout_ms) {
  char *end = NULL;
  double seconds = strtod(text, &end);
  bool is_valid = !*end && seconds >= 0.001 && seconds <= MAX_TIMEOUT_SECONDS;
  if (is_valid)
    *timeout_ms = (int)(1000 * seconds);
  else
    fprintf(stderr, "eccl-info: --timeout cannot be \"%s\": it accepts seconds, from 0.001 to %d\n",
            text, MAX_TIMEOUT_SECONDS);
  return is_valid;
}

int main(int argc, char **argv) {
  static const struct option options[] = {
      {"check", no_argument, NULL, 'c'}, {"status", no_argument, NULL, 's'},
      {"json", no_argument, NULL, 'j'},  {"timeout", required_argument, NULL, 't'},
      {"help", no_argument, NULL, 'h'},  {0}};
  bool checks = false;
  bool shows_status = false;
  ecclJobStatusFormat_t format = ecclJobStatusText;
  int timeout_ms = 10000;
  for (int option = 0; (option = getopt_long(argc, argv, "csjt:h", options, NULL)) != -1;) {
    if (option == 'h') {
      fputs(usage, stdout);
      return EXIT_SUCCESS;
    }
    if (option == 'c')
      checks = true;
    else if (option == 's')
      shows_status = true;
    else if (option == 'j')
      format = ecclJobStatusJson;
    else if (option != 't' || !parse_timeout(optarg, &timeout_ms))
      return usage_error();
  }
  if (optind < argc) {
    fprintf(stderr, "eccl-info: unexpected argument \"%s\"\n", argv[optind]);
    return usage_error();
  }
  if (shows_status ? checks : format == ecclJobStatusJson) {
    fputs(shows_status ? "eccl-info: --status and --check exclude each other\n"
                       : "eccl-info: --json needs --status\n",
          stderr);
    return usage_error();
  }
  if (shows_status)
    return ecclWriteJobStatus(STDOUT_FILENO, format) ? EXIT_FAILURE : EXIT_SUCCESS;
  return (checks ? check_links(timeout_ms) : host_describe()) ? EXIT_SUCCESS : EXIT_FAILURE;
}
