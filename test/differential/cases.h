#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "tenon/tenon.h"

namespace tenon::test::differential {

/// One call of an operator that may run on oneDNN, without its data.
struct Case {
  std::variant<Convolution, ConvolutionBackwardData, ConvolutionBackwardFilter, MatrixMul> op;
  TensorLayout left, right;  ///< The operator's first two inputs.
  TensorLayout result;
  int threads = 1;
  std::optional<TensorLayout> bias{};
  bool has_addend = false;  ///< It has the layout of the result.
  bool in_place = false;    ///< Whether the result replaces the addend.
};

std::string to_string(const Case& call);

/// A convolution of a model, from which a case in each of the three directions follows.
struct Layer {
  Shape src, weight;
  Convolution param;
  int threads = 1;
  bool channels_last = false;
  DType dtype = DType::f32;

  /// The forward pass, the gradient of the data and the gradient of the filter.
  std::vector<Case> cases() const;
};

/// The calls on which a kernel once failed. Every run begins with them.
const std::vector<Case>& known_cases();

/// A random case, which depends on nothing but `seed`.
Case random_case(uint64_t seed);

}  // namespace tenon::test::differential
