#include "common/ops/reduction/variance.h"

#include "naive/subspace.h"

namespace tenon::detail {
namespace naive {
namespace {

/// The textbook's two passes, in a type that holds the square of any f64.
struct TwoPassVariance {
  long double count, degrees;
  long double first = 0, gap = 0;  ///< The mean is their sum.
  long double dst = 0;

  template <class Op>
  TwoPassVariance(const Op& op, const Subspace& terms, const ConstTensorND& src)
      : count(static_cast<long double>(terms.size())),
        degrees(std::max(count - op.correction, 0.0L)) {
    if (count > 0) first = load_number(src, terms.origin);
    terms.for_each([&](const Dims& at) { gap += load_number(src, at) - first; });
    gap /= count;
    terms.for_each([&](const Dims& at) { dst += deviation(src, at) * deviation(src, at); });
    if (!std::isfinite(gap)) dst = gap = Estimator::kNaN;
    dst = op.root ? std::sqrt(dst / degrees) : dst / degrees;
  }

  long double deviation(const ConstTensorND& src, const Dims& at) const {
    return load_number(src, at) - first - gap;
  }
};

void variance(const Call<Variance>& call) {
  for_each_subspace(call.in.src.layout.shape(), call.problem.axes, [&](const Subspace& terms) {
    const TwoPassVariance found(call.param, terms, call.in.src);
    const Dims to = call.param.keepdims ? terms.origin : terms.kept_coordinates();
    store_as(call.out.dst, to, static_cast<double>(found.dst));
    store_as(call.out.mean, to, static_cast<double>(found.first + found.gap));
  });
}

void variance_backward(const Call<VarianceBackward>& call) {
  const ConstTensorND& src = call.in.src;
  if (src.layout.empty()) return;
  for_each_subspace(src.layout.shape(), call.problem.axes, [&](const Subspace& terms) {
    const TwoPassVariance found(call.param, terms, src);
    const Dims from = call.param.keepdims ? terms.origin : terms.kept_coordinates();
    long double scale = 2 * load_number(call.in.grad_dst, from) / found.degrees;
    if (call.param.root) scale = found.dst == 0 ? 0 : scale / (2 * found.dst);
    if (found.degrees == 0) scale = Estimator::kNaN;
    const long double shift = load_or(call.in.grad_mean, from, 0) / found.count;
    terms.for_each([&](const Dims& at) {
      store_as(call.out.grad_src, at,
               static_cast<double>(found.deviation(src, at) * scale + shift));
    });
  });
}

}  // namespace
}  // namespace naive

template <>
KernelTable<Variance> kernel_table<Variance, Backend::naive>() {
  return naive::only_kernel<Variance, naive::variance>;
}

template <>
KernelTable<VarianceBackward> kernel_table<VarianceBackward, Backend::naive>() {
  return naive::only_kernel<VarianceBackward, naive::variance_backward>;
}

}  // namespace tenon::detail
