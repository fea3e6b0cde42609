// If a group calls itself "gloo", DDP's logger casts its backend to ProcessGroupGloo unchecked, and
// reads `options_->threads`. As the first member after c10d::Backend, this makes that read safe,
// and its result 0. The offsets vary between versions, and PyTorch ships too few of Gloo's headers
// to compute them, so every pointer that may be `options_` leads to zeros.
#pragma once

#include <array>

namespace eccl {

class GlooLayout {
public:
  GlooLayout() {
    static const std::array<int, 256> options{};
    members_.fill(options.data());
  }

private:
  std::array<const void *, 8> members_{};
};

} // namespace eccl
