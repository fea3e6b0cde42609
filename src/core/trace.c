#include "core/trace.h"

#include "base/array.h"
#include "base/escape.h"
#include "base/trace_file.h"
#include "core/order.h"

#include <stdio.h>
#include <stdlib.h>

#define LONG_CALL (10 * MILLISECOND)
#define NAME_SIZE ESCAPED_SIZE(COMM_NAME_SIZE)
#define FIELDS_SIZE (NAME_SIZE + ESCAPED_SIZE(ERROR_TEXT_SIZE) + 512)

/* A viewer cannot show overlapping calls on one track, so each call takes the first free track. */
struct track {
  int number;
  const struct request *request; /* NULL while it is free */
  int64_t began, busy_before;
  struct trace_location placeholder; /* the "begin" event of a long call, erased at its end */
};

struct trace {
  struct trace_file *file;
  struct track *tracks;
  size_t track_count, capacity;
  size_t first_free; /* no track before this one is free */
  int64_t inspected_at;
};

ecclResult_t trace_open(struct comm_shared *shared, const char *pattern, struct error *error) {
  if (!*pattern)
    return ecclSuccess;
  struct trace_file *file = NULL;
  TRY(trace_file_open(pattern, &file, error));
  if (!(shared->trace = calloc(1, sizeof *shared->trace))) {
    trace_file_close(file);
    return error_no_memory(error);
  }
  shared->trace->file = file;
  return ecclSuccess;
}

void trace_close(struct comm_shared *shared) {
  if (!shared->trace)
    return;
  trace_file_close(shared->trace->file);
  free(shared->trace->tracks);
  free(shared->trace);
  shared->trace = NULL;
}

/* ---- Describing a call ---- */

struct fields {
  char text[FIELDS_SIZE];
  size_t used;
};

#define APPEND(fields, ...)                                                                        \
  ((fields)->used +=                                                                               \
   (size_t)snprintf((fields)->text + (fields)->used, FIELDS_SIZE - (fields)->used, __VA_ARGS__))

static const char *name_of(const struct request *request) {
  if (request->kind == REQUEST_RECEIVE && request->args.probe)
    return "probe";
  if (request->kind != REQUEST_COLLECTIVE)
    return request->kind == REQUEST_SEND ? "send" : "recv";
  return signature_name(&request->call.signature);
}

static void describe_collective(struct fields *fields, const struct call *call) {
  const struct signature *signature = &call->signature;
  size_t count = size_max(call->input_blocks.total, call->output_blocks.total);
  APPEND(fields, ",\"sequence\":%u,\"algorithm\":\"%s\",\"bytes\":%zu", signature->sequence,
         call->algorithm_name, count * call->element_size);
  if (signature->collective >= COLLECTIVES || signature->collective == COLLECTIVE_BARRIER)
    return;
  APPEND(fields, ",\"type\":\"%s\"", type_name((ecclDataType_t)signature->type));
  if (collective_traits[signature->collective].reduces)
    APPEND(fields, ",\"op\":\"%s\"", signature_op_name(signature));
  if (collective_traits[signature->collective].has_root)
    APPEND(fields, ",\"root\":%d", signature->root);
  if (signature->group_size)
    APPEND(fields, ",\"group\":%u", signature->group_size);
}

static void describe_message(struct fields *fields, const struct request *request) {
  const struct p2p_args *args = &request->args;
  APPEND(fields, ",\"bytes\":%zu,\"type\":\"%s\",\"peer\":%d,\"tag\":%d", p2p_args_bytes(args),
         type_name(args->type), request->peer, args->tag);
}

/* Leaves the JSON object "args" open, for the caller to add to. */
static void describe(struct fields *fields, const struct request *request) {
  const struct comm_context *context = request->context;
  const struct comm_shared *shared = context->shared;
  char name[NAME_SIZE];
  escape_text(name, shared->name);
  APPEND(fields, "\"name\":\"%s\",\"args\":{\"communicator\":\"%s\",\"rank\":%d", name_of(request),
         name, shared->parent.rank);
  if (context->is_pair)
    APPEND(fields, ",\"pair\":%d", context->members[context->size - 1 - context->rank]);
  if (request->kind == REQUEST_COLLECTIVE)
    describe_collective(fields, &request->call);
  else
    describe_message(fields, request);
}

