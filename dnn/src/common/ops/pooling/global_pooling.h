#pragma once

#include "common/ops/pooling/pooling.h"
#include "common/plans/mapping.h"
#include "common/plans/reducing.h"

// With one window over the whole image, a pooling is a reduction, and a backend's engines serve.

namespace tenon::detail {

inline const char* unless_global(const PoolingShape& pooling) {
  for (const Windows& axis : pooling.axes) {
    const Windows::Taps taps = axis.taps(0);
    if (axis.count > 1 || taps.count < axis.extent || taps.divisor != axis.extent) {
      return "the window is not the image";
    }
  }
  return pooling.has_index ? "there is an index" : nullptr;
}

template <class Reducer>
class GlobalPooling {
 public:
  static constexpr Kernel<Pooling> kernel(std::string_view name) {
    return {name, kPoolingPacking, decline_if<Pooling, unless_global>, reserve<GlobalPooling>,
            [](const Call<Pooling>& call) {
              call.scratch<GlobalPooling>().reducer_.run(call.in.src.data, nullptr,
                                                         call.out.dst.data);
            }};
  }

  GlobalPooling(const PoolingShape& pooling, const Device& device, Arena& arena)
      : reducer_(reducing_of(pooling), device, arena) {}

 private:
  static Reducing reducing_of(const PoolingShape& pooling) {
    Shape shape = {pooling.samples, pooling.channels, pooling.src_pixels()};
    if (pooling.channels_last) std::swap(shape[1], shape[2]);
    return {pooling.is_max ? Reduce::Mode::max : Reduce::Mode::mean,
            TensorLayout(shape, pooling.dtype), AxisSet().set(pooling.channels_last ? 1 : 2),
            TensorLayout({pooling.samples, pooling.channels}, pooling.dtype)};
  }

  Reducer reducer_;
};

template <void (*kMap)(const Device&, const Mapping&)>
constexpr Kernel<PoolingBackward> global_pooling_backward(std::string_view name) {
  return {.name = name,
          .declines = decline_if<PoolingBackward, unless_global>,
          .run = [](const Call<PoolingBackward>& call) {
            kMap(call.device, {Elemwise::Mode::div,
                               compute_dtype(call.problem.dtype),
                               {call.in.grad_dst, Scalar(call.problem.src_pixels())},
                               call.out.grad_src});
          }};
}

}  // namespace tenon::detail
