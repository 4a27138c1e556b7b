#pragma once

#include <atomic>

#include "common/plans/index_rule.h"
#include "x86/simd/simd.h"

// Fast checks that all the values of an index lie in a range. They only say whether some value is
// bad. That is rare, so finding which one is left to the slow `check_indices`.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// Whether every value is in lowest..highest.
///
/// When value - lowest and highest - value are both non-negative, the value is in range even if
/// either wrapped. So the test is an OR of sign bits, with no 64-bit comparison.
template <class Index>
HWY_INLINE bool all_between(const Index* values, int64_t count, int64_t lowest, int64_t highest) {
  using Limits = std::numeric_limits<Index>;
  using Unsigned = std::make_unsigned_t<Index>;
  const auto low = static_cast<Index>(std::max<int64_t>(lowest, Limits::min()));
  const auto high = static_cast<Index>(std::min<int64_t>(highest, Limits::max()));
  int64_t i = 0;
  // The shortcut would reject good values of a range wider than half the type's.
  if (static_cast<Unsigned>(high) - static_cast<Unsigned>(low) <= Unsigned{Limits::max()}) {
    const Tag<Index> d;
    auto signs = hn::Zero(d);
    for (; i + kLanes<Index> <= count; i += kLanes<Index>) {
      prefetch_ahead(values + i, kLanes<Index>);
      const auto v = hn::LoadU(d, values + i);
      signs = hn::Or3(signs, hn::Sub(v, hn::Set(d, low)), hn::Sub(hn::Set(d, high), v));
    }
    if (!hn::AllFalse(d, hn::Lt(signs, hn::Zero(d)))) return false;
  }
  return std::all_of(values + i, values + count, [&](Index v) { return v >= low && v <= high; });
}

/// Whether `holds(begin, end)` is true of every chunk of 0..size-1. All chunks run.
template <class Predicate>
bool parallel_all(const Device& device, int64_t size, int64_t chunk, const Predicate& holds) {
  std::atomic<bool> all = true;
  parallel_for(device, size, chunk, [&](int64_t begin, int64_t end) {
    if (!holds(begin, end)) all.store(false, std::memory_order_relaxed);
  });
  return all.load(std::memory_order_relaxed);
}

template <class Index>
bool all_between(const Device& device, const Index* values, int64_t count, int64_t lowest,
                 int64_t highest) {
  return parallel_all(device, count, even_chunk(device, count, sizeof(Index), kLine),
                      [&](int64_t begin, int64_t end) {
                        return all_between(values + begin, end - begin, lowest, highest);
                      });
}

/// Holds a contiguous index to a rule from `IndexRule::of_positions`. If a value is bad, this calls
/// `define_outputs`, and then throws.
inline void check_positions(const Device& device, const IndexRule& rule, const ConstTensorND& index,
                            FunctionRef<void()> define_outputs) {
  const IndexArray values(index);
  const int64_t count = index.layout.numel();
  if (values.visit([&](const auto* typed) {
        return all_between(device, typed, count, 0, rule.extent(0) - 1);
      }))
    return;
  define_outputs();
  check_indices(rule, values, 0, count);
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
