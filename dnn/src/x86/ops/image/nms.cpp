#include "common/ops/image/nms.h"

#include "common/dispatch/inner_calls.h"
#include "tenon/ops/sort.h"
#include "x86/runtime/either_width.h"
#include "x86/simd/runs.h"

// The boxes are sorted by class and then by falling score, into an array for each coordinate. Each
// in its turn is held against those of its class that were kept, a vector of them at a time, until
// one suppresses it. A box that is kept moves up behind the others, so suppressed boxes cost
// nothing further, and boxes of different classes never meet.
//
// Threads take whole classes. A large class instead goes by rounds: all threads hold the boxes of a
// round against those kept in earlier rounds, and then one thread settles the few that are left.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// Boxes, with an array for each field.
template <class W>
class BoxColumns {
 public:
  BoxColumns(int64_t count, Arena& arena)
      : x1_(arena.take<W>(count)),
        y1_(arena.take<W>(count)),
        x2_(arena.take<W>(count)),
        y2_(arena.take<W>(count)),
        area_(arena.take<W>(count)) {}

  SizedBox<W> operator[](int64_t i) const { return {x1_[i], y1_[i], x2_[i], y2_[i], area_[i]}; }

  void set(int64_t i, const SizedBox<W>& box) const {
    x1_[i] = box.x1;
    y1_[i] = box.y1;
    x2_[i] = box.x2;
    y2_[i] = box.y2;
    area_[i] = box.area;
  }

  /// SizedBox::overlaps, for any of boxes begin..end-1.
  HWY_INLINE bool any_overlaps(int64_t begin, int64_t end, const SizedBox<W>& box,
                               W threshold) const {
    for (; begin + kLanes<W> <= end; begin += kLanes<W>) {
      if (overlaps(Whole{begin}, box, threshold)) return true;
    }
    // The missing lanes hold empty boxes.
    return begin < end && overlaps(Part{begin, end - begin}, box, threshold);
  }

 private:
  template <class At>
  HWY_INLINE bool overlaps(At at, const SizedBox<W>& box, W threshold) const {
    using V = Lanes<W>;
    const V width = at_most(load(x2_, at), V(box.x2)) - at_least(load(x1_, at), V(box.x1));
    const V height = at_most(load(y2_, at), V(box.y2)) - at_least(load(y1_, at), V(box.y1));
    const V both = at_least(width, V()) * at_least(height, V());
    const V either = load(area_, at) + box.area - both;
    // This rules out most pairs without dividing. However it rounds, it never rules out too many.
    if (hn::AllFalse(Tag<W>(), (either * threshold <= both).mask)) return false;
    return !hn::AllFalse(Tag<W>(), (V(threshold) < both / either).mask);
  }

  W *x1_, *y1_, *x2_, *y2_, *area_;
};

/// A box's rank is its position by falling score. Its place is its position by class and then rank.
template <class W>
class GreedyNms {
 public:
  GreedyNms(const Problem<Nms>& problem, const Device& device, Arena& arena)
      : device_(device),
        count_(problem.boxes),
        threshold_(static_cast<W>(problem.threshold)),
        has_classes_(problem.has_classes),
        boxes_(count_, arena),
        scores_(arena.take({{count_}, problem.score_dtype})),
        by_rank_(arena.take<int64_t>(count_)),
        class_by_rank_(arena.take<int64_t>(has_classes_ ? count_ : 0)),
        class_by_place_(arena.take<int64_t>(has_classes_ ? count_ : 0)),
        rank_by_place_(arena.take<int64_t>(has_classes_ ? count_ : 0)),
        calls_(device) {
    calls_.plan(sorting_by_score({nullptr, scores_.layout}));
    if (has_classes_) calls_.plan(sorting_by_class());
    calls_.take_workspace(arena);
  }

  void run(const Call<Nms>& call) const {
    arrange(call.in);
    settle_all_classes();
    const int64_t kept = std::remove(by_rank_, by_rank_ + count_, kSuppressed) - by_rank_;
    call.size_outputs([&] { return kept; });
    const TensorND& index = call.out.index;
    std::copy_n(by_rank_, std::min(kept, index.layout.numel()), index.as<int64_t>());
    pad_index(device_, index, kept, call.param.fill_value);
    *call.out.count.as<int64_t>() = kept;
  }

 private:
  static constexpr int64_t kSuppressed = -1;
  static constexpr int64_t kRound = 256;
  static constexpr int64_t kLargeClass = 4 * kRound;

  TensorND tensor_of(int64_t* values) const { return {values, {{count_}, DType::i64}}; }

