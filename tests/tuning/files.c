#include "tuning/files.h"

#include "support/check.h"
#include "support/job.h"

#include <dirent.h>
#include <unistd.h>

static char folder[] = P_tmpdir "/eccl-test-XXXXXX";

void folder_enter(void) {
  if (my_rank == 0)
    CHECK(mkdtemp(folder));
  job_broadcast(folder, sizeof folder);
  CHECK_EQUAL(chdir(folder), 0);
}

void folder_remove(void) {
  DIR *entries = opendir(folder);
  CHECK(entries);
  for (const struct dirent *entry; (entry = readdir(entries));)
    if (entry->d_name[0] != '.')
      CHECK_EQUAL(unlink(entry->d_name), 0);
  closedir(entries);
  CHECK_EQUAL(rmdir(folder), 0);
}

void file_write(const char *path, const void *data, size_t bytes) {
  FILE *file = fopen(path, "wb");
  CHECK(file);
  CHECK_EQUAL(fwrite(data, 1, bytes, file), bytes);
  CHECK_EQUAL(fclose(file), 0);
}

static const json_t *member_of(const json_t *event, const char *key) {
  const json_t *own = json_object_get(event, key);
  return own ? own : json_object_get(json_object_get(event, "args"), key);
}

const char *text_of(const json_t *event, const char *key) {
  if (!json_is_string(member_of(event, key)))
    FAIL("no text \"%s\" in %s", key, event ? json_dumps(event, 0) : "a missing event");
  return json_string_value(member_of(event, key));
}

double number_of(const json_t *event, const char *key) {
  if (!json_is_number(member_of(event, key)))
    FAIL("no number \"%s\" in %s", key, event ? json_dumps(event, 0) : "a missing event");
  return json_number_value(member_of(event, key));
}

/* A track's calls are in the file in the order of time. */
static void check_tracks(const json_t *events) {
  const double rounding = 0.002;
  json_t *ends = json_object();
  for (size_t i = 0; i < json_array_size(events); i++) {
    const json_t *event = json_array_get(events, i);
    if (strcmp(text_of(event, "ph"), "X") != 0)
      continue;
    char track[32];
    snprintf(track, sizeof track, "%.0f %.0f", number_of(event, "pid"), number_of(event, "tid"));
    CHECK(number_of(event, "ts") + rounding >= json_number_value(json_object_get(ends, track)));
    CHECK(number_of(event, "wait_us") >= 0);
    CHECK(number_of(event, "wait_us") <= number_of(event, "dur"));
    json_object_set_new(ends, track, json_real(number_of(event, "ts") + number_of(event, "dur")));
  }
  json_decref(ends);
}

json_t *trace_calls(const char *path, const char *name, int rank) {
  static json_t *calls;
  json_error_t error;
  json_t *events = json_load_file(path, JSON_REJECT_DUPLICATES, &error);
  if (!json_is_array(events))
    FAIL("%s, line %d: %s", path, error.line, error.text);
  check_tracks(events);
  json_decref(calls);
  calls = json_array();
  for (size_t i = 0; i < json_array_size(events); i++) {
    json_t *event = json_array_get(events, i);
    if (strcmp(text_of(event, "name"), name) == 0 && number_of(event, "rank") == rank)
      json_array_append(calls, event);
  }
  json_decref(events);
  return calls;
}
