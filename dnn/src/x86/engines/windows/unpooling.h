#pragma once

#include "common/plans/pooling_shape.h"
#include "x86/simd/casts.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// The gradient of a max pooling of row-major images. A plane is built in the cache, by adding each
/// gradient where its index points, and then written out.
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
  float *top_, *bottom_, *left_, *right_;  // Of each window, the last two exclusive.
  float* own_planes_;                      // One for each worker, and then a place for strays.
};

/// Pooling indices as i32: where they lie if possible, or else in `buffer`. One that does not fit
/// becomes one that matches no pixel.
const int32_t* narrow_index(const ConstRun& index, int64_t count, int32_t* buffer);

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
