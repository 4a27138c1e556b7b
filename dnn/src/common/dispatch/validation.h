#pragma once

#include <string>

#include "common/core/device.h"
#include "common/core/text.h"
#include "tenon/arguments.h"
#include "tenon/schema.h"

// The checks that every operator shares. Each throws LayoutError.

namespace tenon::detail {

/// "dst", or "weights[3]" for an item of a list.
std::string item_name(std::string_view field, size_t item, size_t items);

/// The position of a parameter in the schema.
size_t parameter_position(const Schema& schema, std::string_view name);

/// The fields of `given`, once each is known to hold as many items as its kind allows. `tensors`
/// are the schema's inputs or outputs. Any hint may be left out.
template <class T>
Fields<T> checked_fields(const Schema& schema, const char* role,
                         const std::vector<TensorSchema>& tensors,
                         const TensorArguments<T>& given) {
  require(given.size() <= tensors.size(), "{}: it has {} {}{}, not {}", schema.name, tensors.size(),
          role, tensors.size() == 1 ? "" : "s", given.size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    const size_t items = given[i].size();
    if (items == 1 || tensors[i].kind == TensorKind::list) continue;
    require(items == 0, "{}: {} is one tensor, not a list of {}", schema.name, tensors[i].name,
            items);
    require(tensors[i].kind == TensorKind::optional || std::is_same_v<T, LayoutHint>,
            "{}: {} is missing", schema.name, tensors[i].name);
  }
  return {given.begin(), given.size()};
}

template <class T>
Fields<T> input_fields_of(const Schema& schema, const TensorArguments<T>& given) {
  return checked_fields(schema, "input", schema.inputs, given);
}

template <class T>
Fields<T> output_fields_of(const Schema& schema, const TensorArguments<T>& given) {
  return checked_fields(schema, "output", schema.outputs, given);
}

/// A field that is left out of Inputs or Outputs is an f32 scalar with a null pointer, which no
/// call could use.
inline bool is_forgotten(const ConstTensorND& tensor) {
  return tensor.data == nullptr && tensor.layout == TensorLayout();
}

/// No tensor was forgotten.
void check_present(const Signature& signature, Fields<ConstTensorND> in, Fields<TensorND> out);

// The messages of the checks below do not yet name the operator.

/// The deduced outputs have the dtypes and shapes that the hints asked for.
void check_hints(const Signature& signature, Fields<TensorLayout> deduced,
                 Fields<LayoutHint> hints);

/// The outputs have the deduced dtypes and shapes, and each has distinct elements.
void check_outputs(const Signature& signature, Fields<TensorLayout> deduced, Fields<TensorND> out);

/// A quick test that the usual call on a CPU passes: its tensors are few, and nothing that it
/// writes shares even a range of addresses with another argument. If so, `check_memory` would find
/// nothing.
bool is_plainly_usable(const Device& device, Fields<ConstTensorND> in, Fields<TensorND> out,
                       Workspace workspace);

/// Every pointer is usable on the device, and nothing that is written overlaps another argument,
/// in-place partners aside.
void check_memory(const Signature& signature, const Device& device, Fields<ConstTensorND> in,
                  Fields<TensorND> out, Workspace workspace);

}  // namespace tenon::detail
