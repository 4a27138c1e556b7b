#include "common/ops/pooling/pooling.h"

#include "naive/subspace.h"

namespace tenon::detail {
namespace naive {
namespace {

/// The window of one element of dst.
class Window {
 public:
  Window(const PoolingShape& pooling, const Dims& of_dst)
      : axes_(pooling.axes + (5 - of_dst.size())),
        first_(of_dst),
        taps_(Dims::filled(of_dst.size(), 1)) {
    for (int axis = 2; axis < of_dst.size(); ++axis) {
      const Windows::Taps taps = axes_[axis - 2].taps(of_dst[axis]);
      first_[axis] = taps.first;
      taps_[axis] = taps.count;
      divisor *= static_cast<double>(taps.divisor);
    }
  }

  /// Calls `f(coordinates in src, position among its pixels)`.
  void for_each(FunctionRef<void(const Dims&, int64_t)> f) const {
    for_each_index(taps_, [&](const Dims& tap) {
      Dims at = first_;
      int64_t pixel = 0;
      for (int axis = 2; axis < at.size(); ++axis) {
        at[axis] += tap[axis] * axes_[axis - 2].dilation;
        pixel = pixel * axes_[axis - 2].extent + at[axis];
      }
      f(at, pixel);
    });
  }

  double divisor = 1;

 private:
  const Windows* axes_;
  Dims first_;
  Shape taps_;
};

void pooling(const Call<Pooling>& call) {
  for_each_index(call.out.dst.layout.shape(), [&](const Dims& to) {
    const Window window(call.problem, to);
    double sum = 0;
    auto largest = neutral<double>(Reduction::max);
    int64_t index = -1;
    window.for_each([&](const Dims& at, int64_t pixel) {
      const double x = load_number(call.in.src, at);
      sum += x;
      if (index >= 0 && !is_less(largest, x)) return;
      largest = x;
      index = pixel;
    });
    store_as(call.out.dst, to, call.problem.is_max ? largest : sum / window.divisor);
    if (call.out.index) store_index(*call.out.index, to, index);
  });
}

void pooling_backward(const Call<PoolingBackward>& call) {
  fill_with_zeros(call.out.grad_src);
  Totals<double> totals(call.out.grad_src, Reduction::add);
  for_each_index(call.in.grad_dst.layout.shape(), [&](const Dims& from) {
    const Window window(call.problem, from);
    const double grad = load_number(call.in.grad_dst, from);
    window.for_each([&](const Dims& at, int64_t pixel) {
      if (!call.problem.is_max) {
        totals.fold(at, grad / window.divisor);
      } else if (load_index(*call.in.index, from) == pixel) {
        totals.fold(at, grad);
      }
    });
  });
  totals.store();
}

}  // namespace
}  // namespace naive

template <>
KernelTable<Pooling> kernel_table<Pooling, Backend::naive>() {
  return naive::only_kernel<Pooling, naive::pooling>;
}

template <>
KernelTable<PoolingBackward> kernel_table<PoolingBackward, Backend::naive>() {
  return naive::only_kernel<PoolingBackward, naive::pooling_backward>;
}

}  // namespace tenon::detail
