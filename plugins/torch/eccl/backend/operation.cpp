#include "operation.h"

#include <ATen/core/LegacyTypeDispatch.h>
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

} // namespace

void overwrite(const at::Tensor &target, const at::Tensor &source, bool may_be_queued) {
  const at::AutoDispatchBelowADInplaceOrView without_autograd;
  target.copy_(source, may_be_queued);
}

void Operation::admit(const at::Tensor &tensor) {
  require(!tensor.is_meta(), "a tensor on meta has no data");
  if (!device) {
    device = tensor.device();
    if (!tensor.is_cpu())
      queue = current_queue(*device);
  }
  require(tensor.device() == *device, "the tensors differ in device: ", *device, " and ",
          tensor.device());
  require(tensor.layout() == at::kStrided, "the layout ", tensor.layout(), " is not supported");
  require(!tensor.is_quantized() && !tensor.is_nested(),
          "quantized and nested tensors are not supported");
}

bool Operation::copies_to_host() const {
  return queue && !Accelerator::of(*queue).has_adaptor();
}

at::Tensor Operation::make_dense(at::IntArrayRef sizes, const at::Tensor &model,
                                 std::optional<at::ScalarType> dtype) {
  admit(model);
  const auto options = model.options().dtype(dtype.value_or(model.scalar_type()));
  if (!copies_to_host())
    return at::empty(sizes, options);
  const bool is_pinned = Accelerator::of(*queue).has_pinned_memory();
  return at::empty(sizes, options.device(at::kCPU).pinned_memory(is_pinned));
}

void Operation::fill(const at::Tensor &dense, const at::Tensor &source) {
  admit(source);
  overwrite(dense, source, copies_to_host() && Accelerator::of(*queue).has_pinned_memory());
}

at::Tensor Operation::densify(const at::Tensor &tensor, Use use, bool keeps_values) {
  admit(tensor);
  at::ScalarType dtype = tensor.scalar_type();
  if (use == Use::reduce && !library_type(dtype)) {
    require(tensor.is_floating_point() || tensor.is_complex(), dtype, " has no arithmetic");
    dtype = tensor.is_complex() ? at::kComplexFloat : at::kFloat;
  }
  if (dtype == tensor.scalar_type() && !copies_to_host() && is_dense(tensor))
    return tensor;
  at::Tensor dense = make_dense(tensor.sizes(), tensor, dtype);
  if (keeps_values)
    fill(dense, tensor);
  return dense;
}

Buffer Operation::scratch(const at::Tensor &dense) {
  in_use.push_back(dense);
  auto *data = static_cast<char *>(dense.data_ptr());
  if (const auto known = library_type(dense.scalar_type()))
    return {data, static_cast<size_t>(dense.numel()), dense.scalar_type(), *known};
  return {data, dense.nbytes()};
}

Buffer Operation::result(const at::Tensor &tensor, const at::Tensor &dense) {
  results.push_back(tensor);
  if (!dense.is_same(tensor))
    epilogues.emplace_back([tensor, dense] { overwrite(tensor, dense); });
  return scratch(dense);
}

Buffer Operation::input(const at::Tensor &tensor, Use use) {
  inputs.push_back(tensor);
  return scratch(densify(tensor, use, true));
}

Buffer Operation::output(const at::Tensor &tensor, Use use) {
  return result(tensor, densify(tensor, use, false));
}

Buffer Operation::input_and_output(const at::Tensor &tensor, Use use) {
  inputs.push_back(tensor);
  return result(tensor, densify(tensor, use, true));
}

void Operation::separate(Buffer &input, c10::ArrayRef<Buffer> outputs, const char *in_place) {
  const auto collides = [&](const Buffer &output) { return overlap(input, output); };
  if (input.data == in_place || std::none_of(outputs.begin(), outputs.end(), collides))
    return;
  const at::Tensor original = *std::find_if(in_use.begin(), in_use.end(), [&](const auto &tensor) {
    return tensor.data_ptr() == input.data && tensor.nbytes() == input.bytes();
  });
  const at::Tensor copy = at::empty(original.sizes(), original.options());
  overwrite(copy, original);
  input.data = scratch(copy).data;
}

} // namespace eccl
