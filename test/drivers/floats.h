#pragma once

#include "drivers/spec.h"

// Data and tolerances for operators whose results round.
//
// A tolerance is relative to the size of the result, so data must not cancel. The contract driver
// broadcasts inputs, which can leave a tensor just one value: small cases keep to one sign.

namespace tenon::test {

using DTypes = std::vector<DType>;

inline const DTypes kHalves = {DType::f16, DType::bf16};

/// Equal values: any NaN for a NaN, and either zero for a zero.
inline constexpr Tolerance kEqual{.ulps = 0};

/// For a result that is computed in f32 to `ulps` times the root of `terms`, relative to its
/// largest element, and then rounded once. So a 16-bit result gets hardly more than half a ULP.
Tolerance rounded_once(double ulps, int64_t terms = 1);

/// For each element by its own size, however large the others are.
constexpr Tolerance relative(double ulps) { return {.ulps = ulps, .terms = 0}; }

inline int64_t count_of(const Shape& shape) { return TensorLayout(shape, DType::u8).numel(); }

template <class T>
T one_of(Generator& random, const std::vector<T>& choices) {
  return choices[random.bits() % choices.size()];
}

/// Multiples of 1/4, both ends included. Their sums are exact, and they are equal or far apart.
Rng quarters(double lowest, double highest);

/// Of the dtype under test: floats in a range, but any integers.
Input numbers(const Shape& shape, double lowest, double highest);
/// In f32 where a 16-bit float is under test.
Input widened(const Input& input);
Input in_dtype(DType dtype, const Input& input);
/// With each of `values` at some place.
Input sprinkled(const Input& input, const std::vector<double>& values);

inline constexpr int64_t kSpecials = 15;
/// Of the dtype under test, each `run` times and then over again: NaN, infinities, zeros, the
/// largest and the smallest values, and a few plain ones.
Input specials(const Shape& shape, int64_t run = 1);

/// For answers that are more exact than the dtype under test.
inline HostTensor precisely(const Shape& shape, const std::vector<double>& values) {
  return {shape, DType::f64, values};
}
HostTensor filled(const Shape& shape, double value, DType dtype = DType::f32);
/// Element i is ((7 i + phase) % 11 - 3) / 4, in f32: the input of answers from PyTorch.
HostTensor wave(const Shape& shape, int64_t phase = 0);

/// In f64, from -1 to 1.
inline HostTensor sample(const Shape& shape, Generator& random) {
  return uniform(-1, 1).make(shape, DType::f64, random);
}

/// As check_gradient, for a `forward` that reads `x`, which is moved and put back.
void check_gradient_by(HostTensor& x, const std::function<HostTensor()>& forward,
                       const std::function<HostTensor(const HostTensor&)>& backward,
                       Generator& random);

/// For refusals that depend on hints or on memory. Throws CheckFailure unless `call` throws a
/// LayoutError with this whole message.
void expect_refusal(const std::string& message, const std::function<void()>& call);

}  // namespace tenon::test
