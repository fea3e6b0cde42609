#include "check.h"

#include "device.h"
#include "pattern.h"

#include <string.h>

/* A NaN in every floating type, so an element that nobody wrote cannot pass. */
#define POISON 0xff

static size_t wrong_from_one_source(const struct trial *trial, const struct recipe *recipe,
                                    enum library library) {
  const struct call *call = &trial->call;
  struct pattern expected;
  if (trial->reduction)
    pattern_of_reduction(&expected, recipe);
  else if (trial->collective->traits & FROM_ROOT)
    pattern_of_input(&expected, recipe, call->root);
  else
    pattern_of_input(&expected, recipe, (call->rank + call->nranks - 1) % call->nranks);

  size_t first = trial->collective->flow == FLOW_SCATTER ? call->offsets[call->rank] : 0;
  return pattern_count_wrong(&expected, first, trial_result(trial, library), trial->recv_count);
}

static size_t wrong_from_each_rank(const struct trial *trial, const struct recipe *recipe) {
  const struct call *call = &trial->call;
  int blocks_before_mine = trial->collective->flow == FLOW_EXCHANGE ? call->rank : 0;
  size_t wrong = 0;
  for (int peer = 0; peer < call->nranks; peer++) {
    struct pattern expected;
    pattern_of_input(&expected, recipe, peer);
    size_t first = 0;
    for (int block = 0; block < blocks_before_mine; block++)
      first += trial_block_count(trial, peer, block);
    const char *received = call->recv + call->offsets[peer] * trial->type->size;
    wrong += pattern_count_wrong(&expected, first, received, call->counts[peer]);
  }
  return wrong;
}

static size_t check_call(struct trial *trial, enum library library, unsigned seed) {
  const struct call *call = &trial->call;
  struct recipe recipe = {trial->type, trial->reduction, call->nranks, seed};
  struct pattern input;
  pattern_of_input(&input, &recipe, call->rank);
  memset(trial->recv_buffer, POISON, call->bytes);
  pattern_write(&input, call->send, trial->send_count);

  trial_choose_root(trial, seed);
  device_upload(trial);
  trial_call(trial, library, 1);
  device_download(trial);

  size_t wrong = call->in_place ? 0 : pattern_count_wrong(&input, 0, call->send, trial->send_count);
  if (!trial_receives(trial))
    return wrong;
  if (trial->collective->flow == FLOW_GATHER || trial->collective->flow == FLOW_EXCHANGE)
    return wrong + wrong_from_each_rank(trial, &recipe);
  return wrong + wrong_from_one_source(trial, &recipe, library);
}

uint64_t check_trial(struct trial *trial, enum library library, size_t repeats) {
  uint64_t wrong = 0;
  /* Seeds start above the timed calls' so that data left over from those cannot pass. */
  for (size_t repeat = 1; repeat <= repeats; repeat++)
    wrong += check_call(trial, library, trial->serial + (unsigned)repeat);
  MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
  return wrong;
}
