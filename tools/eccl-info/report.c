#include "report.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A link is slow if it is this many times worse than the good links that are comparable with it.
 * The factor for latency is larger, because latency varies fourfold between the cores of one
 * healthy host. */
#define SLOW_BANDWIDTH_FACTOR 4
#define SLOW_LATENCY_FACTOR 10

enum rating { GOOD, SLOW, BROKEN, UNKNOWN, RATINGS };

struct entry {
  int ranks[2];
  bool is_local;
  const struct link *link;
  enum rating rating;
  double typical_seconds, typical_bytes_per_second;
};

struct report {
  const struct host_name *hosts;
  struct entry *entries;
  size_t count;
};

static const char *host_of(const struct report *report, int rank) {
  return *report->hosts[rank].text ? report->hosts[rank].text : "?";
}

static bool share_a_host(const struct report *report, int a, int b) {
  return a == b || (*report->hosts[a].text && strcmp(host_of(report, a), host_of(report, b)) == 0);
}

static void list_entries(struct report *report, int size, const struct link *links) {
  static const enum rating ratings[] = {[LINK_UNTESTED] = UNKNOWN,
                                        [LINK_WORKS] = GOOD,
                                        [LINK_FAILED] = BROKEN,
                                        [LINK_CORRUPTS] = BROKEN};
  for (int a = 0; a < size; a++) {
    for (int b = a + 1; b < size; b++) {
      /* Either end may have reported the link, and the worse state counts. */
      const struct link *from_a = &links[(size_t)a * (size_t)size + (size_t)b];
      const struct link *from_b = &links[(size_t)b * (size_t)size + (size_t)a];
      const struct link *link = from_b->state > from_a->state ? from_b : from_a;
      report->entries[report->count++] = (struct entry){.ranks = {a, b},
                                                        .is_local = share_a_host(report, a, b),
                                                        .link = link,
                                                        .rating = ratings[link->state]};
    }
  }
}

/* ---- Finding slow links ---- */

