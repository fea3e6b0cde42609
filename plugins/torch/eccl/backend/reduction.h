// A c10d ReduceOp in the library's terms.
#pragma once

#include "operation.h"

namespace eccl {

class Reduction {
public:
  Reduction(const Operation &operation, const c10d::ReduceOp &op, const Buffer &buffer);

  // Makes `call` with the library's operation.
  template <class Call> ecclResult_t apply(ecclComm_t comm, const Call &call) const {
    if (!factor_.defined())
      return call(op_);
    ecclRedOp_t created = ecclSum;
    // Only the library's own rejection takes the call's place in the order and stops its batch.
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
  at::Tensor factor_; // of PREMUL_SUM
};

} // namespace eccl
