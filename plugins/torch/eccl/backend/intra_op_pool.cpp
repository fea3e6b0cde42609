#include "intra_op_pool.h"

#include <ATen/EmptyTensor.h>
#include <ATen/Parallel.h>
#include <ATen/TensorIterator.h>
#include <torch/csrc/api/include/torch/version.h>

#include <cstdlib>
#include <cstring>
#include <numeric>
#include <optional>

namespace eccl {
namespace {

// at::parallel_for is inline, and would need this file to be compiled with PyTorch's own OpenMP.
// An iterator over the threads' numbers reaches the same pool through compiled code.
at::TensorIterator &thread_numbers(int threads) {
  thread_local std::optional<at::TensorIterator> numbers;
  if (!numbers || numbers->numel() != threads) {
    const at::TensorBase tensor = at::detail::empty_cpu({threads}, at::kInt);
    std::iota(tensor.data_ptr<int>(), tensor.data_ptr<int>() + threads, 0);
    numbers = at::TensorIteratorConfig().add_owned_const_input(tensor).build();
  }
  return *numbers;
}

void run_on_pool(ecclWork_t work, void *job, int most, void * /*unused*/) noexcept {
  const int threads = at::in_parallel_region() ? 1 : std::min(most, at::get_num_threads());
  const auto run_some = [&](char **data, const int64_t *strides, int64_t count) {
    for (int64_t i = 0; i < count; i++)
      work(job, *reinterpret_cast<const int *>(data[0] + i * strides[0]), threads);
  };
  try {
    thread_numbers(threads).for_each(run_some, 1);
  } catch (const std::exception &) {
    work(job, 0, 1); // no exception may pass through the library
  }
}

} // namespace

void lend_intra_op_pool(ecclConfig_t &config) {
  // Before PyTorch 2.8, a backend is not told that an all-reduce blocks.
  constexpr bool sees_blocking_calls = TORCH_VERSION_MAJOR * 100 + TORCH_VERSION_MINOR >= 208;
  const char *setting = std::getenv("ECCL_THREADS");
  const bool is_set = setting != nullptr && setting[std::strspn(setting, " \t\r\n")] != '\0';
  if (sees_blocking_calls && !is_set)
    config.threads = at::get_num_threads();
  config.parallel = run_on_pool;
}

} // namespace eccl