/* ---- Tracks ---- */

static bool add_track(struct comm_shared *shared) {
  struct trace *trace = shared->trace;
  if (!ARRAY_RESERVE(trace->tracks, trace->capacity, trace->track_count + 1))
    return false;
  char name[NAME_SIZE];
  escape_text(name, shared->name);
  struct fields title = {.used = 0};
  APPEND(&title, "%s%srank %d of %d", name, *name ? ": " : "", shared->parent.rank,
         shared->parent.size);
  trace->tracks[trace->track_count++] =
      (struct track){.number = trace_file_add_track(trace->file, title.text, shared->parent.rank)};
  return true;
}

/* Does nothing for a request that has a track, or if memory has run out. */
static void take_track(struct request *request, int64_t busy_time) {
  struct comm_shared *shared = request->context->shared;
  struct trace *trace = shared->trace;
  while (trace->first_free < trace->track_count && trace->tracks[trace->first_free].request)
    trace->first_free++;
  if (request->trace_track || (trace->first_free == trace->track_count && !add_track(shared)))
    return;
  struct track *track = &trace->tracks[trace->first_free++];
  request->trace_track = (uint32_t)trace->first_free;
  *track = (struct track){track->number, request, clock_now(), busy_time, {0}};
}

/* ---- A request's life ---- */

/* A collective begins only when all earlier ones have ended. */
static void begin_first_collective(struct comm_context *context, int64_t busy_time) {
  struct request *first = order_first(context);
  if (first && first->started)
    take_track(first, busy_time);
}

/* A program may poll millions of times a second. */
static bool is_poll(const struct request *request) {
  return request->kind == REQUEST_RECEIVE && request->args.probe == PROBE_ONCE;
}

void trace_start(struct request *request, int64_t busy_time) {
  if (request->kind == REQUEST_COLLECTIVE)
    begin_first_collective(request->context, busy_time);
  else if (!is_poll(request))
    take_track(request, busy_time);
}

static void record(struct trace *trace, const struct request *request, int64_t busy_time) {
  struct track *track = &trace->tracks[request->trace_track - 1];
  int64_t duration = clock_now() - track->began;
  int64_t waited = duration - clock_earlier(busy_time - track->busy_before, duration);
  struct fields fields = {.used = 0};
  APPEND(&fields, "\"dur\":" TRACE_TIME_FORMAT ",\"ph\":\"X\",", TRACE_TIME(duration));
  describe(&fields, request);
  if (request->failed) {
    char cause[ESCAPED_SIZE(ERROR_TEXT_SIZE)];
    escape_text(cause, request_error(request)->text);
    APPEND(&fields, ",\"error\":\"%s\"", cause);
  }
  APPEND(&fields, ",\"wait_us\":" TRACE_TIME_FORMAT "}", TRACE_TIME(waited));
  if (trace_file_add_event(trace->file, track->number, track->began, fields.text).bytes)
    trace_file_erase(trace->file, track->placeholder);
  track->request = NULL;
  trace->first_free = size_min(trace->first_free, request->trace_track - 1);
}

void trace_finish(struct request *request, int64_t busy_time) {
  if (is_poll(request))
    return;
  /* A request that failed before it began has no track yet. */
  take_track(request, busy_time);
  if (request->trace_track)
    record(request->context->shared->trace, request, busy_time);
  if (request->kind == REQUEST_COLLECTIVE)
    begin_first_collective(request->context, busy_time);
}

void trace_inspect(struct comm_shared *shared, int64_t now) {
  struct trace *trace = shared->trace;
  if (trace->inspected_at == now)
    return;
  trace->inspected_at = now;
  for (size_t i = 0; i < trace->track_count; i++) {
    struct track *track = &trace->tracks[i];
    if (!track->request || track->placeholder.bytes || now - track->began < LONG_CALL)
      continue;
    struct fields fields = {.used = 0};
    APPEND(&fields, "\"ph\":\"B\",");
    describe(&fields, track->request);
    APPEND(&fields, "}");
    track->placeholder =
        trace_file_add_event(trace->file, track->number, track->began, fields.text);
  }
}
