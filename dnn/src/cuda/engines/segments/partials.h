#pragma once

#include <array>

#include "common/dispatch/arena.h"

namespace tenon::detail::cuda {

/// The workspace of a SegmentFold (see segments.cuh). A partial is the fold of one aligned span of
/// the sequence, and is a row of `width` values. `levels[0]` has one for every 32 places,
/// `levels[1]` for every 32^2, and so on.
struct Partials {
  static constexpr int kBits = 5;
  static constexpr int kLevels = 4;

  std::array<void*, kLevels> levels{};

  Partials(int64_t places, int64_t width, DType dtype, Arena& arena)
      : Partials(places, width, size_of(dtype), arena) {}

  Partials(int64_t places, int64_t width, int64_t value_bytes, Arena& arena) {
    for (void*& level : levels) {
      places >>= kBits;
      level = arena.take<std::byte>(places * value_bytes, width);
    }
  }
};

}  // namespace tenon::detail::cuda
