#pragma once

#include <string>

#include "common/core/device.h"
#include "tenon/detail/fields.h"

// The checks that every operator shares. Each throws LayoutError.

namespace tenon::detail {

/// "dst", or "weights[3]" for an item of a list.
std::string item_name(const Names& names, size_t field, size_t item, size_t items);

/// The deduced outputs have the dtypes and shapes that the hints asked for.
void check_hints(const Signature& signature, Fields<TensorLayout> deduced,
                 Fields<LayoutHint> hints);

/// The outputs have the deduced dtypes and shapes, and each has distinct elements.
void check_outputs(const Signature& signature, Fields<TensorLayout> deduced, Fields<TensorND> out);

/// Every pointer is usable on the device, and nothing that is written overlaps another argument,
/// in-place partners aside.
void check_memory(const Signature& signature, const Device& device, Fields<ConstTensorND> in,
                  Fields<TensorND> out, Workspace workspace);

}  // namespace tenon::detail
