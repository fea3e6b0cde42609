// c10d's reconfigure, which gives a backend any new set of peers. Each peer is known by a random
// handle, and the peers meet through the store that their groups share.
#pragma once

#include "communicator.h"

#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Store.hpp>

#include <unordered_set>

#ifdef C10D_BACKEND_HAS_RECONFIGURE
namespace eccl {

class Reconfiguration {
public:
  struct Plan {
    c10::intrusive_ptr<c10d::Store> store; // its keys belong to these peers alone
    int rank, size;

    std::shared_ptr<Communicator> join(Milliseconds timeout,
                                       const Communicator::Settings &settings) const;
  };

  Reconfiguration();
  const std::string &handle() const {
    return handle_;
  }
  // Throws, and changes nothing, if the options are invalid.
  Plan plan(const c10d::ReconfigureOptions &options, const c10::intrusive_ptr<c10d::Store> &store);

private:
  std::string handle_;
  std::unordered_set<int64_t> used_uuids_;
};

} // namespace eccl
#endif
