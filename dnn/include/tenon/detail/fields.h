#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "tenon/detail/tie.h"
#include "tenon/signature.h"

// A field of Inputs or Outputs is a tensor, an optional one or a list. Seen as a span of one, at
// most one, or any number of items, they are all alike, and code over them needs no template.

namespace tenon::detail {

/// The items of each field of one struct.
template <class T>
using Fields = std::span<const std::span<const T>>;

/// The same, owned.
template <class T>
using OwnedFields = std::vector<std::vector<T>>;

template <class T, class Field>
std::span<const T> items_of(const Field& field) {
  if constexpr (std::is_same_v<Field, T>) {
    return {&field, 1};
  } else if constexpr (std::is_same_v<Field, std::optional<T>>) {
    return field ? std::span<const T>(&*field, 1) : std::span<const T>();
  } else {
    return field;
  }
}

template <class T, class Field>
void assign_items(Field& field, std::span<const T> items) {
  if constexpr (std::is_same_v<Field, T> || std::is_same_v<Field, std::optional<T>>) {
    if (!items.empty()) field = items.front();
  } else {
    field = Field(items.begin(), items.end());
  }
}

template <size_t N, template <class> class Struct, class T>
std::array<std::span<const T>, N> fields_of(const Struct<T>& object) {
  std::array<std::span<const T>, N> fields;
  for_each_member<N>(object, [&](size_t i, const auto& field) { fields[i] = items_of<T>(field); });
  return fields;
}

template <class Op, class T>
auto input_fields(const InputsOf<Op, T>& inputs) {
  return fields_of<Op::signature.inputs.size()>(inputs);
}

template <class Op, class T>
auto output_fields(const OutputsOf<Op, T>& outputs) {
  return fields_of<Op::signature.outputs.size()>(outputs);
}

/// The reverse of `fields_of`. Lists of tensors in the result point into `fields`.
template <class Struct, size_t N, class T>
Struct assemble(const OwnedFields<T>& fields) {
  Struct object;
  for_each_member<N>(object, [&](size_t i, auto& field) {
    if (i < fields.size()) assign_items<T>(field, fields[i]);
  });
  return object;
}

template <class Op, class T>
InputsOf<Op, T> make_inputs(const OwnedFields<T>& fields) {
  return assemble<InputsOf<Op, T>, Op::signature.inputs.size()>(fields);
}

template <class Op, class T>
OutputsOf<Op, T> make_outputs(const OwnedFields<T>& fields) {
  return assemble<OutputsOf<Op, T>, Op::signature.outputs.size()>(fields);
}

/// `f(item)` for every item, in the same arrangement.
template <class FieldRange, class F>
auto map_items(const FieldRange& fields, F&& f) {
  OwnedFields<std::decay_t<decltype(f(fields[0][0]))>> mapped;
  for (const auto& items : fields) {
    auto& results = mapped.emplace_back();
    for (const auto& item : items) results.push_back(f(item));
  }
  return mapped;
}

template <class FieldRange>
auto copy_items(const FieldRange& fields) {
  return map_items(fields, [](const auto& item) { return item; });
}

}  // namespace tenon::detail
