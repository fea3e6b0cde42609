#include "permuted.h"

#include "announcement.h"
#include "batch.h"

#include <ATen/ops/empty.h>

namespace eccl {
namespace {

// The steps are those of SplitMix64, so that different layouts are most unlikely to collide.
uint64_t layout_digest(const at::Tensor &tensor) {
  uint64_t digest = 0;
  for (int64_t i = 0; i < tensor.dim(); i++)
    if (tensor.size(i) > 1)
      for (const int64_t number : {tensor.size(i), tensor.stride(i)}) {
        digest += number;
        digest = (digest ^ digest >> 30) * 0xbf58476d1ce4e5b9;
        digest = (digest ^ digest >> 27) * 0x94d049bb133111eb;
        digest ^= digest >> 31;
      }
  return digest == logical_order ? digest + 1 : digest;
}

} // namespace

// The calls of a coalesced batch start together, so none can wait for an announcement.
bool is_long_and_permuted(const Operation &operation, const at::Tensor &tensor) {
  return tensor.is_cpu() && tensor.layout() == at::kStrided && !tensor.is_nested() &&
         !tensor.is_contiguous() && !tensor.is_quantized() && !operation.batch_accesses &&
         is_announced(operation, tensor.nbytes()) && tensor.is_non_overlapping_and_dense() &&
         !tensor.is_conj() && !tensor.is_neg();
}

void add_permuted(Operation &operation, const at::Tensor &tensor,
                  const std::shared_ptr<Communicator> &communicator,
                  const std::function<void(Operation &, const at::Tensor &)> &add) {
  const at::Tensor view = operation.storage_guards.emplace_back(tensor).stable_view(tensor);
  const at::Tensor digests = at::empty({operation.size}, at::kUInt64);
  auto *const all = static_cast<uint64_t *>(digests.data_ptr());
  std::fill_n(all, operation.size, logical_order);
  uint64_t *const own = &all[operation.rank];
  *own = layout_digest(tensor);

  operation.prologues.emplace_back([view, digests, all, own, add](Operation &self) {
    if (std::count(all, all + self.size, *own) == self.size)
      return;
    self.prologues.resize(1);
    self.calls.clear();
    self.epilogues.clear();
    self.bypasses_sequencer = true; // the sequencer already knows of these accesses
    add(self, view);
    self.announcement.reset();
  });
  // The sequencer must know from the start that the operation may have epilogues.
  operation.epilogues.emplace_back([] {});
  add(operation, view.as_strided({view.numel()}, {1}));
  operation.inputs = operation.results = {tensor};

  Operation exchange(operation.name, operation.type, operation.rank, operation.size);
  exchange.output(digests, Use::move);
  exchange.calls.emplace_back(
      [own, all, call = std::exchange(operation.announcement, std::nullopt).value()](
          auto comm, auto stream) { return announce(call, own, all, comm, stream); });
  // If the exchange fails, so does the operation, which reads its output or shares its
  // communicator.
  Batch::submit_before(communicator, std::move(exchange), operation);
  operation.accesses.push_back({Region(digests), true, Write::none});
}

} // namespace eccl
