#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "tenon/parameter_value.h"

// What a framework can learn about an operator at run time.

namespace tenon {

enum class ParameterType : uint8_t {
  boolean,
  integer,
  real,
  scalar,       ///< An integer or a real number, which stays what it is.
  dims,         ///< A list of integers. One integer stands for a list of one.
  axes,         ///< The same, or "all".
  dtype,        ///< One of `choices`, which are the names of DType.
  enumeration,  ///< One of `choices`.
};

constexpr std::array<std::string_view, 8> enum_names(ParameterType /*tag*/) {
  return {"boolean", "integer", "real", "scalar", "dims", "axes", "dtype", "enumeration"};
}

struct ParameterSchema {
  std::string_view name;
  ParameterType type = ParameterType::integer;
  bool is_optional = false;  ///< Whether it may be none.
  ParameterValue default_value{};
  std::vector<std::string_view> choices{};
};

/// How many tensors an input or an output holds: one, at most one, or any number.
enum class TensorKind : uint8_t { required, optional, list };

constexpr std::array<std::string_view, 3> enum_names(TensorKind /*tag*/) {
  return {"required", "optional", "list"};
}

struct TensorSchema {
  std::string_view name;
  TensorKind kind = TensorKind::required;
  /// For an output, the position of the input that it may replace in place.
  std::optional<size_t> in_place{};
};

/// An operator's interface. Its strings last until the process ends, and the names of the operator,
/// its parameters and its tensors are followed by a null character.
struct Schema {
  std::string_view name;
  std::string_view family;
  std::vector<ParameterSchema> parameters;
  std::vector<TensorSchema> inputs, outputs;
  /// Whether the size of the outputs depends on the data.
  bool has_dynamic_outputs = false;
  /// If so, the position of the parameter that bounds it.
  std::optional<size_t> capacity{};
  /// The names of the operators that compute its gradients.
  std::vector<std::string_view> backward{};
};

/// A copy of the schema of every operator that `create_operator` finds, in the order of their
/// names: Tenon's own, and those that were passed to `register_operator`.
TENON_API std::vector<Schema> operators();

/// The schema of one of those, which lasts until the process ends, or null.
TENON_API const Schema* find_operator(std::string_view name);

}  // namespace tenon
