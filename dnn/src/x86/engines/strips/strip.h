#pragma once

#include <atomic>

#include "common/dispatch/arena.h"
#include "common/plans/segments.h"
#include "x86/simd/math.h"
#include "x86/simd/runs.h"

// The engine for operators that work down the columns of a run of rows, where the runs may have any
// lengths: the segments of a ragged tensor, or the classes of a loss.
//
// A strip is one vector's worth of columns of one run. An operator is written as a few passes over
// a strip, each of which folds it or rewrites it, and so reads like its formula. Runs are usually
// short, so every pass but the first finds its data in the cache.
//
// Rows that are narrower than a vector would leave most lanes empty. If their width divides the
// lanes, a vector holds several rows instead, and a fold ends by combining the lanes of each
// column. Every lane then has the result for its own column, ready for the next pass.
//
// A long fold is cut into blocks and chunks of fixed sizes, which bounds its rounding. If a run is
// very long, the threads share its chunks. Neither depends on the number of threads.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// Signed integers with as many lanes as W.
template <class W>
using IntsLike = Lanes<hwy::MakeSigned<W>>;

/// Lets the threads share each pass over a strip.
struct StripTeam {
  const Device* device = nullptr;  ///< Null for a strip that one thread has to itself.
  std::byte* partials = nullptr;   ///< A vector for each chunk.
};

/// A pass visits a strip in steps. The function that it calls gets `at`, which is a Whole or a Part
/// (see simd/runs.h) in the row-major tensor, and the number of the step.
template <class W>
class Strip {
 public:
  static constexpr int64_t kBlock = 64, kChunk = kBlock * kBlock;  ///< In steps.

  /// The columns from `column` on. With `packs_rows`, the width must divide the lanes.
  HWY_INLINE Strip(RowRange rows, int64_t width, int64_t column, bool packs_rows,
                   StripTeam team = {})
      : origin_(rows.begin * width + column),
        limit_(rows.end * width),
        stride_(packs_rows ? kLanes<W> : width),
        lanes_(packs_rows ? kLanes<W> : std::min(kLanes<W>, width - column)),
        columns_(std::min(kLanes<W>, width - column)),
        steps_(packs_rows ? (limit_ - origin_ + kLanes<W> - 1) / kLanes<W> : rows.size()),
        whole_steps_(packs_rows            ? (limit_ - origin_) / kLanes<W>
                     : lanes_ == kLanes<W> ? steps_
                                           : 0),
        ahead_(rows.begin * width + column * steps_ + kLookAhead),
        packs_rows_(packs_rows),
        team_(team) {}

  static bool may_pack(int64_t width) {
    return width < kLanes<W> && std::has_single_bit(static_cast<uint64_t>(width));
  }

  /// How many columns it has. They are the first lanes of the result of a fold.
  int64_t columns() const { return columns_; }

  /// For each lane, the row that it holds at a step, counted from the start of the run.
  HWY_INLINE IntsLike<W> rows_at(int64_t step) const {
    using Int = hwy::MakeSigned<W>;
    if (!packs_rows_) return static_cast<Int>(step);
    const int shift = std::countr_zero(static_cast<uint64_t>(columns_));
    return IntsLike<W>(hn::ShiftRightSame(hn::Iota(Tag<Int>(), 0), shift)) +
           static_cast<Int>(step * (kLanes<W> >> shift));
  }

  /// Reads a value for each column, into every lane that holds that column.
  template <class T>
  HWY_INLINE Lanes<Wide<T>> load_columns(const T* first) const {
    const Lanes<Wide<T>> values =
        columns_ == kLanes<W> ? load(first, Whole{0}) : load(first, Part{0, columns_});
    return packs_rows_ ? from_lanes(values, hn::And(lane_numbers(), IntsLike<W>(columns_ - 1).v))
                       : values;
  }

  template <class T>
  HWY_INLINE void store_columns(T* first, Lanes<Wide<T>> values) const {
    columns_ == kLanes<W> ? store(first, Whole{0}, values)
                          : store(first, Part{0, columns_}, values);
  }

  /// The first pass calls this at each step. Between them, the strips then fetch the whole tensor
  /// in the order in which it lies, at a fixed distance ahead.
  template <class T>
  HWY_INLINE void fetch_ahead(const T* tensor, int64_t step) const {
    prefetch_to_second_level(tensor, (ahead_ + step * kLanes<W>)*int64_t{sizeof(T)});
  }

  /// The sum, the maximum or the minimum of `term(at, step)` down each column.
  template <Reduction kReduction, class Term>
  HWY_INLINE auto fold(const Term& term) const {
    auto total =
        steps_ <= kBlock ? fold_block<kReduction>(0, steps_, term) : fold_chunks<kReduction>(term);
    for (int64_t apart = columns_; packs_rows_ && apart < kLanes<W>; apart *= 2)
      total = merge<kReduction>(total,
                                from_lanes(total, hn::Xor(lane_numbers(), IntsLike<W>(apart).v)));
    return total;
  }

  /// Calls `body(at, step)` at every step.
  template <class Body>
  HWY_INLINE void for_each(const Body& body) const {
    if (team_.device == nullptr) return visit(0, steps_, body);
    share_chunks([&](int64_t begin, int64_t end) HWY_FLATTEN { visit(begin, end, body); });
  }

