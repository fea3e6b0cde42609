#include "storage_guard.h"

#include <ATen/ops/from_blob.h>
#include <pthread.h>

#include <mutex>
#include <unordered_map>

namespace eccl {
namespace {

// The table is never destroyed, because tensors outlive static destructors.
class GuardTable {
public:
  static GuardTable &get() {
    static auto *const table = new GuardTable;
    return *table;
  }

  // Returns a reference that keeps the memory alive, and changes the storage's deleter to
  // `release`, which drops only the storage's reference. Returns null unless the memory comes from
  // the default allocator or is external, as NumPy's is.
  std::shared_ptr<void> share(c10::DataPtr &data) {
    const std::lock_guard lock(mutex_);
    void *const context = data.get_context();
    const c10::DeleterFnPtr deleter = data.get_deleter();
    if (deleter == release)
      return shared_.at(context);
    if ((context != data.get() && deleter != external_deleter_) ||
        !data.compare_exchange_deleter(deleter, release))
      return nullptr;
    return shared_[context] = std::shared_ptr<void>(context, deleter);
  }

  // Returns false for a storage that cannot be resized anyway.
  bool forbid_resizing(c10::StorageImpl &storage) {
    const std::lock_guard lock(mutex_);
    const bool is_guarded = unresizable_.find(&storage) != unresizable_.end();
    if (storage.allocator() == nullptr || (!storage.resizable() && !is_guarded))
      return false;
    unresizable_[&storage]++;
    storage.set_resizable(false);
    return true;
  }

  void allow_resizing(c10::StorageImpl &storage) {
    const std::lock_guard lock(mutex_);
    if (--unresizable_[&storage] > 0)
      return;
    unresizable_.erase(&storage);
    storage.set_resizable(true);
  }

private:
  GuardTable() {
    const auto unlock = [] { get().mutex_.unlock(); };
    pthread_atfork([] { get().mutex_.lock(); }, unlock, unlock);
  }

  static void release(void *memory) {
    std::unique_lock lock(get().mutex_);
    const auto share = get().shared_.extract(memory);
    lock.unlock(); // the allocator's own deleter must run without the mutex
  }

  const c10::DeleterFnPtr external_deleter_ = c10::InefficientStdFunctionContext::makeDataPtr(
                                                  nullptr, [](void *) {}, c10::kCPU)
                                                  .get_deleter();
  std::mutex mutex_;
  std::unordered_map<void *, std::shared_ptr<void>> shared_;
  std::unordered_map<c10::StorageImpl *, int> unresizable_; // the number of guards on each
};

} // namespace

StorageGuard::StorageGuard(const at::Tensor &tensor) : storage_(tensor.storage()) {
  if (tensor.numel() == 0)
    return;
  if (tensor.is_cpu())
    memory_ = GuardTable::get().share(storage_.mutable_data_ptr());
  if (!memory_)
    forbids_resizing_ = GuardTable::get().forbid_resizing(*storage_.unsafeGetStorageImpl());
}

StorageGuard::StorageGuard(StorageGuard &&other) noexcept
    : storage_(std::move(other.storage_)), memory_(std::move(other.memory_)),
      forbids_resizing_(std::exchange(other.forbids_resizing_, false)) {}

StorageGuard &StorageGuard::operator=(StorageGuard &&other) noexcept {
  std::swap(storage_, other.storage_);
  std::swap(memory_, other.memory_);
  std::swap(forbids_resizing_, other.forbids_resizing_);
  return *this;
}

StorageGuard::~StorageGuard() {
  allow_resizing();
}

void StorageGuard::allow_resizing() {
  if (std::exchange(forbids_resizing_, false))
    GuardTable::get().allow_resizing(*storage_.unsafeGetStorageImpl());
}

at::Tensor StorageGuard::stable_view(const at::Tensor &tensor) const {
  if (!memory_)
    return tensor.variable_data();
  at::Tensor view = at::from_blob(tensor.data_ptr(), tensor.sizes(), tensor.strides(),
                                  at::dtype(tensor.scalar_type()));
  view._set_conj(tensor.is_conj());
  view._set_neg(tensor.is_neg());
  return view;
}

} // namespace eccl
