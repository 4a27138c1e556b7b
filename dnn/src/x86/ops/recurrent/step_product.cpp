#include "x86/ops/recurrent/step_product.h"

#include "x86/engines/thin/thin.h"
#include "x86/engines/tiles/pairs.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// The depth is taken in slices of this many bytes of a left row, so that the weights of a slice
/// stay in the second-level cache while all the rows meet them.
constexpr int64_t kStepSliceBytes = 1024;

int64_t rounded_up(int64_t count, int64_t unit) { return ceil_div(count, unit) * unit; }

/// As `multiply` of tiles.h, to the same bits, for one row. A tile would then have too few sums to
/// hide the latency of a multiply-add, so this takes several panels at once.
template <class W>
HWY_FLATTEN void multiply_one_row(const W* a, Rows<W> b, W* c, Extents extents, Onto onto) {
  const int64_t columns = rounded_up(extents.columns, kLanes<W>);
  for_lane_groups<W, 8>(columns, [&]<class At, size_t kCount>(std::array<At, kCount> at) {
    std::array<const W*, kCount> right;
    for (size_t v = 0; v < kCount; ++v)
      right[v] = b.data + at[v].i / kPanel<W> * b.panel_stride + at[v].i % kPanel<W>;
    std::array<Lanes<W>, kCount> sums{};
    for (int64_t k = 0; k < extents.depth; ++k) {
#pragma GCC unroll 8
      for (size_t v = 0; v < kCount; ++v)
        sums[v] = fma(load(right[v], Whole{k * kPanel<W>}), a[k], sums[v]);
    }
#pragma GCC unroll 8
    for (size_t v = 0; v < kCount; ++v) {
      const Whole to{at[v].i};
      store(c, to, onto == Onto::sums ? load(c, to) + sums[v] : sums[v]);
    }
  });
}

template <class W>
void multiply_in_slices(Rows<W> a, Rows<W> b, Rows<W> c, Extents extents) {
  const int64_t slice = share_of(extents.depth, kStepSliceBytes / sizeof(W), 1);
  for (int64_t k = 0; k < extents.depth; k += slice) {
    const Rows<W> right{b.row(k), b.pitch, b.panel_stride};
    const Extents piece{extents.rows, std::min(slice, extents.depth - k), extents.columns};
    const Onto onto = k == 0 ? Onto::zeros : Onto::sums;
    extents.rows == 1 ? multiply_one_row(a.data + k, right, c.data, piece, onto)
                      : multiply(a.factors().from(0, k), right, c, piece, onto);
  }
}

/// The same for pairs, in which the depth is counted.
void multiply_in_slices(PairUnit unit, Rows<Pair> a, Rows<Pair> b, Rows<float> c, Extents extents) {
  constexpr int64_t kSide = PairSquare::kSide;
  const int64_t slice =
      share_of(extents.depth, kStepSliceBytes / sizeof(Pair), PairSquare::kDepthStep);
  const OpenPairUnit open(unit);
  for (int64_t k = 0; k < extents.depth; k += slice) {
    for (int64_t row = 0; row < extents.rows; row += kSide) {
      open.multiply({.left = a.row(row) + k,
                     .right = b.row(k),
                     .sums = c.row(row),
                     .left_pitch = a.pitch,
                     .sums_pitch = c.pitch,
                     .depth = std::min(slice, extents.depth - k),
                     .rows = std::min(kSide, extents.rows - row),
                     .adds = k > 0},
                    extents.columns / kSide, b.panel_stride);
    }
  }
}

Rows<Pair> as_pairs(Rows<float> rows) {
  return {as_bits(rows.data), rows.pitch, rows.panel_stride};
}

/// Packs the columns of `src` into those of `packed` from `first` on.
template <class W>
void pack_columns(const ConstMatrix& src, int64_t depth, int64_t count, Rows<W> packed,
                  int64_t first) {
  for (int64_t done = 0, piece = 0; done < count; done += piece) {
    const int64_t column = first + done;
    piece = std::min(count - done, kPanel<W> - column % kPanel<W>);
    W* const to = packed.data + column / kPanel<W> * packed.panel_stride + column % kPanel<W>;
    load_matrix<W>(src.from(0, done), depth, piece, {to, kPanel<W>});
  }
}

/// The same for pairs. `first` is where a panel starts.
void pack_columns_in_pairs(const ConstMatrix& src, int64_t depth, int64_t count, Rows<Pair> packed,
                           int64_t first) {
  constexpr int64_t kPairs = 128;
  alignas(kLine) std::array<Pair, PairSquare::kSide * kPairs> strip;
  Pair* const panel = packed.data + first / PairSquare::kSide * packed.panel_stride;
  for (int64_t k = 0; k < depth; k += 2 * kPairs) {
    pack_pairs(src.from(k), std::min(2 * kPairs, depth - k), count, {strip.data(), kPairs},
               {panel + k / 2 * packed.pitch, packed.pitch, packed.panel_stride});
  }
}

}  // namespace

