#include "common/ops/reduction/reduce.h"

#include "naive/subspace.h"

namespace tenon::detail {
namespace naive {
namespace {

template <class Number>
Number fold_terms(Reduce::Mode mode, const Subspace& terms, const ConstTensorND& src) {
  using enum Reduce::Mode;
  const auto fold = [&](Reduction reduction, Number total, const auto& term) {
    terms.for_each([&](const Dims& at) {
      total = combine<Number>(reduction, total, term(load_as<Number>(src, at)));
    });
    return total;
  };
  const auto itself = [](Number x) { return x; };
  const auto truth = [](Number x) { return x != 0; };
  switch (mode) {
    case sum: return fold(Reduction::add, 0, itself);
    case mean: return fold(Reduction::add, 0, itself) / static_cast<double>(terms.size());
    case product: return fold(Reduction::mul, 1, itself);
    case max: return fold(Reduction::max, neutral<Number>(Reduction::max), itself);
    case min: return fold(Reduction::min, neutral<Number>(Reduction::min), itself);
    case sum_of_squares:
      return fold(Reduction::add, 0, [](Number x) { return combine(Reduction::mul, x, x); });
    case any: return fold(Reduction::max, 0, truth);
    case all: return fold(Reduction::min, 1, truth);
    default: return Exponentials(terms, src).log_sum_exp();
  }
}

void reduce(const Call<Reduce>& call) {
  const ConstTensorND& src = call.in.src;
  visit_number(src.layout.dtype(), [&]<class Number>(Number) {
    for_each_subspace(src.layout.shape(), call.problem.axes, [&](const Subspace& terms) {
      const Dims to = call.param.keepdims ? terms.origin : terms.kept_coordinates();
      auto total = fold_terms<Number>(call.param.mode, terms, src);
      if (call.in.addend)
        total = combine(Reduction::add, total, load_as<Number>(*call.in.addend, to));
      store_as(call.out.dst, to, total);
    });
  });
}

/// Calls `store(coordinates, derivative of the fold by that term)`.
template <class Store>
void differentiate(Reduce::Mode mode, const Subspace& terms, const ConstTensorND& src,
                   const Store& store) {
  using enum Reduce::Mode;
  const auto result = fold_terms<double>(mode, terms, src);
  double ties = 0;
  double zeros = 0;
  double nonzero_product = 1;
  terms.for_each([&](const Dims& at) {
    const double x = load_number(src, at);
    ties += x == result ? 1 : 0;
    zeros += x == 0 ? 1 : 0;
    nonzero_product *= x == 0 ? 1 : x;
  });
  const auto slope = [&](double x) -> double {
    switch (mode) {
      case sum: return 1;
      case mean: return 1 / static_cast<double>(terms.size());
      case sum_of_squares: return 2 * x;
      case log_sum_exp: return std::exp(x - result);
      case product: return zeros > (x == 0 ? 1 : 0) ? 0 : nonzero_product / (x == 0 ? 1 : x);
      default: return (x == result ? 1 : 0) / ties;
    }
  };
  terms.for_each([&](const Dims& at) { store(at, slope(load_number(src, at))); });
}

void reduce_backward(const Call<ReduceBackward>& call) {
  const ConstTensorND grad_dst(call.in.grad_dst.data, call.problem.grad_dst);
  for_each_subspace(call.in.src.layout.shape(), call.problem.axes, [&](const Subspace& terms) {
    differentiate(call.param.mode, terms, call.in.src, [&](const Dims& at, double slope) {
      store_as(call.out.grad_src, at, load_number(grad_dst, terms.origin) * slope);
    });
  });
}

}  // namespace
}  // namespace naive

template <>
KernelTable<Reduce> kernel_table<Reduce, Backend::naive>() {
  return naive::only_kernel<Reduce, naive::reduce>;
}

template <>
KernelTable<ReduceBackward> kernel_table<ReduceBackward, Backend::naive>() {
  return naive::only_kernel<ReduceBackward, naive::reduce_backward>;
}

}  // namespace tenon::detail
