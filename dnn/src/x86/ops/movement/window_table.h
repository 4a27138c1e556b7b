#pragma once

#include "common/ops/movement/unfold.h"
#include "common/plans/index_rule.h"
#include "x86/ops/movement/row_tiles.h"
#include "x86/simd/casts.h"

// Unfold and Fold for many small planes, where a tap has too few neighbouring elements to be worth
// a vector. One table says which pixel each element of a plane's matrix stands for. Every plane
// then takes a single flat loop over that table, with no test for padding or for the end of a row.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

class WindowTable {
 public:
  template <class Op>
  static constexpr Kernel<Op> kernel() {
    return {"x86.table", kUnfoldPacking, declines<Op>, reserve<WindowTable>,
            [](const Call<Op>& call) { call.template scratch<WindowTable>().run(call); }};
  }

  WindowTable(const Unfolding& unfolding, const Device& /*device*/, Arena& arena)
      : unfolding_(unfolding),
        size_(unfolding.taps() * unfolding.windows()),
        table_(arena.take<uint16_t>(size_)) {}

 private:
  static constexpr int64_t kMostPixels = 4096;

  template <class Op>
  static const char* declines(const Problem<Op>& problem, const Device& /*device*/) {
    if (problem.planes < 8) return "too few planes share the table";
    if (problem.pixels() >= kMostPixels) return "the planes are large";
    const Windows& across = problem.axes[2];
    const bool suits_vectors = std::is_same_v<Op, Unfold>
                                   ? problem.windows() > 128 && across.stride == 1
                                   : across.count > 4;
    return suits_vectors ? "vectors are faster" : nullptr;
  }

  template <class Op>
  void run(const Call<Op>& call) const {
    if (call.out.dst.layout.empty()) return;
    fill_table();
    const int64_t chunk =
        even_chunk(call.device, unfolding_.planes, 16 * std::min(size_, kTaskBytes));
    parallel_for(call.device, unfolding_.planes, chunk, [&](int64_t begin, int64_t end) {
      if constexpr (std::is_same_v<Op, Unfold>) {
        visit_size(size_of(unfolding_.dtype), [&]<class U>(U) {
          gather(call.in.src.template as<U>(), begin, end, call.out.dst);
        });
      } else {
        visit_wide(unfolding_.dtype, [&]<class W>(W) {
          sum<W>(run_of(call.in.src), begin, end, run_of(call.out.dst));
        });
      }
    });
  }

  /// Entries count pixels from 1, and 0 is padding.
  void fill_table() const {
    const auto& [deep, down, across] = unfolding_.axes;
    const Shape rows{deep.size, down.size, across.size, deep.count, down.count};
    Dims at = Dims::filled(rows.size(), 0);
    for (uint16_t* entry = table_; entry < table_ + size_; step_coordinates(at, rows)) {
      const int64_t z = Unfolding::pixel_of(deep, at[3], at[0]);
      const int64_t y = Unfolding::pixel_of(down, at[4], at[1]);
      const bool has_row = is_inside(z, deep.extent) && is_inside(y, down.extent);
      for (int64_t window = 0; window < across.count; ++window) {
        const int64_t x = Unfolding::pixel_of(across, window, at[2]);
        *entry++ = has_row && is_inside(x, across.extent)
                       ? (z * down.extent + y) * across.extent + x + 1
                       : 0;
      }
    }
  }

  template <class U>
  void gather(const U* src, int64_t begin, int64_t end, const TensorND& dst) const {
    constexpr int64_t kBatch = kRowTileBytes / sizeof(U);
    const int64_t pixels = unfolding_.pixels();
    std::array<U, kMostPixels> staged;
    staged[0] = 0;
    TileWriter<U> writer(dst, begin * size_);
    for (int64_t plane = begin; plane < end; ++plane) {
      std::copy_n(src + plane * pixels, pixels, &staged[1]);
      for (int64_t done = 0; done < size_; done += kBatch) {
        const int64_t count = std::min(kBatch, size_ - done);
        const uint16_t* const entries = table_ + done;
        U* const to = writer.tile();
#pragma GCC unroll 8
        for (int64_t i = 0; i < count; ++i) to[i] = staged[entries[i]];
        writer.commit(count);
      }
    }
  }

  template <class W>
  void sum(const ConstRun& src, int64_t begin, int64_t end, const Run& dst) const {
    constexpr int64_t kBatch = 1024;
    const int64_t pixels = unfolding_.pixels();
    std::array<W, kMostPixels> sums;
    std::array<W, kBatch> widened;
    for (int64_t plane = begin; plane < end; ++plane) {
      std::fill_n(sums.data(), pixels + 1, 0);
      for (int64_t done = 0; done < size_; done += kBatch) {
        const int64_t count = std::min(kBatch, size_ - done);
        const uint16_t* const entries = table_ + done;
        const W* const terms = view_run(src.at(plane * size_ + done), count, widened.data());
#pragma GCC unroll 4
        for (int64_t i = 0; i < count; ++i) sums[entries[i]] += terms[i];
      }
      store_run(&sums[1], pixels, dst.at(plane * pixels), /*stream=*/false);
    }
  }

  const Unfolding& unfolding_;
  int64_t size_;
  uint16_t* table_;
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
