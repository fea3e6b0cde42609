#include "bootstrap/pmix_client.h"

#ifdef ECCL_HAS_PMIX

#include "base/loader.h"
#include "base/numbers.h"

#include <pmix.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#define LIBRARY "libpmix.so.2"
#define SLURM_NAMESPACE "slurm.pmix."
#define FINISH_TIMEOUT (10 * SECOND)
#define REQUEST_INTERVAL (250 * MILLISECOND)
#define FUNCTIONS(X)                                                                               \
  X(PMIx_Init)                                                                                     \
  X(PMIx_Finalize)                                                                                 \
  X(PMIx_Put)                                                                                      \
  X(PMIx_Commit)                                                                                   \
  X(PMIx_Fence_nb)                                                                                 \
  X(PMIx_Get_nb)                                                                                   \
  X(PMIx_Get)                                                                                      \
  X(PMIx_Error_string)

static struct { FUNCTIONS(LOADER_POINTER) } client;

static struct {
  pid_t owner; /* the process that connected */
  pmix_proc_t self;
  pmix_proc_t *all;
  size_t size;
  unsigned broadcasts;
} pmix;

/* Written by callbacks on PMIx's thread. It is static because a request may be answered after its
 * caller has timed out. */
static struct {
  atomic_int pending_fences, pending_requests;
  _Atomic pmix_status_t fence_status;
  atomic_uint wanted, received; /* sequence numbers of broadcasts */
  struct id_message id_message;
} replies;

static ecclResult_t check(pmix_status_t status, const char *action, struct error *error) {
  if (status == PMIX_SUCCESS)
    return ecclSuccess;
  return error_set(error, ecclSystemError, "PMIx cannot %s (%s)", action,
                   client.PMIx_Error_string(status));
}

/* ---- Connecting ---- */

/* PMIx counts its users, so an MPI in this process may start and finish before or after this. */
static void disconnect(void) {
  if (pmix.owner == getpid())
    client.PMIx_Finalize(NULL, 0);
}

static ecclResult_t list_ranks(struct error *error) {
  pmix_proc_t job = pmix.self;
  job.rank = PMIX_RANK_WILDCARD;
  pmix_key_t key = PMIX_JOB_SIZE;
  pmix_value_t *value = NULL;
  TRY(check(client.PMIx_Get(&job, key, NULL, 0, &value), "report the size of the job", error));
  pmix.size = value->data.uint32;
  free(value);
  if (!(pmix.all = calloc(pmix.size, sizeof *pmix.all)))
    return error_no_memory(error);
  for (pmix_rank_t rank = 0; rank < pmix.size; rank++) {
    pmix.all[rank] = pmix.self;
    pmix.all[rank].rank = rank;
  }
  return ecclSuccess;
}

static ecclResult_t connect_once(struct error *error) {
  if (pmix.owner)
    return ecclSuccess;
#define ENTRY(function) LOADER_ENTRY(client, function)
  const struct loader_entry functions[] = {FUNCTIONS(ENTRY)};
  /* It is loaded with RTLD_GLOBAL, because the plugins of some builds expect to find its symbols.
   */
  if (loader_load(LIBRARY, true, functions, ARRAY_LENGTH(functions), error))
    return error_set(error, ecclSystemError, "PMIx cannot be loaded (%s)", error->text);
  TRY(check(client.PMIx_Init(&pmix.self, NULL, 0), "reach the launcher", error));
  pmix.owner = getpid();
  atexit(disconnect);
  return ecclSuccess;
}

ecclResult_t pmix_open(int *rank, int *size, struct error *error) {
  TRY(connect_once(error));
  if (pmix.owner != getpid())
    return error_set(error, ecclInvalidUsage,
                     "PMIx belongs to the process that this one was forked from");
  if (!pmix.all)
    TRY(list_ranks(error));
  *rank = (int)pmix.self.rank;
  *size = (int)pmix.size;
  return ecclSuccess;
}

/* ---- Broadcasting ---- */

static void on_fence(pmix_status_t status, void *unused) {
  (void)unused;
  replies.fence_status = status;
  replies.pending_fences--;
}

static void on_value(pmix_status_t status, pmix_value_t *value, void *argument) {
  unsigned number = (unsigned)(uintptr_t)argument;
  if (number == replies.wanted && number != replies.received && status == PMIX_SUCCESS &&
      value->type == PMIX_BYTE_OBJECT && value->data.bo.size == sizeof replies.id_message) {
    memcpy(&replies.id_message, value->data.bo.bytes, sizeof replies.id_message);
    replies.received = number;
  }
  replies.pending_requests--;
}

static ecclResult_t publish(const char *key, struct id_message *id_message, struct error *error) {
  pmix_value_t value = {.type = PMIX_BYTE_OBJECT,
                        .data.bo = {(char *)id_message, sizeof *id_message}};
  TRY(check(client.PMIx_Put(PMIX_GLOBAL, key, &value), "store the id", error));
  return check(client.PMIx_Commit(), "publish the id", error);
}

