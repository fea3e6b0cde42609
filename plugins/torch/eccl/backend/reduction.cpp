#include "reduction.h"

#include <ATen/ops/scalar_tensor.h>

namespace eccl {
namespace {

at::Tensor premultiplier(const Operation &operation, const c10d::ReduceOp &op,
                         at::ScalarType dtype) {
  const auto *given = static_cast<const c10d::NCCLPreMulSumSupplement *>(op.supplement_.get());
  operation.require(given != nullptr, "PREMUL_SUM has no factor");
  operation.require(dtype != at::kBool, "tensors of Bool do not support PREMUL_SUM");
  const double factor =
      given->tensor_factor.defined() ? given->tensor_factor.item<double>() : given->double_factor;
  at::Tensor converted = at::scalar_tensor(factor, at::kDouble).to(dtype);
  operation.require(!c10::isIntegralType(dtype, true) || converted.item<double>() == factor,
                    "the factor of PREMUL_SUM, ", factor, ", is not a value of ", dtype);
  return converted;
}

} // namespace

Reduction::Reduction(const Operation &operation, const c10d::ReduceOp &op, const Buffer &buffer)
    : type_(buffer.type) {
  // The table is indexed by c10d's RedOpType.
  static constexpr std::array ops = {ecclSum, ecclAvg,    ecclProd,  ecclMin,
                                     ecclMax, ecclBitAnd, ecclBitOr, ecclBitXor};
  static_assert(c10d::ReduceOp::BXOR + 1 == ops.size());
  if (op.op_ == c10d::ReduceOp::PREMUL_SUM) {
    factor_ = premultiplier(operation, op, buffer.dtype);
    return;
  }
  operation.require(op.op_ < ops.size(), "ReduceOp ", static_cast<int>(op.op_), " is unknown");
  op_ = ops[op.op_];
}

} // namespace eccl
