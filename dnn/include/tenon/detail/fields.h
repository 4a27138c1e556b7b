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

/// Whether a field of Inputs<T> or Outputs<T> is a List.
template <class T, class Field>
inline constexpr bool kIsList = std::is_same_v<Field, List<T>>;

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

/// The reverse. A required field without an item is its default.
template <class Field, class T>
Field field_from(std::span<const T> items) {
  if constexpr (kIsList<T, Field>) {
    return Field(items.begin(), items.end());
  } else {
    if (items.empty()) return Field();
    return Field(items.front());
  }
}

template <class T, class Field>
void assign_items(Field& field, std::span<const T> items) {
  if (kIsList<T, Field> || !items.empty()) field = field_from<Field>(items);
}

template <size_t N, template <class> class Struct, class T>
std::array<std::span<const T>, N> fields_of(const Struct<T>& object) {
  return with_members<N>(object, [](const auto&... field) {
    return std::array<std::span<const T>, N>{items_of<T>(field)...};
  });
}

template <class Op, class T>
auto input_fields(const InputsOf<Op, T>& inputs) {
  return fields_of<Op::signature.inputs.size()>(inputs);
}

template <class Op, class T>
auto output_fields(const OutputsOf<Op, T>& outputs) {
  return fields_of<Op::signature.outputs.size()>(outputs);
}

/// Each member is built in place, with no default before it.
template <class Struct, class T, class FieldRange, class... Field, size_t... kI>
Struct assemble_members([[maybe_unused]] const FieldRange& fields, Types<Field...> /*tag*/,
                        std::index_sequence<kI...> /*tag*/) {
  return Struct{field_from<Field>(kI < fields.size() ? std::span<const T>(fields[kI])
                                                     : std::span<const T>())...};
}

/// The reverse of `fields_of`. Lists of tensors in the result point into `fields`.
template <class Struct, size_t N, class T, class FieldRange>
Struct assemble(const FieldRange& fields) {
  using Members = decltype(with_members<N>(std::declval<Struct&>(), TypesOf{}));
  return assemble_members<Struct, T>(fields, Members{}, std::make_index_sequence<N>());
}

template <class Op, class T>
InputsOf<Op, T> make_inputs(const OwnedFields<T>& fields) {
  return assemble<InputsOf<Op, T>, Op::signature.inputs.size(), T>(fields);
}

template <class Op, class T>
OutputsOf<Op, T> make_outputs(const OwnedFields<T>& fields) {
  return assemble<OutputsOf<Op, T>, Op::signature.outputs.size(), T>(fields);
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
