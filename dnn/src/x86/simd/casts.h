#pragma once

#include "x86/simd/moves.h"
#include "x86/simd/runs.h"

// Conversions between runs of any dtype and contiguous arrays of W, the type in which an engine
// computes. A run is some evenly spaced elements of a tensor. Values convert as in `cast`.
//
// A run carries its dtype as a value, which is looked at once for the whole run. An engine converts
// a block at a time into a buffer that stays in the first-level cache, and works on that. So it is
// compiled once for each W rather than for each dtype, and makes no extra trip to memory.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// The start of a run: elements of one dtype, `stride` elements apart. The length is passed apart.
template <class Void>
struct BasicRun {
  Void* data;
  DType dtype;
  int64_t stride = 1;

  /// The run that starts `offset` elements further on in memory, whatever the stride.
  HWY_INLINE BasicRun at(int64_t offset) const {
    using Byte = std::conditional_t<std::is_const_v<Void>, const uint8_t, uint8_t>;
    return {static_cast<Byte*>(data) + offset * size_of(dtype), dtype, stride};
  }

  /// The run as an array, if it is contiguous and its elements are W; or else null.
  template <class W>
  HWY_INLINE auto* as() const {
    using Pointer = std::conditional_t<std::is_const_v<Void>, const W*, W*>;
    return dtype == dtype_of<W> && stride == 1 ? static_cast<Pointer>(data) : nullptr;
  }
};

using Run = BasicRun<void>;
using ConstRun = BasicRun<const void>;

template <class Void>
BasicRun<Void> run_of(const BasicTensor<Void>& tensor, int64_t stride = 1) {
  return {tensor.data, tensor.layout.dtype(), stride};
}

/// These convert `count` elements to W, and from W. `stream` allows streaming stores, after which
/// the caller must call hwy::FlushStream: see Sink.
template <class W>
void load_run(const ConstRun& src, int64_t count, W* dst, bool stream = false);

template <class W>
void store_run(const W* src, int64_t count, const Run& dst, bool stream);

/// The elements of `src` as W: where they lie if possible, or else in `buffer`.
template <class W>
HWY_INLINE const W* view_run(const ConstRun& src, int64_t count, W* buffer) {
  if (const W* const direct = src.as<W>()) return direct;
  load_run(src, count, buffer);
  return buffer;
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
