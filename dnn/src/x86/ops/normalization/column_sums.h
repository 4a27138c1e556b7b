#pragma once

#include "common/dispatch/arena.h"
#include "x86/simd/casts.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// The gradients of a norm's weight and bias, as rows of partial sums that tasks fill
/// independently. They are then added in order, so the totals do not depend on the number of
/// threads.
template <class W>
class ColumnSums {
 public:
  ColumnSums(int64_t rows, int64_t width, Arena& arena)
      : rows_(rows), width_(width), sums_(arena.take<W>(2 * rows, room_for(width))) {}

  /// Each has room for whole vectors.
  W* of_weight(int64_t row) const { return sums_ + 2 * row * room_for(width_); }
  W* of_bias(int64_t row) const { return of_weight(row) + room_for(width_); }

  /// Writes whichever gradients are wanted, each with its addend. The tensors are contiguous.
  template <class Inputs, class Outputs>
  void store_totals(const Device& device, const Inputs& in, const Outputs& out) const {
    if (!out.grad_weight && !out.grad_bias) return;
    const int64_t chunk = even_chunk(device, width_, (rows_ + 1) * 2 * sizeof(W), 16);
    parallel_for(device, width_, chunk, [&](int64_t begin, int64_t end) {
      for (int64_t first = begin; first < end; first += kTile) {
        const int64_t count = std::min(kTile, end - first);
        if (out.grad_weight) store_tile(0, first, count, in.weight_addend, *out.grad_weight);
        if (out.grad_bias) store_tile(1, first, count, in.bias_addend, *out.grad_bias);
      }
    });
  }

 private:
  static constexpr int64_t kTile = 512;

  void store_tile(int64_t which, int64_t first, int64_t count,
                  const std::optional<ConstTensorND>& addend, const TensorND& dst) const {
    std::array<double, kTile> totals;
    if (addend) load_run(run_of(*addend).at(first), count, totals.data());
    if (!addend) std::fill_n(totals.begin(), count, 0);
    for (int64_t row = 0; row < rows_; ++row) {
      const W* const sums = sums_ + (2 * row + which) * room_for(width_) + first;
      for (int64_t i = 0; i < count; ++i) totals[i] += sums[i];
    }
    std::array<W, kTile> rounded;
    for (int64_t i = 0; i < count; ++i) rounded[i] = static_cast<W>(totals[i]);
    store_run(rounded.data(), count, run_of(dst).at(first), /*stream=*/false);
  }

  int64_t rows_, width_;
  W* sums_;
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
