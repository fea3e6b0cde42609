#include "status/json.h"

#include "base/escape.h"

#include <inttypes.h>

#define FORMAT_VERSION 1

static void print_string(FILE *file, const char *key, const char *text) {
  char escaped[ESCAPED_SIZE(STATUS_TEXT_SIZE)];
  fprintf(file, ", \"%s\": \"%s\"", key, escape_text(escaped, text));
}

/* %f would follow the program's locale. */
static void print_seconds(FILE *file, const char *key, int64_t time) {
  int64_t milliseconds = time > 0 ? time / MILLISECOND : 0;
  fprintf(file, ", \"%s\": %" PRId64 ".%03d", key, milliseconds / 1000, (int)(milliseconds % 1000));
}

static void print_report(FILE *file, const struct rank_report *report, int64_t delay_caused) {
  static const char *const text_keys[ACTIVITIES] = {[ACTIVITY_COLLECTIVE] = "call",
                                                    [ACTIVITY_MESSAGE] = "call",
                                                    [ACTIVITY_QUEUED] = "queued_call",
                                                    [ACTIVITY_ELSEWHERE] = "call",
                                                    [ACTIVITY_FAILED] = "error"};
  fprintf(file, ", \"finished_collective\": %" PRIu32, report->finished);
  print_seconds(file, "seconds_since_finished", report->since_finished);
  if (text_keys[report->activity])
    print_string(file, text_keys[report->activity], report->text);
  if (report->activity == ACTIVITY_ELSEWHERE)
    print_string(file, "other_communicator", report->other_communicator);
  if (report->awaited >= 0)
    fprintf(file, ", \"awaited_rank\": %d", report->awaited);
  print_seconds(file, "seconds_stalled", report->stalled);
  print_seconds(file, "seconds_waited", report->waited);
  print_seconds(file, "seconds_waited_for", delay_caused);
}

static void print_rank(FILE *file, int number, const struct surveyed_rank *rank,
                       const struct verdict *verdict) {
  static const char *const states[CONDITIONS] = {
      [CONDITION_WAITING] = "waiting", [CONDITION_BEHIND] = "behind",
      [CONDITION_SILENT] = "silent",   [CONDITION_DEAD] = "dead",
      [CONDITION_LOST] = "lost",       [CONDITION_FAILED] = "failed",
      [CONDITION_LEFT] = "left",       [CONDITION_RUNNING] = "running"};
  fprintf(file, "%s\n    {\"rank\": %d, \"pid\": %d", number ? "," : "", number,
          rank->entry.host.pid);
  print_string(file, "host", rank->entry.host.name);
  print_string(file, "state", states[verdict->condition]);
  if (rank->has_answered)
    print_report(file, &rank->report, verdict->delay_caused);
  fputc('}', file);
}

static void print_communicator(FILE *file, const struct surveyed_communicator *communicator,
                               const struct diagnosis *diagnosis) {
  fprintf(file, "\n  {\"size\": %d, \"hosts\": %d", communicator->size, diagnosis->hosts);
  print_string(file, "name", communicator->report.name);
  print_seconds(file, "seconds_since_created", communicator->report.age);
  if (!communicator->size)
    fprintf(file, ", \"starting_in_pid\": %d", communicator->pid);
  fputs(", \"ranks\": [", file);
  for (int rank = 0; rank < communicator->size; rank++)
    print_rank(file, rank, &communicator->ranks[rank], &diagnosis->ranks[rank]);
  fputs("]}", file);
}

void status_print_json(FILE *file, const struct survey *survey, struct diagnosis *diagnosis) {
  const char *separator = "";
  fprintf(file, "{\"version\": %d, \"communicators\": [", FORMAT_VERSION);
  LIST_FOR_EACH(struct surveyed_communicator, communicator, &survey->communicators, link) {
    diagnose(communicator, diagnosis);
    fputs(separator, file);
    print_communicator(file, communicator, diagnosis);
    separator = ",";
  }
  fputs("],\n \"other_processes\": [", file);
  for (size_t i = 0; i < survey->other_count; i++)
    fprintf(file, "%s{\"pid\": %d, \"state\": \"%s\"}", i ? ", " : "", survey->others[i].pid,
            survey->others[i].outcome == PROCESS_SILENT ? "silent" : "other version");
  fputs("]}\n", file);
}
