#include "operation.h"

#include "copy.h"
#include "sequencer.h"

#include <ATen/ops/empty.h>

namespace eccl {
namespace {

std::optional<ecclDataType_t> library_type(at::ScalarType dtype) {
  static constexpr std::pair<at::ScalarType, ecclDataType_t> types[] = {
      {at::kFloat, ecclFloat32},
      {at::kBFloat16, ecclBfloat16},
      {at::kHalf, ecclFloat16},
      {at::kDouble, ecclFloat64},
      {at::kLong, ecclInt64},
      {at::kInt, ecclInt32},
      {at::kShort, ecclInt16},
      {at::kChar, ecclInt8},
      {at::kUInt64, ecclUint64},
      {at::kUInt32, ecclUint32},
      {at::kUInt16, ecclUint16},
      {at::kByte, ecclUint8},
      {at::kBool, ecclBool},
      {at::kComplexFloat, ecclComplex64},
      {at::kComplexDouble, ecclComplex128},
      {at::kFloat8_e4m3fn, ecclFloat8e4m3},
      {at::kFloat8_e5m2, ecclFloat8e5m2},
  };
  for (const auto &[torch_type, type] : types)
    if (torch_type == dtype)
      return type;
  return std::nullopt;
}

bool is_dense(const at::Tensor &tensor) {
  return tensor.is_contiguous() && !tensor.is_conj() && !tensor.is_neg() &&
         reinterpret_cast<uintptr_t>(tensor.const_data_ptr()) % tensor.itemsize() == 0;
}

bool overlap(const Buffer &a, const Buffer &b) {
  return std::max(a.data, b.data) < std::min(a.data + a.bytes(), b.data + b.bytes());
}

// This is quicker than an AccessIndex, but takes no account of the gaps in a tensor.
bool spans_overlap(at::TensorList tensors) {
  c10::SmallVector<std::pair<int64_t, int64_t>, 8> spans;
  for (const at::Tensor &tensor : tensors) {
    const Region region(tensor);
    spans.emplace_back(region.begin, region.end);
  }
  std::sort(spans.begin(), spans.end());
  const auto reaches = [](const auto &span, const auto &next) { return span.second > next.first; };
  return std::adjacent_find(spans.begin(), spans.end(), reaches) != spans.end();
}

Buffer buffer_of(const at::Tensor &dense) {
  auto *data = static_cast<char *>(dense.data_ptr());
  if (const auto known = library_type(dense.scalar_type()))
    return {data, static_cast<size_t>(dense.numel()), dense.scalar_type(), *known};
  return {data, dense.nbytes()};
}

// Copies the elements of `original` from index `start` on into `dense`.
void copy_unreceived_tail(const at::Tensor &dense, const at::Tensor &original, int64_t start) {
  const at::Tensor before = at::empty(dense.sizes(), dense.options());
  overwrite(before, original);
  overwrite(dense.view(-1).slice(0, start), before.view(-1).slice(0, start));
}

} // namespace

void Operation::check_tensor(const at::Tensor &tensor) {
  require(!tensor.is_meta(), "a tensor on the meta device has no data");
  if (!device) {
    device = tensor.device();
    if (!tensor.is_cpu()) {
      torch_stream = current_stream(*device);
      bypasses_sequencer = false;
    }
  }
  require(tensor.device() == *device, "the tensors differ in device: ", *device, " and ",
          tensor.device());
  require(tensor.layout() == at::kStrided, "the layout ", tensor.layout(), " is not supported");
  require(!tensor.is_quantized() && !tensor.is_nested(),
          "quantized and nested tensors are not supported");
}

bool Operation::copies_to_host() const {
  return torch_stream && !Accelerator::of(*torch_stream).has_adaptor();
}

at::Tensor Operation::make_dense(at::IntArrayRef sizes, const at::Tensor &like,
                                 std::optional<at::ScalarType> dtype) {
  check_tensor(like);
  const auto options = like.options().dtype(dtype.value_or(like.scalar_type()));
  if (!copies_to_host())
    return at::empty(sizes, options);
  const bool is_pinned = Accelerator::of(*torch_stream).has_pinned_memory();
  return at::empty(sizes, options.device(at::kCPU).pinned_memory(is_pinned));
}

at::Tensor Operation::guard_tensor(const at::Tensor &tensor, bool reads, Write write) {
  if (!bypasses_sequencer || batch_accesses)
    accesses.push_back({Region(tensor), reads, write});
  return storage_guards.emplace_back(tensor).stable_view(tensor);
}

void Operation::copy_before(const at::Tensor &dense, const at::Tensor &source) {
  check_tensor(source);
  const bool may_be_queued = copies_to_host() && Accelerator::of(*torch_stream).has_pinned_memory();
  prologues.emplace_back([dense, view = guard_tensor(source, true, Write::none),
                          may_be_queued](auto &) { overwrite(dense, view, may_be_queued); });
}

void Operation::copy_after(const at::Tensor &target, const at::Tensor &dense) {
  epilogues.emplace_back(
      [view = guard_tensor(target, false, Write::copy_back), dense] { overwrite(view, dense); });
}

// A pending send or receive may need this rank's next call, as when both ranks call isend(t) and
// then irecv(t). So if either call is point-to-point, the later call starts at once in a temporary,
// and only the copy back waits.
bool Operation::conflicts_with_pending_call(const Access &access) const {
  if (batch_accesses && batch_accesses->has_conflict(access))
    return true;
  return access.writes() && Sequencer::get().is_in_use(access, /*only_by_p2p=*/!is_receive());
}

at::Tensor Operation::temporary_for(const at::Tensor &tensor, Use use, bool reads, bool writes) {
  check_tensor(tensor);
  at::ScalarType dtype = tensor.scalar_type();
  if (use == Use::reduce && !library_type(dtype)) {
    require(tensor.is_floating_point() || tensor.is_complex(), "tensors of ", dtype,
            " cannot be reduced");
    dtype = tensor.is_complex() ? at::kComplexFloat : at::kFloat;
  }
  if (dtype != tensor.scalar_type() || copies_to_host() || !is_dense(tensor))
    return make_dense(tensor.sizes(), tensor, dtype);
  if (!bypasses_sequencer || batch_accesses) {
    Access access{Region(tensor), reads, writes ? Write::direct : Write::none};
    if (conflicts_with_pending_call(access))
      return make_dense(tensor.sizes(), tensor);
    accesses.push_back(std::move(access));
  }
  storage_guards.emplace_back(tensor);
  return {};
}

Buffer Operation::scratch(const at::Tensor &dense) {
  storage_guards.emplace_back(dense);
  return buffer_of(dense);
}

Buffer Operation::buffer_for(const at::Tensor &tensor, Use use, bool reads, bool writes) {
  if (reads)
    inputs.push_back(tensor);
  if (writes)
    results.push_back(tensor);
  const at::Tensor dense = temporary_for(tensor, use, reads, writes);
  if (!dense.defined())
    return buffer_of(tensor);
  if (reads)
    copy_before(dense, tensor);
  if (writes)
    copy_after(tensor, dense);
  return buffer_of(dense);
}

Buffers Operation::outputs(at::TensorList tensors) {
  for (const at::Tensor &tensor : tensors)
    check_tensor(tensor);
  const bool may_overlap = spans_overlap(tensors);
  Buffers buffers;
  AccessIndex earlier;
  for (const at::Tensor &tensor : tensors) {
    if (!may_overlap) {
      buffers.push_back(output(tensor, Use::move));
      continue;
    }
    const Access access{Region(tensor), false, Write::direct};
    if (earlier.has_conflict(access)) {
      const at::Tensor dense = make_dense(tensor.sizes(), tensor);
      results.push_back(tensor);
      copy_after(tensor, dense);
      buffers.push_back(buffer_of(dense));
    } else {
      buffers.push_back(output(tensor, Use::move));
    }
    earlier.erase_covered_by(access.region);
    earlier.insert(access);
  }
  return buffers;
}

Buffer Operation::receive_into(const at::Tensor &tensor) {
  inputs.push_back(tensor);
  results.push_back(tensor);
  const at::Tensor dense = temporary_for(tensor, Use::move, false, true);
  if (!dense.defined())
    return buffer_of(tensor);
  const Buffer buffer = buffer_of(dense);
  epilogues.emplace_back(
      [view = guard_tensor(tensor, false, Write::copy_back), dense, buffer, status = status] {
        const size_t bytes = status->count * c10::elementSize(buffer.dtype);
        if (bytes < buffer.bytes())
          copy_unreceived_tail(dense, view, static_cast<int64_t>(bytes / dense.itemsize()));
        overwrite(view, dense);
      });
  return buffer;
}

void Operation::copy_if_aliased(Buffer &input, c10::ArrayRef<Buffer> outputs,
                                const char *in_place) {
  const auto collides = [&](const Buffer &output) { return overlap(input, output); };
  if (input.data == in_place || std::none_of(outputs.begin(), outputs.end(), collides))
    return;
  const at::Tensor copy = make_dense(inputs.back().sizes(), inputs.back());
  copy_before(copy, inputs.back());
  input.data = buffer_of(copy).data;
}

void Operation::next_call() {
  if (!batch_accesses)
    batch_accesses = std::make_shared<AccessIndex>();
  while (indexed_accesses_ < accesses.size())
    batch_accesses->insert(accesses[indexed_accesses_++]);
}

void Operation::run_prologues() {
  // NOLINTNEXTLINE(modernize-loop-convert): a prologue may add further prologues to the vector
  for (size_t i = 0; i < prologues.size(); i++) {
    const auto prologue = prologues[i];
    prologue(*this);
  }
}

void Operation::run_epilogues() const {
  for (const auto &epilogue : epilogues)
    epilogue();
}

} // namespace eccl