template <class W>
StepProduct<W>::StepProduct(StepMethod method, const Timeline& timeline,
                            const ConstTensorND& weights, Arena& arena)
    : method_(method),
      timeline_(timeline),
      weights_(weights),
      depth_(weights.layout.shape()[1]),
      groups_(weights.layout.shape()[2] / timeline.hidden),
      packed_depth_(has_pairs() ? pairs_for(depth_) : depth_),
      packed_width_(rounded_up(groups_ * group_pitch(timeline.hidden), kPartUnits)),
      packed_(arena.take<W>(method == StepMethod::thin ? 0 : timeline.directions * packed_depth_,
                            packed_width_)),
      left_rows_(method == StepMethod::amx ? rounded_up(timeline.batch, row_step())
                                           : timeline.batch),
      left_pitch_(pitch_for<W>(packed_depth_)),
      left_(arena.take<W>(2 * timeline.directions * left_rows_, left_pitch_)) {}

template <class W>
int64_t StepProduct<W>::weight_bytes() const {
  return method_ == StepMethod::tiles ? sizeof(W) : size_of(weights_.first.array.dtype);
}

template <class W>
int64_t StepProduct<W>::row_step() const {
  // The loops of thin.h choose their order of summing by the number of rows.
  if (method_ == StepMethod::thin) return std::max<int64_t>(timeline_.batch, 1);
  return method_ == StepMethod::amx ? PairSquare::kSide : 1;
}

template <class W>
int64_t StepProduct<W>::group_pitch(int64_t units) const {
  return has_pairs() ? rounded_up(units, PairSquare::kSide) : rounded_up(units, kLanes<W>);
}

template <class W>
Matrix StepProduct<W>::left(int64_t direction, int64_t step) const {
  W* const first = left_ + (2 * direction + (step & 1)) * left_rows_ * left_pitch_;
  return has_pairs() ? Matrix{{first, DType::bf16}, 2 * left_pitch_, 1}
                     : Matrix{{first, dtype_of<W>}, left_pitch_, 1};
}

template <class W>
Rows<W> StepProduct<W>::packed(int64_t direction, int64_t part) const {
  const int64_t panel = has_pairs() ? PairSquare::kSide : kPanel<W>;
  return {packed_ + (direction * packed_width_ + part * groups_ * kPartUnits) * packed_depth_,
          panel, packed_depth_ * panel};
}

template <class W>
void StepProduct<W>::pack(int64_t direction, int64_t part) const {
  const Interval units = units_of({part, part + 1});
  const int64_t pitch = group_pitch(units.size());
  const Rows<W> to = packed(direction, part);
  // Stale denormals in the spare columns would be slow.
  if (pitch > units.size())
    std::fill_n(to.data, rounded_up(groups_ * pitch, to.pitch) * packed_depth_, 0);
  for (int64_t group = 0; group < groups_; ++group) {
    const ConstMatrix from = weights_[direction].from(0, group * timeline_.hidden + units.begin);
    if (!has_pairs()) {
      pack_columns(from, depth_, units.size(), to, group * pitch);
    } else if constexpr (std::is_same_v<W, float>) {
      pack_columns_in_pairs(from, depth_, units.size(), as_pairs(to), group * pitch);
    }
  }
}

template <class W>
void StepProduct<W>::prepare(const Device& device) const {
  std::fill_n(left_, 2 * timeline_.directions * left_rows_ * left_pitch_, 0);
  if (method_ == StepMethod::thin) return;
  const int64_t tasks = timeline_.directions * parts();
  const int64_t bytes = 2 * depth_ * groups_ * units_of({0, 1}).size() * weight_bytes();
  parallel_for(device, tasks, even_chunk(device, tasks, bytes), [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) pack(task / parts(), task % parts());
  });
}

template <class W>
void StepProduct<W>::multiply(int64_t direction, int64_t step, Interval rows, Interval parts,
                              Rows<W> sums) const {
  const Interval units = units_of(parts);
  const int64_t pitch = group_pitch(units.size());
  const Rows<W> a =
      Rows<W>{static_cast<W*>(left(direction, step).array.data), left_pitch_}.from(rows.begin);
  const Extents extents{rows.size(), packed_depth_, groups_ * pitch};
  if (method_ == StepMethod::thin) {
    for (int64_t group = 0; group < groups_; ++group) {
      const ConstMatrix b = weights_[direction].from(0, group * timeline_.hidden + units.begin);
      multiply_thin<W>({a.data, a.pitch, b, sums.data + group * pitch, sums.pitch},
                       {rows.size(), depth_, units.size()});
    }
  } else if (method_ == StepMethod::tiles) {
    multiply_in_slices(a, packed(direction, parts.begin), sums, extents);
  } else if constexpr (std::is_same_v<W, float>) {
    multiply_in_slices(method_ == StepMethod::amx ? PairUnit::amx : PairUnit::vectors, as_pairs(a),
                       as_pairs(packed(direction, parts.begin)), sums, extents);
  }
}

template class StepProduct<float>;
template class StepProduct<double>;

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
