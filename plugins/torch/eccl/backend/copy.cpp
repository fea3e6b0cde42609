#include "copy.h"

#include <ATen/TensorIterator.h>
#include <ATen/core/LegacyTypeDispatch.h>

#include <cstring>

namespace eccl {
namespace {

// The strides are the target's and the source's along a row, and then along a column. A tile is as
// high as a cache line of the source, and narrow enough for its lines to stay in the cache.
template <size_t item>
void copy_in_tiles(char **data, const int64_t *strides, int64_t columns, int64_t rows) {
  constexpr int64_t height = 64 / item;
  constexpr int64_t width = 64;
  const int64_t to_step = strides[0];
  const int64_t from_step = strides[1];
  for (int64_t top = 0; top < rows; top += height)
    for (int64_t left = 0; left < columns; left += width)
      for (int64_t row = top; row < std::min(top + height, rows); row++) {
        char *to = data[0] + left * to_step + row * strides[2];
        const char *from = data[1] + left * from_step + row * strides[3];
#pragma GCC unroll 8
        for (int64_t i = std::min(width, columns - left); i > 0;
             i--, to += to_step, from += from_step)
          std::memcpy(to, from, item);
      }
}

// PyTorch's own copy walks the target in order, and so fetches each line of the source many times.
bool is_transposition(const at::Tensor &target, const at::Tensor &source) {
  const auto is_plain = [](const at::Tensor &tensor) {
    return tensor.is_cpu() && tensor.layout() == at::kStrided && !tensor.is_conj() &&
           !tensor.is_neg() && tensor.is_non_overlapping_and_dense();
  };
  return is_plain(target) && is_plain(source) && target.dtype() == source.dtype() &&
         target.is_contiguous() != source.is_contiguous();
}

} // namespace

void overwrite(const at::Tensor &target, const at::Tensor &source, bool may_be_queued) {
  const at::AutoDispatchBelowADInplaceOrView without_autograd;
  const size_t item = target.itemsize();
  if (item > 8 || !is_transposition(target, source)) {
    target.copy_(source, may_be_queued);
    return;
  }
  at::TensorIteratorConfig()
      .add_output(target)
      .add_const_input(source)
      .resize_outputs(false)
      .build()
      .for_each(item == 1   ? copy_in_tiles<1>
                : item == 2 ? copy_in_tiles<2>
                : item == 4 ? copy_in_tiles<4>
                            : copy_in_tiles<8>);
}

} // namespace eccl
