#pragma once

#include "common/core/device.h"
#include "common/dispatch/arena.h"
#include "common/plans/pooling_shape.h"
#include "x86/simd/casts.h"

// The gradient of a max pooling whose images are row-major planes, one for each channel.
//
// The general method (see taps.h) transposes planes to channels-last and back, and has each pixel
// search all the windows that hold it. But the index already says where each gradient goes. So here
// a thread takes a whole plane, clears a copy of it in its scratch memory, adds each gradient at
// its index, and writes the copy out. That is one addition for each window, and no transposition.
//
// An index that lies outside its own window must have no effect, as in the general method. Indices
// are tested with vectors against the bounds of their windows, and a bad one is redirected to a
// spare element after the plane, so the loop of additions has no branch.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// Holds the bounds of the windows and the workers' planes, and runs the gradient.
class PlaneUnpooling {
 public:
  static const char* declines(const PoolingShape& pooling);

  PlaneUnpooling(const PoolingShape& pooling, const Device& device, Arena& arena);

  void run(const ConstTensorND& grad_dst, const ConstTensorND& index,
           const TensorND& grad_src) const;

 private:
  void list_windows() const;
  void add_block(const float* grads, const int32_t* indices, int64_t first, int64_t count,
                 float* plane) const;

  const PoolingShape& pooling_;
  const Device& device_;
  int64_t planes_, chunk_, room_;
  // The bounds of each window. `bottom_` and `right_` are exclusive.
  float *top_, *bottom_, *left_, *right_;
  // `room_` floats for each worker: a plane, and the spare element for bad indices.
  float* own_planes_;
};

/// Pooling indices as i32: where they lie if possible, or else in `buffer`. One that does not fit
/// becomes one that matches no pixel.
const int32_t* narrow_index(const ConstRun& index, int64_t count, int32_t* buffer);

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
