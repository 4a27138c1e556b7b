#pragma once

#include "common/indexing/lookup.h"
#include "x86/simd.h"

// The engines behind gathers and scatters: offsets, then copy slices.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// Copies each slice of the table to contiguous `dst`, or zeros where its tuple is outside. Then
/// throws for the first bad index.
void gather_slices(const Device& device, const Lookup& lookup, const void* table, IndexArray index,
                   void* dst);

/// Whether every index is allowed. Tuples have one coordinate.
bool all_allowed(const Device& device, const Lookup& lookup, IndexArray index);

/// Throws for the first bad index, or else copies contiguous `src` into the table. The slices are
/// single elements, and no two of them are the same.
void scatter_distinct(const Device& device, const Lookup& lookup, const void* src, IndexArray index,
                      void* table);

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
