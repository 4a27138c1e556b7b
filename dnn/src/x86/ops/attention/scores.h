#pragma once

#include "common/dispatch/arena.h"
#include "common/ops/attention/attention.h"
#include "x86/engines/map/map.h"
#include "x86/engines/tiles/tiles.h"
#include "x86/runtime/either_width.h"
#include "x86/simd/math.h"
#include "x86/simd/philox.h"

// What both directions of attention share: the scores.
//
// The whole matrix of scores grows with the square of the sequence, and would not fit the cache. So
// it is never stored. A thread takes a block of 128 queries, and goes through the keys in tiles of
// 48, using each tile of scores before it computes the next. A block belongs to one sequence
// (see attending.h). It visits only the keys that some query of it sees, and each tile leaves out
// the vectors of queries that see none of its keys, so a window costs in proportion to its width.
// Products use engines/tiles/tiles.h.
//
// The scores are held transposed, with a row for each key and a column for each query. A vector
// then holds several queries, and the maximum and the sum that a softmax takes over the keys are
// plain vector operations down the rows, with nothing to combine across lanes.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

inline constexpr int64_t kQueryBlock = 128;
inline constexpr int64_t kKeyTile = 8 * kTileRows;

template <class W>
Rows<W> take_rows(Arena& arena, int64_t rows, int64_t columns) {
  const int64_t pitch = pitch_for<W>(columns);
  return {arena.take<W>(rows, pitch), pitch};
}

/// As load_matrix, and with zeros in the rest of the last vector.
template <class W>
void load_padded(const ConstMatrix& src, int64_t rows, int64_t columns, Rows<W> dst) {
  for (int64_t r = 0; r < rows && columns % kLanes<W> != 0; ++r)
    std::fill_n(dst.row(r) + columns, kLanes<W> - columns % kLanes<W>, 0);
  load_matrix(src, rows, columns, dst);
}

/// Calls `f(at)` for each vector from column `begin` on that starts before column `end`.
template <class W, class F>
HWY_INLINE void for_whole_vectors(int64_t begin, int64_t end, const F& f) {
  for (Whole at{begin}; at.i < end; at.i += kLanes<W>) f(at);
}

template <class W>
void scale_rows(Rows<W> matrix, int64_t rows, int64_t columns, W factor) {
  for (int64_t r = 0; r < rows; ++r) {
    for_whole_vectors<W>(
        0, columns, [=](Whole at) { store(matrix.row(r), at, load(matrix.row(r), at) * factor); });
  }
}

/// The scores of one block of queries, tile after tile. It is one thread's scratch memory.
template <class W>
class Scores {
 public:
  Scores(const Attending& problem, Arena& arena)
      : keys(take_rows<W>(arena, kKeyTile, problem.width)),
        values(take_rows<W>(arena, kKeyTile, problem.value_width)),
        tile(take_rows<W>(arena, kKeyTile, kQueryBlock)),
        cap_slopes(take_rows<W>(arena, problem.softcap > 0 ? kKeyTile : 0, kQueryBlock)),
        problem_(problem),
        queries_(take_rows<W>(arena, problem.width, kQueryBlock)) {}

  void open(const SequenceBlock& block, int64_t head) {
    sequence_ = block.sequence;
    head_ = head;
    query_ = block.rows.begin;
    count = block.rows.within(sequence_.queries).size();
    seen_ = sequence_.keys_of(block.rows);
    const int64_t sample = sequence_.sample;
    k_ = problem_.k.of(sample, head / problem_.group);
    v_ = problem_.v.of(sample, head / problem_.group);
    mask_ = problem_.mask.of(sample, head).from(query_).transposed();
    rewind();
    load_padded(problem_.q.of(sample, head).from(query_).transposed(), problem_.width, count,
                queries_);
    scale_rows(queries_, problem_.width, count,
               static_cast<W>(problem_.scale / (problem_.softcap > 0 ? problem_.softcap : 1)));
  }

  /// Goes back to before the first tile.
  void rewind() {
    key = seen_.begin;
    height = 0;
  }

