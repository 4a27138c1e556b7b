#pragma once

#include <algorithm>
#include <type_traits>

#include "tenon/handle.h"

namespace tenon::detail {

/// The range of instruction sets that this build has kernels for.
inline constexpr Isa kMinIsa = Isa::TENON_MIN_ISA;
inline constexpr Isa kMaxIsa = Isa::TENON_MAX_ISA;

template <Isa kIsa>
using BuiltIsa = std::integral_constant<Isa, std::clamp(kIsa, kMinIsa, kMaxIsa)>;

/// Calls `f` with `isa` as a compile-time constant. One that has no code, such as `baseline`, maps
/// to the nearest that has.
template <class F>
decltype(auto) visit_isa(Isa isa, F&& f) {
  switch (isa) {
    case Isa::avx512: return f(BuiltIsa<Isa::avx512>{});
    case Isa::avx2: return f(BuiltIsa<Isa::avx2>{});
    case Isa::sse4:
    case Isa::baseline: break;
  }
  return f(BuiltIsa<Isa::sse4>{});
}

}  // namespace tenon::detail
