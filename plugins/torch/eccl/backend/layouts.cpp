#include "layouts.h"

#include "batch.h"

#include <ATen/ops/empty.h>

namespace eccl {
namespace {

constexpr uint64_t logical_order = 0;

// From here on an announcement adds a few percent to a call, where the two copies would multiply
// its time. Between hosts it costs a round trip, and the copies matter less.
bool is_long(const Operation &operation, size_t bytes) {
  return bytes >= (operation.is_on_one_host ? 256 << 10 : 8 << 20);
}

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

ecclResult_t announce(const Announcement &call, const uint64_t *own, uint64_t *all, ecclComm_t comm,
                      ecclStream_t stream) {
  return ecclAnnounce(own, all, call.name, call.count, call.type, call.op, call.root, comm, stream);
}

} // namespace

void announce_if_long(Operation &operation, const Announcement &call, size_t bytes) {
  if (is_long(operation, bytes))
    operation.announcement = call;
}

ecclResult_t announce_contiguous(const Announcement &call, Communicator::Handle &handle,
                                 ecclStream_t stream) {
  return announce(call, &logical_order, handle.unread_layouts.data(), handle.comm, stream);
}

// The calls of a coalesced batch start together, so none can wait for an announcement.
bool is_long_and_permuted(const Operation &operation, const at::Tensor &tensor) {
  return tensor.is_cpu() && tensor.layout() == at::kStrided && !tensor.is_nested() &&
         !tensor.is_contiguous() && !tensor.is_quantized() && !operation.batch_accesses &&
         is_long(operation, tensor.nbytes()) && tensor.is_non_overlapping_and_dense() &&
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
  Batch::submit_before(communicator, std::move(exchange), operation);
  operation.accesses.push_back({Region(digests), true, Write::none});
}

} // namespace eccl
