#pragma once

#include "common/math/numbers.h"
#include "common/plans/folding.h"
#include "tenon/ops/reduce.h"

// A reduction as a backend's engine sees it: the geometry of a Folding, with the mode and the
// dtypes. Operators other than Reduce, such as global pooling, build one to use the same engine.

namespace tenon::detail {

/// A job for a backend's reduction engine, between dense tensors. An engine is a class with
///
///   Reducer(const Reducing&, const Device&, Arena&);
///   void run(const void* src, const void* addend, void* dst) const;
///
/// where `addend` is null, or has the layout of `dst` and may be it.
struct Reducing : Folding {
  Reducing(Reduce::Mode how, const TensorLayout& src, AxisSet reduced_axes, const TensorLayout& dst)
      : Folding(src, reduced_axes, dst),
        mode(how),
        src_dtype(src.dtype()),
        dst_dtype(dst.dtype()),
        compute(compute_dtype(dst_dtype == DType::i64 ? dst_dtype : src_dtype)),
        outputs(dst.numel()),
        is_empty(src.empty()),
        is_dense(src.is_dense()) {}

  /// What a float sum is divided by.
  double divisor() const {
    return mode != Reduce::Mode::mean ? 1 : is_empty ? 0 : static_cast<double>(terms());
  }

  Reduce::Mode mode;
  DType src_dtype, dst_dtype, compute;
  int64_t outputs;
  bool is_empty;  ///< Then each output is the fold of nothing.
  bool is_dense;  ///< Whether src is. Only the x86 engine takes some that are not.
  bool has_addend = false;
};

/// Calls `f(mode)` with the compile-time constant for which to instantiate Fold on W.
template <class W, class F>
TENON_HOST_DEVICE void visit_fold(Reduce::Mode mode, F&& f) {
  using enum Reduce::Mode;
  const auto with = [&]<Reduce::Mode... kModes>() {
    ((mode == kModes ? f(std::integral_constant<Reduce::Mode, kModes>{}) : void()), ...);
  };
  if (mode == mean) mode = sum;
  with.template operator()<sum, product, max, min, sum_of_squares, any, all>();
  if constexpr (std::is_floating_point_v<W>) with.template operator()<log_sum_exp>();
}

}  // namespace tenon::detail