  InnerCalls::Call<Sort> sorting_by_score(const ConstTensorND& scores) const {
    return {{.descending = true}, {scores}, {scores_, tensor_of(by_rank_)}};
  }
  InnerCalls::Call<Sort> sorting_by_class() const {
    return {
        {}, {tensor_of(class_by_rank_)}, {tensor_of(class_by_place_), tensor_of(rank_by_place_)}};
  }

  /// The row of the input that is at a place, or kSuppressed.
  int64_t& row_at(int64_t place) const {
    return by_rank_[has_classes_ ? rank_by_place_[place] : place];
  }

  void arrange(const InputsOf<Nms>& in) const {
    calls_.run(sorting_by_score(in.scores));
    if (in.classes) {
      const IndexArray classes(*in.classes);
      for (int64_t rank = 0; rank < count_; ++rank) class_by_rank_[rank] = classes[by_rank_[rank]];
      calls_.run(sorting_by_class());
    }
    const ConstFloatArray corners(in.boxes);
    for (int64_t place = 0; place < count_; ++place)
      boxes_.set(place, SizedBox<W>::of(corners_at<W>(corners, 4 * row_at(place))));
  }

  /// Calls `f(its first place, its end)` for each class that starts at one of places begin..end-1.
  template <class F>
  void for_each_class(int64_t begin, int64_t end, const F& f) const {
    const auto end_of_class = [&](int64_t place) {
      const int64_t* const classes = class_by_place_;
      if (!has_classes_) return count_;
      return std::upper_bound(classes + place, classes + count_, classes[place]) - classes;
    };
    for (int64_t first = begin == 0 ? 0 : end_of_class(begin - 1); first < end;) {
      const int64_t last = end_of_class(first);
      f(first, last);
      first = last;
    }
  }

  void settle_all_classes() const {
    const int64_t chunk = has_classes_ ? even_chunk(device_, count_, 128) : count_;
    parallel_for(device_, count_, chunk, [&](int64_t begin, int64_t end) {
      for_each_class(begin, end, [&](int64_t first, int64_t last) {
        if (last - first <= kLargeClass) settle(first, first, last);
      });
    });
    for_each_class(0, count_, [&](int64_t first, int64_t last) {
      if (last - first > kLargeClass) settle_by_rounds(first, last);
    });
  }

  /// Holds places begin..end-1 against one another. Those that are kept move to the places from
  /// `to` on, and it returns where they end.
  HWY_NOINLINE int64_t settle(int64_t to, int64_t begin, int64_t end) const {
    const BoxColumns<W> boxes = boxes_;
    const int64_t first_kept = to;
    for (int64_t place = begin; place < end; ++place) {
      if (row_at(place) == kSuppressed) continue;
      const SizedBox<W> box = boxes[place];
      if (boxes.any_overlaps(first_kept, to, box, threshold_)) {
        row_at(place) = kSuppressed;
      } else {
        boxes.set(to++, box);
      }
    }
    return to;
  }

  /// Holds places begin..end-1 against the boxes that were kept in first_kept..end_kept-1.
  HWY_NOINLINE void thin_out(int64_t first_kept, int64_t end_kept, int64_t begin,
                             int64_t end) const {
    const BoxColumns<W> boxes = boxes_;
    for (int64_t place = begin; place < end; ++place) {
      if (boxes.any_overlaps(first_kept, end_kept, boxes[place], threshold_))
        row_at(place) = kSuppressed;
    }
  }

  void settle_by_rounds(int64_t first, int64_t last) const {
    int64_t end_kept = first;
    for (int64_t start = first; start < last; start += kRound) {
      const int64_t size = std::min(kRound, last - start);
      parallel_for(device_, size, even_chunk(device_, size, 4 * (end_kept - first)),
                   [&](int64_t begin, int64_t end) {
                     thin_out(first, end_kept, start + begin, start + end);
                   });
      end_kept = settle(end_kept, start, start + size);
    }
  }

  const Device& device_;
  int64_t count_;
  W threshold_;
  bool has_classes_;
  BoxColumns<W> boxes_;  // By place.
  TensorND scores_;
  int64_t *by_rank_, *class_by_rank_, *class_by_place_, *rank_by_place_;
  InnerCalls calls_;
};

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<Nms> kernel_table<Nms, Backend::x86, x86::simd::kIsa>() {
  using Engine = x86::EitherWidth<x86::simd::GreedyNms>;
  static constexpr Kernel<Nms> kTable[] = {
      {"x86.greedy", kNmsPacking, nullptr, reserve<Engine>,
       [](const Call<Nms>& call) { call.scratch<Engine>().run(call); }}};
  return kTable;
}

}  // namespace tenon::detail
