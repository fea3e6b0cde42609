// Translates a c10d ReduceOp for the library, on behalf of collectives.cpp. A Reduction never
// changes, so any thread may apply it.
#pragma once

#include "operation.h"

namespace eccl {

class Reduction {
public:
  Reduction(const Operation &operation, const c10d::ReduceOp &op, const Buffer &buffer);

  // For PREMUL_SUM it is ecclSum.
  ecclRedOp_t built_in_op() const {
    return op_;
  }

  // Invokes `call` with the library's reduction operator.
  template <class Call> ecclResult_t apply(ecclComm_t comm, const Call &call) const {
    if (!factor_.defined())
      return call(op_);
    ecclRedOp_t created = ecclSum;
    // On failure the call is made with an invalid operator. The library then rejects it, which uses
    // up the call's sequence number and cancels the rest of its batch.
    if (ecclRedOpCreatePreMulSum(&created, factor_.const_data_ptr(), type_, ecclScalarHostImmediate,
                                 comm) != ecclSuccess)
      return call(ecclMaxRedOp);
    const ecclResult_t result = call(created);
    ecclRedOpDestroy(created, comm);
    return result;
  }

private:
  ecclRedOp_t op_ = ecclSum;
  ecclDataType_t type_;
  at::Tensor factor_; // defined only for PREMUL_SUM
};

} // namespace eccl
