#pragma once

#include <array>

#include "common/dispatch/arena.h"

namespace tenon::detail::cuda {

/// The workspace of a SegmentFold: a row for each aligned span of 32, 32^2, ... places.
struct Partials {
  static constexpr int kBits = 5;
  static constexpr int kLevels = 4;

  std::array<void*, kLevels> levels{};

  Partials(int64_t places, int64_t width, DType dtype, Arena& arena) {
    for (void*& level : levels) {
      places >>= kBits;
      level = arena.take<std::byte>(places * size_of(dtype), width);
    }
  }
};

}  // namespace tenon::detail::cuda
