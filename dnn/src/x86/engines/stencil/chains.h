#pragma once

#include <span>

#include "x86/simd/runs.h"

// The inner loops of the stencil engine (see stencil.h). They know nothing of images: an output is
// a vector, and a tap is an offset from it into an array.
//
// Loading a vector for each multiplication would make the loads the limit. So a loop computes
// several outputs at once, whose inputs are one step apart, and takes the taps in chains, which are
// also one step apart. Output j with tap k then reads the same vector as output j + 1 with tap k
// - 1. Eight outputs and a chain of four taps make 32 multiplications of only 11 vectors.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// Up to kLongestChain taps. The first has this offset, and each other lies one step further on.
struct Chain {
  int32_t offset, length;
};

inline constexpr int kLongestChain = 4;

/// `count` outputs. Output j lies at `outputs + j * output_step`, and its taps count from
/// `inputs + j * step`. Only their first `lanes` lanes matter.
template <class W>
struct OutputLine {
  const W* inputs;
  W* outputs;
  int64_t step, output_step, count, lanes;
};

/// Sets each output to the vector at `bias` plus its weighted inputs. `weights` has a vector for
/// each tap, in the order of the chains.
template <class W>
void convolve_line(std::span<const Chain> chains, const W* weights, const W* bias,
                   const OutputLine<W>& line);

/// The gradient of that for the weights: adds each output times its inputs to the vectors of
/// `sums`.
template <class W>
void correlate_line(std::span<const Chain> chains, W* sums, const OutputLine<W>& line);

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
