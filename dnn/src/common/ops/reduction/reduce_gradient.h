#pragma once

#include "common/ops/reduction/reduce.h"
#include "common/plans/mapping.h"

namespace tenon::detail {

/// ReduceBackward, composed of a backend's elementwise and reduction engines.
template <void (*kMap)(const Device&, const Mapping&), class Reducer>
class ReduceGradient {
 public:
  /// The first needs no reduction, and so takes `src` in any layout.
  static constexpr std::array<Kernel<ReduceBackward>, 2> kernels(std::string_view broadcast,
                                                                 std::string_view recompute) {
    constexpr auto kRun = [](const Call<ReduceBackward>& call) {
      call.scratch<ReduceGradient>().run(call.in.grad_dst.data, call.in.src, call.out.grad_src);
    };
    return {{{broadcast, {}, declines<false>, reserve<ReduceGradient>, kRun},
             {recompute,
              {.alike = {"src", "grad_src"}},
              declines<true>,
              reserve<ReduceGradient>,
              kRun}}};
  }

  ReduceGradient(const Problem<ReduceBackward>& problem, const Device& device, Arena& arena)
      : problem_(problem), device_(device), wide_(wide_dtype(problem.src.dtype())) {
    const Fold mode = problem.mode;
    const auto take = [&](const Shape& shape, DType dtype) {
      const TensorLayout layout = problem.src.dense_like(shape, dtype);
      return TensorND(arena.take<std::byte>(layout.span_bytes()), layout);
    };
    if (mode == Fold::sum || mode == Fold::mean) return;
    result_ = take(problem.grad_dst.shape(), wide_);
    if (mode == Fold::sum_of_squares) return;
    forward_.emplace(Reducing(mode, problem.src, problem.axes, result_.layout), device, arena);
    marks_ = take(problem.src.shape(), mode == Fold::log_sum_exp ? wide_ : DType::boolean);
    if (mode == Fold::log_sum_exp) return;
    counts_ = take(problem.grad_dst.shape(), DType::i64);
    counter_.emplace(Reducing(Fold::sum, marks_.layout, problem.axes, counts_.layout), device,
                     arena);
  }

 private:
  using Fold = Reduce::Mode;
  using Mode = Elemwise::Mode;

  template <bool kReduces>
  static const char* declines(const Problem<ReduceBackward>& problem, const Device& /*device*/) {
    const Fold mode = problem.mode;
    const bool reduces = mode != Fold::sum && mode != Fold::mean && mode != Fold::sum_of_squares;
    if (reduces == kReduces) return nullptr;
    return reduces ? "this mode needs the forward's result" : "this mode needs no reduction";
  }

  void map(const TensorND& dst, Mode mode, const Operand& a, const Operand& b = {},
           const Operand& c = {}) const {
    kMap(device_, {mode, wide_, {a, b, c}, dst});
  }

  void run(const void* grad_dst, const ConstTensorND& src, const TensorND& grad_src) const {
    if (src.layout.empty()) return;
    const ConstTensorND grad(grad_dst, problem_.grad_dst);
    switch (problem_.mode) {
      case Fold::sum: return map(grad_src, Mode::identity, grad);
      case Fold::mean:
        return map(grad_src, Mode::div, grad, Scalar(src.layout.numel() / grad.layout.numel()));
      case Fold::sum_of_squares:
        map(result_, Mode::add, grad, grad);
        return map(grad_src, Mode::mul, src, result_);
      case Fold::log_sum_exp:
        forward_->run(src.data, nullptr, result_.data);
        map(marks_, Mode::sub, src, result_);
        map(marks_, Mode::exp, marks_);
        return map(grad_src, Mode::mul, marks_, grad);
      case Fold::product: return product(grad, src, grad_src);
      default:
        forward_->run(src.data, nullptr, result_.data);
        map(marks_, Mode::equal, src, result_);
        counter_->run(marks_.data, nullptr, counts_.data);
        map(result_, Mode::div, grad, counts_);
        return map(grad_src, Mode::mul, marks_, result_);
    }
  }

  /// The product of the other elements: that of those that are not zero, over this one if it is
  /// among them; but 0 if any other is zero.
  void product(const ConstTensorND& grad, const ConstTensorND& src,
               const TensorND& grad_src) const {
    map(grad_src, Mode::where, src, src, Scalar(1));
    forward_->run(grad_src.data, nullptr, result_.data);
    map(result_, Mode::mul, result_, grad);
    map(grad_src, Mode::div, result_, grad_src);
    map(marks_, Mode::logical_not, src);
    counter_->run(marks_.data, nullptr, counts_.data);
    map(marks_, Mode::equal, marks_, counts_);
    map(grad_src, Mode::where, marks_, grad_src, Scalar(0));
  }

  const Problem<ReduceBackward>& problem_;
  const Device& device_;
  DType wide_;
  TensorND result_, counts_;  // One for each output of the forward.
  TensorND marks_;            // One for each element of src.
  std::optional<Reducer> forward_, counter_;
};

}  // namespace tenon::detail
