#pragma once

#include "common/dispatch/kernel.h"
#include "common/plans/convolving.h"
#include "common/plans/reducing.h"
#include "tenon/ops/convolution.h"

namespace tenon::detail {

/// The problem in any direction, for arguments that have been checked.
Convolving convolving(Direction direction, const Convolution& op, const Contraction& tensors);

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
inline constexpr Packing<Op> kConvolutionPacking{};
template <>
inline constexpr Packing<ConvolutionBackwardFilter> kConvolutionPacking<ConvolutionBackwardFilter>{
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
