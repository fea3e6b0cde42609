#include "status/text.h"

#include "base/escape.h"
#include "core/order.h"

#include <inttypes.h>

/* More ranks that are alike share one line. */
#define MOST_NAMED 4
/* For each condition. Thousands of ranks may each wait in a call of their own. */
#define MOST_LINES 16
#define MOST_RANGES 12
#define MOST_DELAYS 3
#define LEAST_DELAY (50 * MILLISECOND)

#define ESCAPED(text) escape_text((char[ESCAPED_SIZE(sizeof(text))]){0}, text)

struct printer {
  FILE *file;
  const struct surveyed_communicator *communicator;
  struct verdict *verdicts; /* a rank's condition becomes CONDITIONS once it has been printed */
};

static const char *plural(int count) {
  return count == 1 ? "" : "s";
}

static void print_seconds(FILE *file, int64_t time) {
  int64_t tenths = time > 0 ? (time + 50 * MILLISECOND) / (100 * MILLISECOND) : 0;
  if (tenths < 100)
    fprintf(file, "%d.%d s", (int)tenths / 10, (int)tenths % 10);
  else
    fprintf(file, "%" PRId64 " s", tenths / 10);
}

static void print_rank(const struct printer *printer, int rank) {
  char text[PEER_TEXT_SIZE];
  host_name_rank(&printer->communicator->ranks[rank].entry.host, rank, text);
  fputs(ESCAPED(text), printer->file);
}

/* ---- Ranks that are alike ---- */

struct alike {
  enum condition condition;
  const struct rank_report *first;
  int first_rank, count;
  int64_t stalled, since_finished; /* the longest, and the shortest */
  uint32_t finished;               /* the furthest */
};

static bool is_alike(const struct printer *printer, const struct alike *alike, int rank) {
  if (rank >= printer->communicator->size || printer->verdicts[rank].condition != alike->condition)
    return false;
  const struct rank_report *report = &printer->communicator->ranks[rank].report;
  return alike->condition == CONDITION_RUNNING ||
         (strcmp(report->text, alike->first->text) == 0 &&
          strcmp(report->other_communicator, alike->first->other_communicator) == 0 &&
          (alike->condition != CONDITION_BEHIND || report->finished == alike->first->finished));
}

static struct alike find_alike(const struct printer *printer, int first_rank, int end) {
  const struct rank_report *first = &printer->communicator->ranks[first_rank].report;
  struct alike alike = {printer->verdicts[first_rank].condition, first, first_rank,
                        .since_finished = NEVER, .finished = first->finished};
  for (int rank = first_rank; rank < end; rank++) {
    const struct rank_report *report = &printer->communicator->ranks[rank].report;
    if (!is_alike(printer, &alike, rank))
      continue;
    alike.count++;
    alike.stalled = report->stalled > alike.stalled ? report->stalled : alike.stalled;
    alike.since_finished = clock_earlier(alike.since_finished, report->since_finished);
    if (order_compare(report->finished, alike.finished) > 0)
      alike.finished = report->finished;
  }
  return alike;
}

/* As in " (0-3, 7)". */
static void print_ranges(const struct printer *printer, const struct alike *alike) {
  int ranges = 0;
  for (int rank = alike->first_rank; rank < printer->communicator->size; rank++) {
    if (!is_alike(printer, alike, rank))
      continue;
    if (ranges == MOST_RANGES) {
      fputs(", ...", printer->file);
      break;
    }
    fprintf(printer->file, "%s%d", ranges++ ? ", " : " (", rank);
    int start = rank;
    while (is_alike(printer, alike, rank + 1))
      rank++;
    if (rank > start)
      fprintf(printer->file, "-%d", rank);
  }
  fputc(')', printer->file);
}

static void print_last_collective(FILE *file, const struct alike *alike, const char *subject) {
  if (alike->finished)
    fprintf(file, ": %s finished collective %" PRIu32 " ", subject, alike->finished);
  else
    fputs(": no collective has finished since the communicator was created ", file);
  print_seconds(file, alike->since_finished);
  fputs(" ago", file);
}

static void print_reason_for_being_behind(FILE *file, const struct rank_report *report) {
  if (report->activity == ACTIVITY_QUEUED)
    fprintf(file, "; a stream has yet to start %s", ESCAPED(report->text));
  if (report->activity == ACTIVITY_ELSEWHERE)
    fprintf(file, "; now in communicator \"%s\", %s", ESCAPED(report->other_communicator),
            ESCAPED(report->text));
}

