#pragma once

#include "common/core/plan_cache.h"
#include "common/dispatch/kernel.h"
#include "common/ops/reduction/reduce.h"
#include "common/plans/contraction.h"
#include "tenon/ops/convolution.h"

namespace tenon::detail {

/// Which of a convolution's three tensors is computed from the other two.
enum class Direction : uint8_t { forward, data, filter };

/// With a value for each spatial axis.
struct Sliding {
  Dims stride, dilation, before, after;
  int64_t groups = 1;
};

/// Any direction, on two or three spatial axes: a single one has gained another, of extent 1.
///
///              left       right    output
///   forward    src        weight   dst
///   data       grad_dst   weight   grad_src
///   filter     grad_dst   src      grad_weight
struct Convolving : Contraction {
  Convolving(Direction its_direction, const Convolution& op, const Contraction& tensors);

  Direction direction;
  Sliding sliding;
};

/// A convolution in any direction, as a vendor is to see it.
struct ConvolutionForm {
  Direction direction;
  Sliding sliding;
  VendorLayouts whole;

  /// With all three as the problem has them.
  explicit ConvolutionForm(const Convolving& problem)
      : direction(problem.direction),
        sliding(problem.sliding),
        whole{problem.left.layout, problem.right.layout, problem.output.layout} {}

  // Each tensor or its gradient.
  template <class Roles>
  auto& src_in(Roles& roles) const {
    return direction == Direction::forward ? roles.left
           : direction == Direction::data  ? roles.result
                                           : roles.right;
  }
  template <class Roles>
  auto& weight_in(Roles& roles) const {
    return direction == Direction::filter ? roles.result : roles.right;
  }
  template <class Roles>
  auto& dst_in(Roles& roles) const {
    return direction == Direction::forward ? roles.result : roles.left;
  }

  const TensorLayout& src() const { return src_in(whole); }
  const TensorLayout& weight() const { return weight_in(whole); }
  const TensorLayout& dst() const { return dst_in(whole); }

  PlanKey key(const char* type) const {
    return PlanKey(type, direction, sliding.stride, sliding.dilation, sliding.before, sliding.after,
                   sliding.groups, whole.left, whole.right, whole.result, whole.adds_bias);
  }
};

template <>
struct Problem<Convolution> : Convolving {
  using Op = Convolution;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);
};

template <>
struct Problem<ConvolutionBackwardData> : Convolving {
  using Op = ConvolutionBackwardData;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);
};

template <>
struct Problem<ConvolutionBackwardFilter> : Convolving {
  using Op = ConvolutionBackwardFilter;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);

  std::optional<Reducing> bias_sum;  ///< Of grad_dst, under kConvolutionPacking.
};

/// What a Reducer needs for the gradient of the bias.
template <class Op>
inline constexpr Packing kConvolutionPacking{};
template <>
inline constexpr Packing kConvolutionPacking<ConvolutionBackwardFilter>{
    .contiguous = {"bias_addend", "grad_bias"}, .dense = {"grad_dst"}};

/// A row of a kernel table, for any direction. `Engine` is a scratch struct with `declines` and
/// `run`, and the backend's `Reducer` gives the gradient of the bias.
template <class Op, class Engine, class Reducer>
class ConvolutionKernel {
 public:
  static constexpr Kernel<Op> named(std::string_view name,
                                    decltype(Kernel<Op>::yields) yields = nullptr) {
    return {name,
            kConvolutionPacking<Op>,
            decline_if<Op, Engine::declines>,
            reserve<ConvolutionKernel>,
            [](const Call<Op>& call) { call.template scratch<ConvolutionKernel>().run(call); },
            yields};
  }

  ConvolutionKernel(const Problem<Op>& problem, const Device& device, Arena& arena)
      : engine_(problem, device, arena) {
    if constexpr (kIsFilter) {
      if (problem.bias_sum) bias_.emplace(*problem.bias_sum, device, arena);
    }
  }

 private:
  static constexpr bool kIsFilter = std::is_same_v<Op, ConvolutionBackwardFilter>;

  void run([[maybe_unused]] const Call<Op>& call) const {
    engine_.run();
    if constexpr (kIsFilter) {
      const void* const addend = call.in.bias_addend ? call.in.bias_addend->data : nullptr;
      if (bias_) bias_->run(call.in.grad_dst.data, addend, call.out.grad_bias->data);
    }
  }

  Engine engine_;
  std::optional<Reducer> bias_;
};

}  // namespace tenon::detail
