#pragma once

#include <map>
#include <string>
#include <vector>

#include "tenon/checker.h"

// What a program may rely on in an operator's struct, as lists that may only grow at their ends.

namespace tenon::test {

/// By a title such as "Sort parameters".
using Record = std::map<std::string, std::vector<std::string>>;

template <class T>
std::string type_text(const T& /*tag*/) {
  if constexpr (std::is_enum_v<T>) return "enum";
  if constexpr (std::is_same_v<T, Dims>) return "Dims";
  if constexpr (std::is_same_v<T, Axes>) return "Axes";
  if constexpr (std::is_same_v<T, Scalar>) return "Scalar";
  if constexpr (std::is_same_v<T, bool>) return "bool";
  const char* kind = std::is_floating_point_v<T> ? "f" : std::is_signed_v<T> ? "i" : "u";
  return kind + std::to_string(8 * sizeof(T));
}

template <class T>
std::string type_text(const std::optional<T>& /*tag*/) {
  return type_text(T{}) + "?";
}

/// A tensor's name, then `?` if it is optional or `*` if it is a list.
template <size_t N, class Tensors>
std::vector<std::string> tensor_names(const Names& names) {
  std::vector<std::string> items;
  const Tensors tensors{};
  detail::for_each_member<N>(tensors, [&]<class Field>(size_t i, const Field& /*tag*/) {
    items.emplace_back(names[i]);
    if (std::is_same_v<Field, std::optional<TensorLayout>>) items.back() += '?';
    if (std::is_same_v<Field, List<TensorLayout>>) items.back() += '*';
  });
  return items;
}

template <class Op>
Record record_of() {
  constexpr Signature kNames = Op::signature;
  const std::string op = std::string(kNames.name) + ' ';
  Record record;
  const Op defaults{};
  detail::for_each_member<kNames.parameters.size()>(
      defaults, [&]<class T>(size_t i, const T& value) {
        const std::string name = kNames.parameters[i];
        record[op + "parameters"].push_back(name + ':' + type_text(value) + '=' +
                                            detail::parameter_text(value));
        if constexpr (std::is_enum_v<T>) {
          for (const std::string_view each : enum_names(value))
            record[op + name].emplace_back(each);
        }
      });
  record[op + "inputs"] =
      tensor_names<kNames.inputs.size(), InputsOf<Op, TensorLayout>>(kNames.inputs);
  record[op + "outputs"] =
      tensor_names<kNames.outputs.size(), OutputsOf<Op, TensorLayout>>(kNames.outputs);
  for (size_t i = 0; i < kNames.outputs.size(); ++i) {
    if (const auto partner = kNames.partner_of(i)) {
      record[op + kNames.outputs[i] + " replaces"] = {kNames.inputs[*partner]};
    }
  }
  return record;
}

}  // namespace tenon::test
