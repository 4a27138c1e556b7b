#include "common/dispatch/overlap.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>

namespace tenon::detail {
namespace {

__extension__ using Int128 = __int128;  // Two spans of up to 2^63 bytes are added.

/// Decides whether sum(step[i] * x[i]) = target has a solution with each x[i] in 0..most[i].
class Knapsack {
 public:
  void add(int64_t step, Int128 most) {
    if (step == 0 || most == 0) return;
    // Largest step first. Equal steps, as in two slices of one buffer, become one term.
    int i = 0;
    while (i < count_ && terms_[i].step > step) ++i;
    if (i == count_ || terms_[i].step != step) {
      for (int j = count_++; j > i; --j) terms_[j] = terms_[j - 1];
      terms_[i] = {step, 0};
    }
    terms_[i].most += most;
  }

  Overlap solve(Int128 target) {
    for (int i = count_ - 1; i >= 0; --i) {
      reach_[i] = reach_[i + 1] + terms_[i].step * terms_[i].most;
      divisor_[i] = std::gcd(divisor_[i + 1], terms_[i].step);
    }
    return search(0, terms_[0].most, target);
  }

 private:
  struct Term {
    int64_t step = 0;
    Int128 most = 0;
  };
  static constexpr int kMaxTerms = 2 * kMaxRank + 1;

  /// Solves for the terms from i on, with x[i] at most `most`.
  Overlap search(int i, Int128 most, Int128 target) {
    if (i == count_) return target == 0 ? Overlap::yes : Overlap::no;
    if (target < 0 || target % divisor_[i] != 0) return Overlap::no;
    const int64_t step = terms_[i].step;
    const Term next = terms_[i + 1];

    // Try only the values that leave a remainder which the smaller terms can reach.
    const auto try_between = [&](Int128 lowest, Int128 highest, Int128 next_most) {
      const Int128 reach = next.step * next_most + reach_[i + 2];
      for (Int128 x = std::min(highest, target / step); x >= lowest && target - x * step <= reach;
           --x) {
        if (--budget_ < 0) return Overlap::undecided;
        const Overlap found = search(i + 1, next_most, target - x * step);
        if (found != Overlap::no) return found;
      }
      return Overlap::no;
    };
    // Where the next term has enough steps to make a multiple of this one, they can be traded for
    // steps of this one until it is nearly full or the next is nearly empty. Searching only those
    // two cases leaves a handful of values for any slices of one dense buffer.
    const int64_t common = std::gcd(step, next.step);
    const Int128 nearly_full = std::max<Int128>(most - next.step / common + 1, 0);
    const Overlap found = try_between(nearly_full, most, next.most);
    if (found != Overlap::no) return found;
    return try_between(0, nearly_full - 1, std::min<Int128>(next.most, step / common - 1));
  }

  std::array<Term, kMaxTerms + 1> terms_{};       // Then one of nothing.
  std::array<Int128, kMaxTerms + 2> reach_{};     // The largest sum of the terms from i on.
  std::array<int64_t, kMaxTerms + 1> divisor_{};  // What divides every such sum.
  int count_ = 0;
  int budget_ = 1 << 14;
};

}  // namespace

Overlap find_overlap(const void* a_data, const TensorLayout& a, const void* b_data,
                     const TensorLayout& b) {
  const ByteRange a_range(a_data, a);
  const ByteRange b_range(b_data, b);
  if (!a_range.intersects(b_range)) return Overlap::no;

  // Walk up from the lowest byte of a and down from the highest of b: can the two meet?
  Knapsack knapsack;
  for (const TensorLayout* layout : {&a, &b}) {
    for (int axis = 0; axis < layout->rank(); ++axis) {
      knapsack.add(std::abs(layout->strides()[axis]) * layout->element_size(),
                   layout->shape()[axis] - 1);
    }
  }
  // Elements are aligned to their size, so they meet in whole units of the smaller one.
  const int64_t unit = std::min(a.element_size(), b.element_size());
  knapsack.add(unit, (a.element_size() + b.element_size()) / unit - 2);
  return knapsack.solve(Int128{b_range.end} - unit - a_range.begin);
}

Overlap find_self_overlap(const TensorLayout& layout) {
  if (layout.is_contiguous()) return Overlap::no;

  // Two coordinates collide when their difference d has sum(stride * d) = 0. Take as `first` the
  // outermost axis on which they differ, with d > 0 there; on those inside, |d| < extent.
  const TensorLayout sorted = layout.permute(layout.axis_order());
  const auto step = [&](int axis) { return std::abs(sorted.strides()[axis]); };
  for (int first = 0; first < sorted.rank(); ++first) {
    if (sorted.shape()[first] == 1) continue;
    Int128 inner_reach = 0;
    for (int axis = first + 1; axis < sorted.rank(); ++axis) {
      inner_reach += Int128{step(axis)} * (sorted.shape()[axis] - 1);
    }
    if (inner_reach < step(first)) continue;

    Knapsack knapsack;
    knapsack.add(step(first), sorted.shape()[first] - 2);
    for (int axis = first + 1; axis < sorted.rank(); ++axis) {
      knapsack.add(step(axis), Int128{2} * (sorted.shape()[axis] - 1));
    }
    const Overlap found = knapsack.solve(inner_reach - step(first));
    if (found != Overlap::no) return found;
  }
  return Overlap::no;
}

}  // namespace tenon::detail
