#include "status/write.h"

#include "status/json.h"
#include "status/text.h"

#include <fcntl.h>
#include <stdlib.h>

static ecclResult_t print(const struct survey *survey, int descriptor, ecclJobStatusFormat_t format,
                          struct error *error) {
  int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
  FILE *file = copy < 0 ? NULL : fdopen(copy, "w");
  if (!file) {
    descriptor_close(&copy);
    return error_system(error, "cannot write to descriptor %d", descriptor);
  }
  struct diagnosis *diagnosis = malloc(sizeof *diagnosis);
  ecclResult_t result = diagnosis ? ecclSuccess : error_no_memory(error);
  if (diagnosis)
    (format == ecclJobStatusJson ? status_print_json : status_print_text)(file, survey, diagnosis);
  free(diagnosis);
  bool has_failed = ferror(file);
  return fclose(file) || has_failed ? error_system(error, "cannot write the status") : result;
}

ecclResult_t status_write(int descriptor, ecclJobStatusFormat_t format, struct error *error) {
  struct survey survey;
  ecclResult_t result = survey_take(&survey, error);
  if (result == ecclSuccess)
    result = print(&survey, descriptor, format, error);
  survey_free(&survey);
  return result;
}
