#include "api/report.h"

#include "comm/comm.h"
#include "fault/fault.h"

#include <stdarg.h>
#include <stdio.h>

static _Thread_local struct error last_of_thread;

ecclResult_t report_outcome(const char *call, const struct error *error) {
  return error_set(&last_of_thread, error->result, "%s: %s", call, error->text);
}

ecclResult_t report_rejection(const char *call, ecclComm_t comm, const struct error *error) {
  report_outcome(call, error);
  LOG(LOG_ERROR, "%s", last_of_thread.text);
  if (comm) {
    library_lock();
    comm->last_rejection = last_of_thread;
    library_unlock();
  }
  return error->result;
}

ecclResult_t report_wait(const char *call, ecclResult_t result, const struct error *error) {
  return result == ecclSuccess || result == ecclInProgress ? result : report_outcome(call, error);
}

ecclResult_t report_invalid(const char *call, ecclComm_t comm, const char *format, ...) {
  struct error error = {.result = ecclInvalidArgument};
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(error.text, sizeof error.text, format, arguments);
  va_end(arguments);
  return report_rejection(call, comm, &error);
}

ecclResult_t report_null(const char *call, ecclComm_t comm, const char *argument) {
  return report_invalid(call, comm, "%s is NULL", argument);
}

const char *ecclGetLastError(ecclComm_t comm) {
  static _Thread_local struct error last_of_comm;
  if (!comm)
    return last_of_thread.text;
  library_lock();
  const struct error *known = fault_known_error(comm->context);
  last_of_comm = known->result ? *known : comm->last_rejection;
  library_unlock();
  return last_of_comm.text;
}

const char *ecclGetErrorString(ecclResult_t result) {
  static const char *const texts[] = {
      [ecclSuccess] = "success",
      [ecclDeviceError] = "device error",
      [ecclSystemError] = "system error",
      [ecclInternalError] = "internal error",
      [ecclInvalidArgument] = "invalid argument",
      [ecclInvalidUsage] = "invalid usage",
      [ecclRemoteError] = "remote error",
      [ecclInProgress] = "in progress",
      [ecclTimeout] = "timeout",
  };
  return (size_t)result < ARRAY_LENGTH(texts) ? texts[result] : "unknown result";
}

ecclResult_t ecclLog(ecclLogLevel_t level, const char *text) {
  REQUIRE(NULL, text);
  if ((unsigned)level >= LOG_LEVELS)
    return report_invalid(__func__, NULL, "there is no ecclLogLevel_t with the value %d",
                          (int)level);
  /* Reading the settings configures the log. If a setting is bad, the log stays as it was. */
  struct settings settings;
  struct error error;
  if (!log_is_configured)
    settings_read(&settings, &error);
  LOG((enum log_level)level, "%s", text);
  return ecclSuccess;
}
