#pragma once

#include "common/dispatch/arena.h"
#include "common/ops/attention/attention.h"
#include "x86/engines/tiles/tiles.h"
#include "x86/simd/math.h"

// What both directions of attention share: the scores, scale * q k^T + mask.
//
// The whole matrix of scores grows with the square of the sequence, and would not fit the cache. So
// it is never stored. A thread takes a block of 128 queries, and goes through the keys in tiles of
// 48, using each tile of scores before it computes the next. With causal attention, the tiles that
// no query of the block can see are skipped. Products use engines/tiles/tiles.h, which defines
// panels.
//
// The scores are held transposed, with a row for each key and a column for each query. A vector
// then holds several queries, and the maximum and the sum that a softmax takes over the keys are
// plain vector operations down the rows, with nothing to combine across lanes.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

inline constexpr int64_t kQueryBlock = 128;
inline constexpr int64_t kKeyTile = 8 * kTileRows;

inline Rows take_rows(Arena& arena, int64_t rows, int64_t columns) {
  const int64_t pitch = pitch_for(columns);
  return {arena.take<float>(rows, pitch), pitch};
}

/// As load_matrix, and with zeros in the rest of the last panel.
inline void load_padded(const ConstMatrix& src, int64_t rows, int64_t columns, Rows dst) {
  for (int64_t r = 0; r < rows && columns % kPanel != 0; ++r)
    std::fill_n(dst.row(r) + columns, kPanel - columns % kPanel, 0);
  load_matrix(src, rows, columns, dst);
}

/// Calls `f(at)` for each vector from column `begin` to the end of the panel that holds column end
/// - 1.
template <class F>
HWY_INLINE void for_panel_lanes(int64_t begin, int64_t end, const F& f) {
  for (Whole at{begin}; at.i < ceil_div(end, kPanel) * kPanel; at.i += kLanes<float>) f(at);
}

inline void scale_rows(Rows matrix, int64_t rows, int64_t columns, float factor) {
  for (int64_t r = 0; r < rows; ++r) {
    for_panel_lanes(0, columns,
                    [=](Whole at) { store(matrix.row(r), at, load(matrix.row(r), at) * factor); });
  }
}

/// The scores of one block of queries, tile after tile. It is one thread's scratch memory.
class Scores {
 public:
  Scores(const Attending& problem, Arena& arena)
      : keys(take_rows(arena, kKeyTile, problem.width)),
        values(take_rows(arena, kKeyTile, problem.value_width)),
        tile(take_rows(arena, kKeyTile, kQueryBlock)),
        problem_(problem),
        queries_(take_rows(arena, problem.width, kQueryBlock)) {}

  /// Starts on the block of queries from `first_query` on.
  void open(int64_t sample, int64_t head, int64_t first_query) {
    query_ = first_query;
    count = std::clamp<int64_t>(problem_.queries.of(sample) - first_query, 0, kQueryBlock);
    end_ = count == 0 ? 0 : problem_.keys_seen(problem_.keys.of(sample), first_query + count);
    k_ = problem_.k.of(sample, head / problem_.group);
    v_ = problem_.v.of(sample, head / problem_.group);
    mask_ = problem_.mask.of(sample, head).from(first_query).transposed();
    key = height = 0;
    load_padded(problem_.q.of(sample, head).from(first_query).transposed(), problem_.width, count,
                queries_);
    scale_rows(queries_, problem_.width, count, static_cast<float>(problem_.scale));
  }

  /// Computes the next tile of scores into `tile`, and loads its `keys` and `values` as f32.
  /// Returns false if there is none.
  bool advance() {
    key += height;
    height = std::min(kKeyTile, end_ - key);
    if (height == 0) return false;
    first = problem_.causal ? std::max<int64_t>(key - query_, 0) / kPanel * kPanel : 0;
    load_padded(k_.from(key), height, problem_.width, keys);
    load_matrix(v_.from(key), height, problem_.value_width, values);
    if (mask_.array)
      load_padded(mask_.from(key, first), height, count - first, tile.from(0, first));
    multiply(keys.factors(), queries_.from(0, first), tile.from(0, first),
             {height, problem_.width, count - first}, mask_.array ? Onto::sums : Onto::zeros);
    for (int64_t r = 0; r < height && problem_.causal; ++r) {
      const int64_t earlier = std::max(key + r - query_, first);
      std::fill(tile.row(r) + first, tile.row(r) + earlier, -kInfinity);
    }
    return true;
  }

  int64_t count = 0;            ///< Queries that are not padding.
  int64_t key = 0, height = 0;  ///< The tile's first key, and how many it has.
  int64_t first = 0;            ///< The queries before this one see none of them.
  Rows keys, values, tile;

 private:
  const Attending& problem_;
  Rows queries_;  // Transposed and scaled.
  int64_t query_ = 0, end_ = 0;
  ConstMatrix k_, v_, mask_;
};

/// A Scratch for each worker.
template <class Scratch>
class PerWorker {
 public:
  PerWorker(const Attending& problem, int64_t workers, Arena& arena) : problem_(problem) {
    Arena one;
    if (workers > 0) static_cast<void>(Scratch(problem, one));
    bytes_ = static_cast<int64_t>(one.bytes_needed());
    all_ = arena.take<std::byte>(workers, bytes_);
  }

  Scratch of(int worker) const {
    Arena own({all_ + worker * bytes_, static_cast<size_t>(bytes_)});
    return Scratch(problem_, own);
  }

 private:
  const Attending& problem_;
  int64_t bytes_;
  std::byte* all_;
};

template <class Op>
void check_lengths(const Call<Op>& call) {
  call.problem.template for_each_lengths<Op>(
      call.in, [](const IndexRule& rule, const ConstTensorND& lengths) {
        check_indices(rule, IndexArray(lengths), 0, lengths.layout.numel());
      });
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