static int compare_numbers(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static bool are_comparable(const struct entry *a, const struct entry *b) {
  return b->link->state == LINK_WORKS && a->is_local == b->is_local &&
         strcmp(a->link->transport, b->link->transport) == 0;
}

/* Takes the better quartile rather than the median, because one bad host out of three slows two of
 * the three links. */
static double typical_cost(const struct report *report, const struct entry *kind, bool per_byte,
                           double *costs) {
  size_t count = 0;
  for (const struct entry *entry = kind; entry < report->entries + report->count; entry++)
    if (are_comparable(kind, entry))
      costs[count++] = per_byte ? 1 / entry->link->bytes_per_second : entry->link->seconds_one_way;
  qsort(costs, count, sizeof *costs, compare_numbers);
  return costs[(count - 1) / 4];
}

static void find_slow(struct report *report, double *costs) {
  const struct entry *end = report->entries + report->count;
  for (struct entry *kind = report->entries; kind < end; kind++) {
    if (kind->rating != GOOD || kind->typical_seconds > 0)
      continue;
    double seconds = typical_cost(report, kind, false, costs);
    double bytes_per_second = 1 / typical_cost(report, kind, true, costs);
    for (struct entry *entry = kind; entry < end; entry++) {
      if (!are_comparable(kind, entry))
        continue;
      entry->typical_seconds = seconds;
      entry->typical_bytes_per_second = bytes_per_second;
      if (entry->link->seconds_one_way > SLOW_LATENCY_FACTOR * seconds ||
          entry->link->bytes_per_second * SLOW_BANDWIDTH_FACTOR < bytes_per_second)
        entry->rating = SLOW;
    }
  }
}

/* ---- Printing ---- */

static void print_entry(const struct report *report, const struct entry *entry) {
  const struct link *link = entry->link;
  for (int end = 0; end < 2; end++)
    printf("%5d  %-16s", entry->ranks[end], host_of(report, entry->ranks[end]));
  printf(" %-9s", *link->transport ? link->transport : "?");
  if (link->state == LINK_WORKS)
    printf(" %10.2f %10.3f", 1e6 * link->seconds_one_way, 1e-9 * link->bytes_per_second);
  else
    printf(" %10s %10s", "-", "-");
  if (entry->rating == SLOW)
    printf("  SLOW: others do %.2f us and %.3f GB/s", 1e6 * entry->typical_seconds,
           1e-9 * entry->typical_bytes_per_second);
  else if (entry->rating == BROKEN)
    printf("  BROKEN: %s",
           link->state == LINK_CORRUPTS ? "wrong data" : ecclGetErrorString(link->failure));
  else if (entry->rating == UNKNOWN)
    printf("  UNKNOWN: rank 0 reaches neither end");
  putchar('\n');
}

static bool is_end_of_all(const struct report *report, enum rating rating, int rank, bool as_host) {
  for (const struct entry *entry = report->entries; entry < report->entries + report->count;
       entry++) {
    bool is_an_end = false;
    for (int end = 0; end < 2; end++)
      is_an_end |=
          as_host ? share_a_host(report, entry->ranks[end], rank) : entry->ranks[end] == rank;
    if (entry->rating == rating && !is_an_end)
      return false;
  }
  return true;
}

/* Names the rank or host that all links with this rating have in common, if there is one. */
static void print_common_end(const struct report *report, enum rating rating, const char *adjective,
                             size_t count) {
  const struct entry *first = report->entries;
  while (first->rating != rating)
    first++;
  if (count == 1) {
    printf("The link between rank %d on %s and rank %d on %s is %s.\n", first->ranks[0],
           host_of(report, first->ranks[0]), first->ranks[1], host_of(report, first->ranks[1]),
           adjective);
    return;
  }
  for (int as_host = 0; as_host < 2; as_host++) {
    bool in_all[] = {is_end_of_all(report, rating, first->ranks[0], as_host),
                     is_end_of_all(report, rating, first->ranks[1], as_host)};
    int rank = first->ranks[in_all[1]];
    if (in_all[0] && in_all[1] && !first->is_local)
      printf("Every %s link is between %s and %s.\n", adjective, host_of(report, first->ranks[0]),
             host_of(report, rank));
    else if (in_all[0] == in_all[1])
      continue;
    else if (as_host)
      printf("Every %s link leads to %s.\n", adjective, host_of(report, rank));
    else
      printf("Every %s link leads to rank %d on %s.\n", adjective, rank, host_of(report, rank));
    return;
  }
}

static bool print_all(const struct report *report) {
  size_t counts[RATINGS] = {0};
  printf("%5s  %-16s%5s  %-16s %-9s %10s %10s\n", "rank", "host", "rank", "host", "transport",
         "latency/us", "GB/s");
  for (size_t i = 0; i < report->count; i++) {
    print_entry(report, &report->entries[i]);
    counts[report->entries[i].rating]++;
  }
  printf("\nLinks: %zu good, %zu slow, %zu broken, %zu unknown\n", counts[GOOD], counts[SLOW],
         counts[BROKEN], counts[UNKNOWN]);
  if (counts[SLOW])
    print_common_end(report, SLOW, "slow", counts[SLOW]);
  if (counts[BROKEN])
    print_common_end(report, BROKEN, "broken", counts[BROKEN]);
  return !counts[BROKEN] && !counts[UNKNOWN];
}

bool report_print(int size, const struct host_name *hosts, const struct link *links) {
  size_t pairs = (size_t)size * (size_t)(size - 1) / 2;
  struct report report = {.hosts = hosts, .entries = calloc(pairs, sizeof *report.entries)};
  double *costs = calloc(pairs, sizeof *costs);
  bool is_ok = report.entries && costs;
  if (is_ok) {
    list_entries(&report, size, links);
    find_slow(&report, costs);
    is_ok = print_all(&report);
  } else {
    fputs("eccl-info: out of memory\n", stderr);
  }
  free(report.entries);
  free(costs);
  return is_ok;
}