  /// Computes the next tile of scores into `tile`, and loads its `keys` and `values` as W.
  /// Returns false if there is none.
  bool advance() {
    key += height;
    height = std::min(kKeyTile, seen_.end - key);
    if (height == 0) return false;
    const RowRange seeing = columns_seeing({key, key + height});
    first = seeing.begin / kLanes<W> * kLanes<W>;
    last = seeing.end;
    load_padded(k_.from(key), height, problem_.width, keys);
    load_matrix(v_.from(key), height, problem_.value_width, values);
    // The product is added to the mask, unless it must be capped first.
    const bool is_capped = problem_.softcap > 0;
    if (mask_.array) {
      load_padded(mask_.from(key, first), height, last - first,
                  (is_capped ? cap_slopes : tile).from(0, first));
    }
    multiply(keys.factors(), queries_.from(0, first), tile.from(0, first),
             {height, problem_.width, last - first},
             mask_.array && !is_capped ? Onto::sums : Onto::zeros);
    if (is_capped) cap();
    if (problem_.alibi_slopes.array) add_alibi();
    hide_unseen();
    return true;
  }

  bool is_first_tile() const { return key == seen_.begin; }
  W sink() const { return problem_.sink_of<W>(head_); }

  /// Calls `f(row, at, factors)` for each vector of the tile, with what dropout multiplies it by.
  template <class F>
  HWY_INLINE void for_each_dropout(const F& f) const {
    const AttentionDropout& dropout = problem_.dropout;
    const VectorPhilox philox(dropout.source.open());
    const int64_t skipped = (query_ + first) % 8;
    std::array<uint16_t, kQueryBlock + 4 * VectorPhilox::kWordsAtOnce> draws{};
    for (int64_t r = 0; r < height; ++r) {
      philox.generate(problem_.draws_of(sequence_.sample, head_, query_ + first, key + r),
                      ceil_div(skipped + last - first, 2), draws.data());
      for_whole_vectors<W>(first, last, [&](Whole at) {
        f(r, at,
          Lanes<W>(dropout_factors(&draws[skipped + at.i - first], dropout.threshold,
                                   static_cast<W>(dropout.scale))));
      });
    }
  }

  int64_t count = 0;            ///< Queries that are not padding.
  int64_t key = 0, height = 0;  ///< The tile's first key, and how many it has.
  /// Only queries first..last-1 of the block see any of those keys. `first` starts a vector.
  int64_t first = 0, last = 0;
  Rows<W> keys, values, tile;
  Rows<W> cap_slopes;  ///< With a softcap, its derivative at each score.

 private:
  /// The queries that see any of these keys, counted from the start of the block.
  HWY_INLINE RowRange columns_seeing(RowRange rows) const {
    const RowRange seeing = sequence_.queries_of(rows).within({query_, query_ + count});
    return {seeing.begin - query_, seeing.end - query_};
  }

  /// The queries have been divided by the cap already. Any mask is in `cap_slopes`.
  HWY_FLATTEN HWY_NOINLINE void cap() const {
    const auto limit = static_cast<W>(problem_.softcap);
    const bool has_mask = static_cast<bool>(mask_.array);
    for (int64_t r = 0; r < height; ++r) {
      for_whole_vectors<W>(
          first, last, [=, row = tile.row(r), slopes = cap_slopes.row(r)](Whole at) {
            const Lanes<W> capped = tanh(load(row, at));
            store(row, at, fma(capped, limit, has_mask ? load(slopes, at) : Lanes<W>()));
            store(slopes, at, (Lanes<W>(1) - capped) * (capped + 1));
          });
    }
  }

  HWY_FLATTEN HWY_NOINLINE void add_alibi() const {
    const W slope = problem_.alibi_slopes.get<W>(sequence_.sample, head_);
    const Lanes<W> lanes = hn::Iota(Tag<W>(), 0);
    for (int64_t r = 0; r < height; ++r) {
      const int64_t behind = query_ + sequence_.diagonal - (key + r);
      for_whole_vectors<W>(first, last, [=, row = tile.row(r)](Whole at) {
        store(row, at, fma(abs(lanes + static_cast<W>(behind + at.i)), -slope, load(row, at)));
      });
    }
  }

