#pragma once

#include "common/ops/random/random.h"
#include "cuda/device/vectors.cuh"

// What the kernels of Random and Dropout share. random.cu says how they work.

namespace tenon::detail::cuda {

inline constexpr int kBlockWords = 4;

/// No fewer lanes than a block of Philox has words.
template <class T>
using DrawFormat = Format<T, sizeof(T) == 2 ? 2 * kBlockWords : kBlockWords>;

// The distributions of distributions.cu.

void draw_whole_numbers(const Call<Random>& call);
void draw_exponential(const Call<Random>& call);
void draw_by_rejection(const Call<Random>& call);

}  // namespace tenon::detail::cuda
