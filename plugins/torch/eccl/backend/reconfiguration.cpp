#include "reconfiguration.h"

#include "python_operators.h"

#include <c10/util/hash.h>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include <random>
#include <set>

#ifdef C10D_BACKEND_HAS_RECONFIGURE
namespace eccl {

constexpr const char *handle_prefix = "eccl:";

Reconfiguration::Reconfiguration() {
  std::random_device random;
  handle_ = c10::str(handle_prefix, std::hex, random(), '-', random(), '-', random());
}

Reconfiguration::Plan Reconfiguration::plan(const c10d::ReconfigureOptions &options,
                                            const c10::intrusive_ptr<c10d::Store> &store) {
  auto handles = std::visit(
      [](const auto &given) { return std::vector(given.begin(), given.end()); }, options.handles);
  const std::set sorted(handles.begin(), handles.end());
  require(sorted.size() == handles.size(), "reconfigure: a handle is listed twice");
  if (!std::holds_alternative<std::vector<std::string>>(options.handles))
    handles.assign(sorted.begin(), sorted.end());
  for (const std::string &handle : handles)
    require(handle.rfind(handle_prefix, 0) == 0, "reconfigure: the handle \"", handle,
            "\" is not ECCL's; is ECCL_REPLACE_GLOO set on only some of the ranks?");
  const auto own = std::find(handles.begin(), handles.end(), handle_);
  require(own != handles.end(), "reconfigure: the handles do not include this rank's own");
  require(used_uuids_.insert(options.uuid).second, "reconfigure: the uuid ", options.uuid,
          " was already used on this group");
  const std::string prefix =
      c10::str("reconfigure/", options.uuid, '/', c10::sha1(c10::Join(",", handles)).str());
  return {c10::make_intrusive<c10d::PrefixStore>(prefix, store),
          static_cast<int>(own - handles.begin()), static_cast<int>(handles.size())};
}

std::shared_ptr<Communicator>
Reconfiguration::Plan::join(Milliseconds timeout, const Communicator::Settings &settings) const {
  const auto carrier = c10::make_intrusive<c10d::ProcessGroup>(store, rank, size);
  const c10::IValue id = call_python(
      "eccl::broadcast_id", {carrier, rank, size, timeout.count(), settings.interfaces})[0];
  return Communicator::join(to_unique_id(id.toIntVector()), rank, size, timeout, settings);
}

} // namespace eccl
#endif
