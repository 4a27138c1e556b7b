#pragma once

#include "common/plans/reducing.h"
#include "x86/simd/simd.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// The reduction engine.
///
/// A pass cuts the terms of each output into parts, and folds each to a partial result. The next
/// pass reduces those in turn. That tree bounds the rounding, and its shape is the same on any
/// number of threads.
class Reducer {
 public:
  Reducer(const Reducing& reducing, const Device& device, Arena& arena);

  void run(const void* src, const void* addend, void* dst) const;

 private:
  Reducing first_;
  const Device& device_;
  std::array<void*, 2> partials_{};  // Passes write them in turn.
  void* results_;                    // Where dst cannot take the last pass as it is.
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