static void print_predicate(FILE *file, const struct alike *alike) {
  static const char *const verbs[CONDITIONS][2] = {
      [CONDITION_WAITING] = {"has waited ", "have waited "},
      [CONDITION_BEHIND] = {"is behind", "are behind"},
      [CONDITION_SILENT] = {"does not answer", "do not answer"},
      [CONDITION_DEAD] = {"has died", "have died"},
      [CONDITION_LOST] = {"is on a host that is lost", "are on hosts that are lost"},
      [CONDITION_FAILED] = {"has failed: ", "have failed: "},
      [CONDITION_LEFT] = {"has left", "have left"},
      [CONDITION_RUNNING] = {"is not held up", "are not held up"}};
  bool are_several = alike->count > 1;
  fprintf(file, " %s", verbs[alike->condition][are_several]);
  if (alike->condition == CONDITION_WAITING) {
    print_seconds(file, alike->stalled);
    fprintf(file, " in %s", ESCAPED(alike->first->text));
  } else if (alike->condition == CONDITION_FAILED) {
    fputs(ESCAPED(alike->first->text), file);
  } else if (alike->condition == CONDITION_BEHIND) {
    print_last_collective(file, alike, are_several ? "they" : "it");
    print_reason_for_being_behind(file, alike->first);
  } else if (alike->condition == CONDITION_RUNNING) {
    print_last_collective(file, alike, are_several ? "the furthest" : "it");
  }
  fputc('\n', file);
}

/* Prints the line for `rank` and those like it. A few ranks that may be at fault get one each. */
static void print_line(const struct printer *printer, int rank) {
  int size = printer->communicator->size;
  struct alike alike = find_alike(printer, rank, size);
  bool is_suspect = alike.condition >= CONDITION_BEHIND && alike.condition <= CONDITION_LOST;
  if (is_suspect && alike.count <= MOST_NAMED)
    alike = find_alike(printer, rank, rank + 1);
  fputs("  ", printer->file);
  if (alike.count == 1)
    print_rank(printer, rank);
  else
    fprintf(printer->file, "%d ranks", alike.count);
  if (alike.count > 1 && (is_suspect || 2 * alike.count <= size))
    print_ranges(printer, &alike);
  print_predicate(printer->file, &alike);
  for (int left = alike.count; left > 0; rank++) {
    if (is_alike(printer, &alike, rank)) {
      printer->verdicts[rank].condition = CONDITIONS;
      left--;
    }
  }
}

static void print_condition(const struct printer *printer, enum condition condition) {
  int lines = 0;
  int omitted = 0;
  for (int rank = 0; rank < printer->communicator->size; rank++) {
    if (printer->verdicts[rank].condition != condition)
      continue;
    if (lines++ < MOST_LINES)
      print_line(printer, rank);
    else
      omitted++;
  }
  if (omitted)
    fprintf(printer->file, "  and %d more such rank%s, which --json lists\n", omitted,
            plural(omitted));
}

/* ---- Communicators ---- */

/* Delays that are small beside the longest are noise. */
static void print_delays(const struct printer *printer) {
  int64_t least = LEAST_DELAY;
  int printed = 0;
  for (; printed < MOST_DELAYS; printed++) {
    struct verdict *worst = printer->verdicts;
    for (int rank = 1; rank < printer->communicator->size; rank++)
      if (printer->verdicts[rank].delay_caused > worst->delay_caused)
        worst = &printer->verdicts[rank];
    if (worst->delay_caused < least)
      break;
    least = worst->delay_caused / 4 > least ? worst->delay_caused / 4 : least;
    fputs(printed ? ", then for " : "  the others have waited longest for ", printer->file);
    print_rank(printer, (int)(worst - printer->verdicts));
    fputs(": ", printer->file);
    print_seconds(printer->file, worst->delay_caused);
    if (!printed) {
      fputs(" of ", printer->file);
      print_seconds(printer->file, printer->communicator->report.age);
    }
    worst->delay_caused = 0;
  }
  if (printed)
    fputc('\n', printer->file);
}

static void print_communicator(FILE *file, const struct surveyed_communicator *communicator,
                               struct diagnosis *diagnosis) {
  fprintf(file, "communicator \"%s\": ", ESCAPED(communicator->report.name));
  if (!communicator->size) {
    fprintf(file, "pid %d has waited ", communicator->pid);
    print_seconds(file, communicator->report.age);
    fputs(" for the other ranks to join\n", file);
    return;
  }
  diagnose(communicator, diagnosis);
  fprintf(file, "%d rank%s on %d host%s\n", communicator->size, plural(communicator->size),
          diagnosis->hosts, plural(diagnosis->hosts));
  struct printer printer = {file, communicator, diagnosis->ranks};
  for (enum condition condition = 0; condition < CONDITIONS; condition++)
    print_condition(&printer, condition);
  print_delays(&printer);
}

void status_print_text(FILE *file, const struct survey *survey, struct diagnosis *diagnosis) {
  LIST_FOR_EACH(struct surveyed_communicator, communicator, &survey->communicators, link) {
    print_communicator(file, communicator, diagnosis);
  }
  for (size_t i = 0; i < survey->other_count; i++)
    fprintf(file, "pid %d %s\n", survey->others[i].pid,
            survey->others[i].outcome == PROCESS_SILENT ? "does not answer"
                                                        : "runs another version of ECCL");
  if (list_empty(&survey->communicators) && !survey->other_count)
    fputs("No process of this user has a communicator on this host.\n", file);
}