 private:
  static constexpr int64_t kLookAhead = 4096;  // In elements.

  HWY_INLINE static auto lane_numbers() { return hn::Iota(Tag<hwy::MakeSigned<W>>(), 0); }

  template <class V, class Numbers>
  HWY_INLINE static V from_lanes(V values, Numbers numbers) {
    return hn::TableLookupLanes(values.v, hn::IndicesFromVec(Tag<Element<V>>(), numbers));
  }

  template <Reduction kReduction, class V>
  HWY_INLINE static V merge(V a, V b) {
    return combine_lanes<kReduction>(Tag<Element<V>>(), a.v, b.v);
  }

  template <class Body>
  HWY_INLINE void visit(int64_t step, int64_t end, const Body& body) const {
    const Strip own = *this;  // A local, which the stores cannot alias.
    int64_t offset = origin_ + step * stride_;
    for (; step < std::min(end, own.whole_steps_); ++step, offset += own.stride_)
      body(Whole{offset}, step);
    for (; step < end; ++step, offset += own.stride_)
      body(Part{offset, std::min(own.lanes_, own.limit_ - offset)}, step);
  }

  template <Reduction kReduction, class Term>
  HWY_INLINE auto fold_block(int64_t begin, int64_t end, const Term& term) const {
    using V = decltype(term(Whole{0}, 0));
    const V nothing = neutral<Element<V>>(kReduction);
    V total = nothing;
    visit(begin, end, [&](auto at, int64_t step) {
      total = merge<kReduction>(total, within(at, term(at, step), nothing));
    });
    return total;
  }

  template <Reduction kReduction, class Term>
  HWY_NOINLINE auto fold_chunks(const Term term) const {
    using V = decltype(term(Whole{0}, 0));
    using Number = Element<V>;
    V total = neutral<Number>(kReduction);
    auto* const partials = reinterpret_cast<Number*>(team_.partials);
    share_chunks([&](int64_t begin, int64_t end) HWY_FLATTEN {
      V chunk = neutral<Number>(kReduction);
      for (int64_t first = begin; first < end; first += kBlock)
        chunk = merge<kReduction>(
            chunk, fold_block<kReduction>(first, std::min(first + kBlock, end), term));
      if (partials != nullptr) return store(partials, Whole{begin / kChunk * kLanes<W>}, chunk);
      total = merge<kReduction>(total, chunk);
    });
    for (int64_t i = 0; partials != nullptr && i < ceil_div(steps_, kChunk); ++i)
      total = merge<kReduction>(total, load(partials, Whole{i * kLanes<W>}));
    return total;
  }

  HWY_NOINLINE void share_chunks(FunctionRef<void(int64_t, int64_t)> body) const {
    if (team_.device != nullptr) return parallel_for(*team_.device, steps_, kChunk, body);
    for (int64_t first = 0; first < steps_; first += kChunk)
      body(first, std::min(first + kChunk, steps_));
  }

  // Offsets in the tensor: of the first step, of the end of the run, and from one step to the next.
  int64_t origin_, limit_, stride_;
  int64_t lanes_, columns_, steps_, whole_steps_;
  int64_t ahead_;
  bool packs_rows_;
  StripTeam team_;
};

/// Shares the strips of a ragged tensor among the threads.
class SegmentStrips {
 public:
  SegmentStrips(int64_t rows, int64_t width, const Device& device, Arena& arena)
      : device_(device),
        width_(width),
        partials_(arena.take<std::byte>(width == 0 ? 0 : rows / Strip<float>::kChunk + 1, kLine)) {}

  /// Calls `body(segment, its rows, first column, strip)` for every strip, even of an empty
  /// segment.
  template <class W, class Body>
  void for_each(const Segments& segments, const Body& body) const {
    if (width_ == 0) return;
    const bool packs_rows = Strip<W>::may_pack(width_);
    const int64_t most_rows = 4 * Strip<W>::kChunk * (packs_rows ? kLanes<W> / width_ : 1);
    std::atomic<bool> has_long = false;
    // With a team it takes only the long segments, and otherwise only the others.
    const auto take = [&](int64_t first, int64_t end, StripTeam team) HWY_FLATTEN
        __attribute__((noinline)) {
      for (int64_t segment = first; segment < end; ++segment) {
        const RowRange rows = segments[segment];
        const bool is_long = rows.size() > most_rows;
        if (is_long) has_long.store(true, std::memory_order_relaxed);
        if (is_long != (team.device != nullptr)) continue;
        for (int64_t column = 0; column < width_; column += kLanes<W>)
          body(segment, rows, column, Strip<W>(rows, width_, column, packs_rows, team));
      }
    };
    // Tasks have equal shares of the rows and the segments together.
    const int64_t work = segments.rows + segments.count;
    const auto segments_before = [&](int64_t share) {
      return count_while(segments.count, [&](int64_t i) { return segments.start(i) + i < share; });
    };
    parallel_for(device_, work, even_chunk(device_, work, 2 * width_ * sizeof(W) + 8),
                 [&](int64_t begin, int64_t end) {
                   take(segments_before(begin), segments_before(end), {});
                 });
    if (has_long) take(0, segments.count, {&device_, partials_});
  }

 private:
  const Device& device_;
  int64_t width_;
  std::byte* partials_;
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
