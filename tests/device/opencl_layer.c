/* A layer for the OpenCL loader that enforces a rule of clSetUserEventStatus: while a command waits
 * for a user event, releasing any object but an event is undefined. The layer assumes that a
 * command waits for every user event that is not yet set. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Lets a test see that the loader has taken the layer. */
atomic_int checked_releases;

static atomic_int pending_user_events;
static cl_icd_dispatch next, layer;

static cl_event create_user_event(cl_context context, cl_int *status) {
  pending_user_events++;
  return next.clCreateUserEvent(context, status);
}

static cl_int set_user_event_status(cl_event event, cl_int status) {
  pending_user_events--;
  return next.clSetUserEventStatus(event, status);
}

#define DEFINE_CHECKED(function, type)                                                             \
  static cl_int checked_##function(type object) {                                                  \
    if (pending_user_events) {                                                                     \
      fputs(#function " was called while a user event was pending\n", stderr);                     \
      abort();                                                                                     \
    }                                                                                              \
    checked_releases++;                                                                            \
    return next.function(object);                                                                  \
  }

DEFINE_CHECKED(clReleaseCommandQueue, cl_command_queue)
DEFINE_CHECKED(clReleaseMemObject, cl_mem)

cl_int clGetLayerInfo(cl_layer_info param_name, size_t param_value_size, void *param_value,
                      size_t *param_value_size_ret) {
  const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
  if (param_name != CL_LAYER_API_VERSION || (param_value && param_value_size < sizeof version))
    return CL_INVALID_VALUE;
  if (param_value)
    memcpy(param_value, &version, sizeof version);
  if (param_value_size_ret)
    *param_value_size_ret = sizeof version;
  return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint num_entries, const cl_icd_dispatch *target_dispatch,
                   cl_uint *num_entries_ret, const cl_icd_dispatch **layer_dispatch_ret) {
  *num_entries_ret = sizeof layer / sizeof layer.clFinish;
  if (num_entries < *num_entries_ret)
    return CL_INVALID_VALUE;
  layer = next = *target_dispatch;
  layer.clCreateUserEvent = create_user_event;
  layer.clSetUserEventStatus = set_user_event_status;
  layer.clReleaseCommandQueue = checked_clReleaseCommandQueue;
  layer.clReleaseMemObject = checked_clReleaseMemObject;
  *layer_dispatch_ret = &layer;
  return CL_SUCCESS;
}
