#include "shared_memory.h"

#include <c10/core/CPUAllocator.h>
#include <eccl.h>
#include <pthread.h>

#include <mutex>
#include <unordered_set>

namespace eccl {
namespace {

thread_local bool is_enabled = false;

// PyTorch has one CPU allocator for all threads. This allocator replaces it, and forwards to it on
// threads that have not enabled sharing. It is never destroyed, because tensors outlive static
// destructors.
class SharedAllocator : public c10::Allocator {
public:
  static SharedAllocator &installed() {
    static auto *const allocator = new SharedAllocator;
    return *allocator;
  }

  c10::DataPtr allocate(size_t bytes) override {
    if (!is_enabled || bytes == 0)
      return default_allocator_->allocate(bytes);
    void *block = nullptr;
    const ecclResult_t result = ecclMemAlloc(&block, bytes);
    TORCH_CHECK_WITH(OutOfMemoryError, result == ecclSuccess, "ECCL ", ecclGetLastError(nullptr));
    c10::DataPtr owner(block, block, release, c10::kCPU);
    const std::lock_guard lock(mutex_);
    shared_.insert(block);
    return owner;
  }

  // oneDNN frees by address alone, so this deleter must accept the memory of both allocators.
  c10::DeleterFnPtr raw_deleter() const override {
    return release;
  }

  void copy_data(void *target, const void *source, size_t bytes) const override {
    default_copy_data(target, source, bytes);
  }

private:
  SharedAllocator() {
    const auto unlock = [] { installed().mutex_.unlock(); };
    pthread_atfork([] { installed().mutex_.lock(); }, unlock, unlock);
    c10::SetCPUAllocator(this, UINT8_MAX);
  }

  bool unregister(void *block) {
    const std::lock_guard lock(mutex_);
    return shared_.erase(block) > 0;
  }

  static void release(void *block) {
    if (installed().unregister(block))
      ecclMemFree(block);
    else
      installed().default_allocator_->raw_deallocate(block);
  }

  c10::Allocator *const default_allocator_ = c10::GetCPUAllocator();
  std::mutex mutex_;
  std::unordered_set<void *> shared_;
};

} // namespace

void use_shared_allocator(bool enable) {
  SharedAllocator::installed();
  is_enabled = enable;
}

} // namespace eccl
