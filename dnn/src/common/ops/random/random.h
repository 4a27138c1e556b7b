#pragma once

#include "common/dispatch/kernel.h"
#include "common/math/float_array.h"
#include "common/math/philox.h"
#include "common/ops/random/distributions.h"
#include "common/plans/strided.h"
#include "tenon/ops/random.h"

namespace tenon::detail {

/// Turns a word into a uniform value, in the wide type of dst.
///
/// Adding before multiplying leaves nothing for a compiler to fuse, so every backend gives the same
/// bits. The bounds are values of dst's own dtype, so that rounding to it cannot pass them.
template <class W>
struct Uniform {
  static constexpr int kBits = std::is_same_v<W, float> ? 24 : 32;
  static constexpr W kUnit = W(1) / static_cast<W>(uint64_t{1} << kBits);

  W shift, range, lowest, highest;

  TENON_HOST_DEVICE W operator()(uint32_t word) const {
    const W value = (static_cast<W>(word >> (32 - kBits)) * kUnit + shift) * range;
    // Unlike fmax and fmin, these treat zeros of either sign alike on every backend.
    const W raised = value < lowest ? lowest : value;
    return raised > highest ? highest : raised;
  }
};

/// Words 2k and 2k + 1 give elements 2k and 2k + 1 of a normal tensor: the cosine and the sine of
/// an angle, times sqrt(-2 log(u)). Both draws are floats in every dtype.
struct BoxMuller {
  /// In (0, 1].
  TENON_HOST_DEVICE static float u(uint32_t first) {
    return (static_cast<float>(first >> 1) + 0.5F) * 0x1p-31F;
  }
  /// The angle over pi, in [0, 2).
  TENON_HOST_DEVICE static float half_turns(uint32_t second) {
    return static_cast<float>(second >> 8) * 0x1p-23F;
  }
};

template <>
struct Problem<Random> {
  using Op = Random;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);

  template <class W>
  Uniform<W> uniform() const {
    return {static_cast<W>(uniform_.shift), static_cast<W>(uniform_.range),
            static_cast<W>(uniform_.lowest), static_cast<W>(uniform_.highest)};
  }

  DType dtype;
  UniformIntegers integers{};
  Support support{};
  Truncation truncation{};

 private:
  Uniform<double> uniform_{};
};

/// A parameter of a distribution: a tensor, or if that has no data, one number for all elements.
struct DrawParameter {
  double number = 1;
  ConstFloatArray tensor{};
  Strided space{};  ///< The offsets in the tensor for the row-major positions of dst.

  double at(int64_t position) const { return tensor.get(space.offset_at(position), number); }
};

/// Those of the call's distribution, in the order of variates-inl.h.
std::array<DrawParameter, 2> parameters_of(const Call<Random>& call);

/// Element i draws half i % 2 of word i / 2, and is multiplied by 0 if that is below `threshold`,
/// or else by `scale`.
struct Dropping {
  Dropping(double probability, DType of_src);
  static TensorLayout deduce(double probability, const char* name, const TensorLayout& src,
                             const std::optional<ConstTensorND>& offset);

  uint32_t threshold;
  double scale;
  DType dtype;
};

/// The two directions are one computation.
template <class Op>
requires is_one_of<Op, Dropout, DropoutBackward>
struct Problem<Op> : Dropping {
  static const ConstTensorND& source(const InputsOf<Op>& in) { return input_fields<Op>(in)[0][0]; }
  static const TensorND& result(const OutputsOf<Op>& out) { return output_fields<Op>(out)[0][0]; }

  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& /*hints*/) {
    return {
        Dropping::deduce(op.probability, Op::signature.inputs[0], source(in).layout, in.offset)};
  }
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& /*out*/)
      : Dropping(op.probability, source(in).layout.dtype()) {}
};

/// Elements draw in row-major order.
inline constexpr Packing<Random, Dropout, DropoutBackward> kRandomPacking{
    .contiguous = {"src", "dst", "grad_dst", "grad_src"}};

template <class Op>
PhiloxSource philox_of(const Call<Op>& call) {
  return {call.param.seed, data_of<int64_t>(call.in.offset)};
}

}  // namespace tenon::detail
