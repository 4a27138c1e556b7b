#pragma once

#include "x86/engines/ranking/keys.h"

// Sorts lines of a few elements, such as the scores of a token's experts. One such line would leave
// a vector mostly empty, so each lane takes a line of its own. An element's place is the number of
// elements that belong before it, and comparing each pair once counts those without a branch.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

inline constexpr int64_t kLongestTinyLine = 32;

/// Writes the first `problem.k` elements of each line, and their positions. The tensors are
/// contiguous.
void sort_tiny_lines(const Device& device, const Ranking& problem, const void* src, void* values,
                     int64_t* index);

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