  void hide_unseen() const {
    const int64_t end = std::min(ceil_div(last, kLanes<W>) * kLanes<W>, count);
    if (sequence_.sees(query_ + first, key + height - 1) && sequence_.sees(query_ + end - 1, key))
      return;
    for (int64_t r = 0; r < height; ++r) {
      const RowRange seeing = columns_seeing({key + r, key + r + 1});
      std::fill(tile.row(r) + first, tile.row(r) + seeing.begin, -kInfinity);
      std::fill(tile.row(r) + seeing.end, tile.row(r) + end, -kInfinity);
    }
  }

  const Attending& problem_;
  Rows<W> queries_;  // Transposed and scaled.
  Sequence sequence_{};
  int64_t head_ = 0, query_ = 0;
  RowRange seen_;
  ConstMatrix k_, v_, mask_;
};

/// The largest score so far of each query of a block, and the sum of exp(score - that).
template <class W>
struct RunningSoftmax {
  std::array<W, kQueryBlock> largest{}, totals{};

  /// A sink is one score that has been taken in already.
  void start(W sink) {
    largest.fill(std::max(std::numeric_limits<W>::lowest(), sink));
    totals.fill(std::exp(sink - largest[0]));
  }

  /// For one vector of queries, takes the tile's scores in, and replaces them with their
  /// exponentials. It returns the factor by which earlier sums must be multiplied.
  HWY_INLINE Lanes<W> exponentiate(const Scores<W>& scores, Whole at) {
    const Rows<W> tile = scores.tile;
    const int64_t height = scores.height;
    const Lanes<W> before = load(largest.data(), at);
    Lanes<W> top = before;
    for (int64_t r = 0; r < height; ++r) top = at_least(top, load(tile.row(r), at));
    // A NaN may be passed over by the maximum, but it ends up in the total.
    top = select(is_nan(top), before, top);
    Lanes<W> total = 0;
    for (int64_t r = 0; r < height; ++r) {
      const Lanes<W> weight = decay(load(tile.row(r), at) - top);
      store(tile.row(r), at, weight);
      total = total + weight;
    }
    const Lanes<W> fall = decay(before - top);
    store(totals.data(), at, fma(load(totals.data(), at), fall, total));
    store(largest.data(), at, top);
    return fall;
  }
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

/// Throws if the offsets are bad, after giving every position the result of padding.
template <class Op>
void check_documents(const Call<Op>& call) {
  call.problem.template for_each_offsets<Op>(
      call.in, [&](const IndexRule& rule, const Segments& documents) {
        const std::optional<IndexFault> fault = documents.first_fault(rule);
        if (!fault) return;
        const auto outputs = output_fields<Op>(call.out);
        for (size_t i = 0; i < outputs.size(); ++i) {
          const Scalar value = i == Op::signature.outputs.find("lse") ? -kInfinity : 0;
          for (const TensorND& output : outputs[i])
            map(call.device, {Elemwise::Mode::identity, DType::f32, {value}, output});
        }
        throw_index_error(*fault);
      });
}

template <class Op, template <class> class Engine>
void attend(const Call<Op>& call) {
  check_documents(call);
  call.template scratch<EitherWidth<Engine>>().run(call);
  call.problem.template for_each_lengths<Op>(
      call.in, [](const IndexRule& rule, const ConstTensorND& lengths) {
        check_indices(rule, IndexArray(lengths), 0, lengths.layout.numel());
      });
}

template <class Op, template <class> class Engine>
constexpr Kernel<Op> attention_kernel(std::string_view name,
                                      decltype(Kernel<Op>::declines) declines = nullptr) {
  return {name, kAttentionPacking, declines, reserve<EitherWidth<Engine>>, attend<Op, Engine>};
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
