#pragma once

#include "common/plans/index_rule.h"
#include "cuda/device/primitives.cuh"

namespace tenon::detail::cuda {

/// Reads `index[position(k)]` for each k below kCount for which `exists(k)`, and gives `otherwise`
/// for the rest. The loads overlap. They would not in a loop over `index[i]`, which widens each i32
/// in the branch that loads it, and so waits for it there.
template <int kCount, class Position, class Exists>
__device__ Pack<int64_t, kCount> load_indices(IndexArray index, const Position& position,
                                              const Exists& exists, int32_t otherwise = 0) {
  const auto load = [&]<class T>(const T* data) {
    T loaded[kCount];
#pragma unroll
    for (int k = 0; k < kCount; ++k) loaded[k] = exists(k) ? data[position(k)] : otherwise;
    Pack<int64_t, kCount> values;
#pragma unroll
    for (int k = 0; k < kCount; ++k) values[k] = loaded[k];
    return values;
  };
  return index.wide ? load(static_cast<const int64_t*>(index.data))
                    : load(static_cast<const int32_t*>(index.data));
}

}  // namespace tenon::detail::cuda
