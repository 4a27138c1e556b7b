#pragma once

#include "x86/simd/runs.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// Adds up `parts` arrays of `size` numbers that lie end to end, in order.
template <class W>
void add_parts(const Device& device, const W* partials, int64_t parts, int64_t size, W* total) {
  const int64_t chunk = even_chunk(device, size, (parts + 1) * int64_t{sizeof(W)}, kLine);
  parallel_for(device, size, chunk, [&](int64_t begin, int64_t end) {
    for_lanes<W>(end - begin, [&](auto at) {
      Lanes<W> sum = 0;
      for (int64_t part = 0; part < parts; ++part)
        sum = sum + load(partials + part * size + begin, at);
      store(total + begin, at, sum);
    });
  });
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
