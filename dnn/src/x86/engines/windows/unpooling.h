#pragma once

#include "common/core/device.h"
#include "common/dispatch/arena.h"
#include "common/plans/pooling_shape.h"
#include "x86/simd/casts.h"

// The gradient of a max pooling, by adding each gradient where its index points.
//
// The general method (see taps.h) has each pixel search all the windows that hold it, with vectors
// across the channels. That is slow for planes, which it must transpose, for few channels, and for
// windows that overlap much. Here a thread clears a stack, which is one plane, a few small ones, or
// a channels-last sample. It then makes one addition for each element of the gradient.
//
// An index that lies outside its own window must have no effect, as in the general method. Indices
// are tested with vectors against the bounds of their windows.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// Holds the bounds of the windows and the workers' stacks, and runs the gradient.
class StackUnpooling {
 public:
  static const char* declines(const PoolingShape& pooling);

  StackUnpooling(const PoolingShape& pooling, const Device& device, Arena& arena);

  void run(const ConstTensorND& grad_dst, const ConstTensorND& index,
           const TensorND& grad_src) const;

 private:
  void list_windows() const;
  void find_targets(const int32_t* indices, int64_t run, int64_t first, int64_t count,
                    int32_t* targets) const;
  template <class W>
  void run_stacks(const ConstTensorND& grad_dst, const ConstTensorND& index,
                  const TensorND& grad_src) const;

  const PoolingShape& pooling_;
  const Device& device_;
  // The planes in all and in a stack, and the stacks that a thread takes at once.
  int64_t planes_, stacked_, chunk_;
  // A run is the gradients of a whole stack of planes, or of one row of a channels-last sample.
  int64_t run_, room_;
  // For each element of a run, the bounds of its window, of which `bottom_` and `right_` are
  // exclusive. In channels-last, `top_` and `bottom_` are 0, and those of the row are added.
  float *top_, *bottom_, *left_, *right_;
  int32_t* origins_;  // Where the first pixel of its channel lies in the stack.
  // For 16-bit data, each worker has `room_` floats in which it sums a stack.
  float* own_stacks_;
};

/// As `view_run`, for the indices of a pooling. One that does not fit becomes one that matches no
/// pixel.
template <class Index>
const Index* view_indices(const ConstRun& index, int64_t count, Index* buffer) {
  if (index.dtype != DType::i64 || sizeof(Index) == 8) return view_run(index, count, buffer);
  const Tag<Index> d;
  const auto* const halves = static_cast<const Index*>(index.data);
  int64_t i = 0;
  for (; i + kLanes<Index> <= count; i += kLanes<Index>) {
    const auto first = hn::LoadU(d, halves + 2 * i);
    const auto second = hn::LoadU(d, halves + 2 * i + kLanes<Index>);
    const auto too_large = hn::Ne(hn::ConcatOdd(d, second, first), hn::Zero(d));
    hn::StoreU(hn::Or(hn::ConcatEven(d, second, first), hn::VecFromMask(d, too_large)), d,
               buffer + i);
  }
  for (; i < count; ++i) buffer[i] = halves[2 * i + 1] != 0 ? -1 : halves[2 * i];
  return buffer;
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
