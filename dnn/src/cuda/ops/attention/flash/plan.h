#pragma once

#include "common/math/numbers.h"
#include "common/plans/attending.h"
#include "cuda/runtime/device.h"

namespace tenon::detail::cuda::flash {

enum class Pass : uint8_t {
  forward,
  renormalizing,  ///< The forward kernel, for the norms of the softmax alone.
  of_queries,     ///< For grad_q and dS.
  of_keys,        ///< For grad_k and grad_v.
};

inline constexpr int kWarps = 4;
inline constexpr int kBlockThreads = 32 * kWarps;
inline constexpr int kStep = 32;   ///< Rows of the other axis in one step.
inline constexpr int kStrip = 16;  ///< Own rows in one multiplication.
inline constexpr int kChunkBytes = 16;

constexpr bool is_backward(Pass pass) { return pass == Pass::of_queries || pass == Pass::of_keys; }

/// With two strips, each fragment that a warp reads of a step serves two multiplications, and
/// shared memory keeps up better with the tensor cores. Only this case has the registers for it.
constexpr int strips_of_warp(Pass pass, int element_bytes) {
  return !is_backward(pass) && element_bytes == 2 ? 2 : 1;
}

constexpr int own_rows(Pass pass, int element_bytes) {
  return kWarps * kStrip * strips_of_warp(pass, element_bytes);
}

/// How many blocks a multiprocessor has the registers for, without spills.
constexpr int resident_blocks(Pass pass, int width) {
  return width == 64 && pass != Pass::of_keys ? 3 : 2;
}

/// A row in shared memory is padded by one chunk, so that eight rows start in different banks.
constexpr int pitch_bytes(int columns, int element_bytes) {
  return columns * element_bytes + kChunkBytes;
}

/// Rows begin..end-1, in 32 bits to spare registers.
struct Span {
  int begin, end;
};

/// What a block keeps in shared memory about each own row.
struct alignas(16) Line {
  Span seen;     ///< The rows of the other axis that it meets.
  int position;  ///< Its place along that axis.
  float slope;   ///< ALiBi's, for a query.
};

/// Where things lie in a block's shared memory, in bytes. It starts with the Lines. Each side has a
/// scored operand, q or k, and a weighted one, grad_dst or v. A stage is the room for one step.
struct Offsets {
  int own_scored, own_weighted, stages;
  int weighted, mask, terms;  ///< Within a stage, which starts with its scored operand.
  int stage_bytes;
};

/// How one pass is cut up. A head is cut into panels of 64 or 128 columns, the last of which is
/// padded with zeros. A block sums one panel of a result, so a larger head has its scores computed
/// again for each panel.
struct Plan {
  Plan(const Attending& problem, Pass pass, const Limits& limits);

  int64_t blocks() const { return int64_t{heads} * stacks * down * parts * across; }
  int shared_bytes() const { return offsets.stages + stages * offsets.stage_bytes; }

  int width;  ///< Of a panel.
  int key_panels, value_panels;

  /// A block has 2^span_bits rows of a head. With few queries that leaves room, and it stacks
  /// several heads of one group, which then share one reading of the keys.
  int span_bits;

  // The axes of the grid, from the outermost.
  int heads;   ///< Of k and v.
  int stacks;  ///< The blocks that cover the heads of a group.
  int down;    ///< Those that cover the own axis, for all sequences.
  int parts;   ///< If blocks are too few to fill the GPU, each takes only a part of its keys.
  int across;  ///< The panels of the result.

  int stages;  ///< 2, or 1 if there is no room to copy a step during the one before it.
  Offsets offsets;
};

/// Why the passes of one direction cannot run a problem, or null if they can.
const char* unsuited(const Attending& problem, const CudaDevice& gpu, bool backward);

/// Calls `f(T{}, width)` with the type of the elements, and the panels' width as a constant.
template <class F>
void visit_panels(DType dtype, const Plan& plan, const F& f) {
  visit_float_computed_as<float>(dtype, [&](auto element) {
    if (plan.width == 64) return f(element, std::integral_constant<int, 64>());
    f(element, std::integral_constant<int, 128>());
  });
}

}  // namespace tenon::detail::cuda::flash