/* This fence lists the ranks, whereas MPI's fences name the whole job, so that PMIx never matches
 * one with the other. Slurm is the exception: a fence with a list never ends there across hosts. */
static ecclResult_t start_fence(struct error *error) {
  static pmix_info_t collect = {.key = PMIX_COLLECT_DATA,
                                .value = {.type = PMIX_BOOL, .data.flag = true}};
  bool lists = strncmp(pmix.self.nspace, SLURM_NAMESPACE, strlen(SLURM_NAMESPACE)) != 0;
  replies.pending_fences++;
  pmix_status_t status = client.PMIx_Fence_nb(lists ? pmix.all : NULL, lists ? pmix.size : 0,
                                              &collect, 1, on_fence, NULL);
  if (status != PMIX_SUCCESS)
    on_fence(status, NULL);
  return check(status == PMIX_OPERATION_SUCCEEDED ? PMIX_SUCCESS : status, "broadcast the id",
               error);
}

static void request(const char *key, unsigned number, bool refreshes) {
  /* PMIX_GET_REFRESH_CACHE, which releases before 4.0 lack and ignore. */
  static pmix_info_t refresh = {.key = "pmix.get.refresh",
                                .value = {.type = PMIX_BOOL, .data.flag = true}};
  replies.pending_requests++;
  void *argument = (void *)(uintptr_t)number; /* NOLINT(performance-no-int-to-ptr) */
  if (client.PMIx_Get_nb(&pmix.all[0], key, refreshes ? &refresh : NULL, refreshes, on_value,
                         argument) != PMIX_SUCCESS)
    replies.pending_requests--;
}

static ecclResult_t fail_to_wait(const struct deadline *deadline, struct error *error) {
  if (deadline->cancelled)
    return error_cancelled(error);
  return error_set(error, ecclTimeout,
                   "start-up timed out: PMIx has not delivered the id, so rank 0 or another rank "
                   "never called ecclCommInitFromEnv");
}

/* Only the fence is sure to deliver the id. But it waits for all ranks and cannot say which rank is
 * missing, whereas the root can. So while the fence is pending, a rank also requests the id
 * directly. */
static ecclResult_t fetch(const char *key, unsigned number, struct deadline *deadline,
                          struct error *error) {
  replies.wanted = number;
  bool refreshes = false;
  int64_t next_request = clock_now() + REQUEST_INTERVAL;
  while (replies.received != number && replies.pending_fences) {
    if (!deadline_pause(deadline))
      return fail_to_wait(deadline, error);
    if (!replies.pending_requests && clock_now() >= next_request) {
      /* A new key of another host shows only with a refresh. But PMIx 5 fails to refresh a key of
       * this host, so the requests alternate. */
      refreshes = !refreshes;
      request(key, number, refreshes);
      next_request = clock_now() + REQUEST_INTERVAL;
    }
  }
  if (replies.received != number)
    request(key, number, false);
  while (replies.pending_requests && replies.received != number)
    if (!deadline_pause(deadline))
      return fail_to_wait(deadline, error);
  if (replies.received == number)
    return ecclSuccess;
  return check(replies.fence_status ? replies.fence_status : PMIX_ERR_NOT_FOUND,
               "get the id from rank 0", error);
}

ecclResult_t pmix_broadcast(struct id_message *id_message, struct deadline *deadline,
                            struct error *error) {
  /* Static, because PMIx reads the key after PMIx_Get_nb has returned. */
  static pmix_key_t key;
  while (replies.pending_fences)
    if (!deadline_pause(deadline))
      return fail_to_wait(deadline, error);
  unsigned number = ++pmix.broadcasts;
  snprintf(key, sizeof key, "eccl.id.%u", number);
  if (pmix.self.rank == 0)
    TRY(publish(key, id_message, error));
  TRY(start_fence(error));
  if (pmix.self.rank != 0) {
    TRY(fetch(key, number, deadline, error));
    *id_message = replies.id_message;
  }
  return ecclSuccess;
}

void pmix_finish_broadcast(void) {
  struct deadline deadline = {.time = clock_now() + FINISH_TIMEOUT};
  while (replies.pending_fences && deadline_pause(&deadline)) {
  }
}

#else

static ecclResult_t refuse(struct error *error) {
  return error_set(error, ecclSystemError, "this library was built without PMIx");
}

ecclResult_t pmix_open(int *rank, int *size, struct error *error) {
  (void)rank;
  (void)size;
  return refuse(error);
}

ecclResult_t pmix_broadcast(struct id_message *id_message, struct deadline *deadline,
                            struct error *error) {
  (void)id_message;
  (void)deadline;
  return refuse(error);
}

void pmix_finish_broadcast(void) {}

#endif
