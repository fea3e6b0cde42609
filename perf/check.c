#include "check.h"

#include "pattern.h"

#include <string.h>

/* This byte makes a NaN in every floating type, so an element that was never written cannot
 * pass. */
#define POISON 0xff

static size_t wrong_from_one_source(const struct workload *workload,
                                    const struct pattern_spec *spec, enum library library) {
  const struct call *call = &workload->call;
  struct pattern expected;
  if (workload->reduction)
    pattern_of_reduction(&expected, spec, collective_terms(workload->collective, call));
  else if (workload->collective->traits & FROM_ROOT)
    pattern_of_input(&expected, spec, call->root);
  else if (workload->collective->traits & ROUND_TRIP)
    pattern_of_input(&expected, spec, partner_rank(call));
  else
    pattern_of_input(&expected, spec, previous_rank(call));

  size_t first = workload->collective->flow == FLOW_SCATTER ? call->offsets[call->rank] : 0;
  return pattern_count_wrong(&expected, first, workload_result(workload, library),
                             workload->recv_count);
}

static size_t wrong_from_each_rank(const struct workload *workload,
                                   const struct pattern_spec *spec) {
  const struct call *call = &workload->call;
  int blocks_before_mine = workload->collective->flow == FLOW_EXCHANGE ? call->rank : 0;
  size_t wrong = 0;
  for (int peer = 0; peer < call->nranks; peer++) {
    struct pattern expected;
    pattern_of_input(&expected, spec, peer);
    size_t first = 0;
    for (int block = 0; block < blocks_before_mine; block++)
      first += workload_block_count(workload, peer, block);
    const char *received = call->recv + call->offsets[peer] * workload->type->size;
    wrong += pattern_count_wrong(&expected, first, received, call->counts[peer]);
  }
  return wrong;
}

static size_t check_call(struct workload *workload, enum library library, unsigned seed) {
  const struct call *call = &workload->call;
  struct pattern_spec spec = {workload->type, workload->reduction, call->nranks, seed};
  struct pattern input;
  pattern_of_input(&input, &spec, call->rank);
  memset(workload->recv_buffer, POISON, call->bytes);
  pattern_write(&input, call->send, workload->send_count);

  workload_choose_root(workload, seed);
  workload_upload(workload);
  workload_call(workload, library, 1);
  workload_download(workload);

  size_t wrong =
      call->in_place ? 0 : pattern_count_wrong(&input, 0, call->send, workload->send_count);
  if (!workload_receives(workload))
    return wrong;
  if (workload->collective->flow == FLOW_GATHER || workload->collective->flow == FLOW_EXCHANGE)
    return wrong + wrong_from_each_rank(workload, &spec);
  return wrong + wrong_from_one_source(workload, &spec, library);
}

uint64_t check_workload(struct workload *workload, enum library library, size_t repeats) {
  uint64_t wrong = 0;
  /* The seeds differ from the timed calls' seed, so results left by those calls cannot pass. */
  for (size_t repeat = 1; repeat <= repeats; repeat++)
    wrong += check_call(workload, library, workload->serial + (unsigned)repeat);
  double total = (double)wrong;
  job_combine(&total, 1, COMBINE_SUM);
  return (uint64_t)total;
}
