#pragma once

#include "x86/engines/tiles/tiles.h"

// Products with a few rows, as when a model generates a token: c = a b, where a is tiny and b is
// large.
//
// Each element of b is used only a few times, so reading b is the whole cost, and packing it as
// tiles.h does would double that. These loops read b once, where it lies, in its own dtype, and
// along whichever of its axes is contiguous. They read several rows or columns side by side, which
// keeps more of memory busy (see kStreams).

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// The rows of a and c are contiguous, and `a_pitch` and `c_pitch` apart. One stride of b must
/// be 1.
template <class W>
struct ThinFactors {
  const W* a;
  int64_t a_pitch;
  ConstMatrix b;
  W* c;
  int64_t c_pitch;
};

/// c = a b.
template <class W>
void multiply_thin(const ThinFactors<W>& factors, Extents extents);

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
