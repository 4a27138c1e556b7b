#pragma once

#include <span>

#include "common/math/numbers.h"
#include "cuda/device/addresses.cuh"
#include "cuda/device/divider.cuh"

// How kernels move elements that cannot be taken 16 bytes at a time, such as those of rows of an
// odd length. Finding an element takes a division for each axis, which costs far more than moving
// it. So a thread takes a comb: several elements, its teeth, that are evenly spaced along one axis.
// It finds the first, and reaches each of the others with one addition. Neighbouring threads have
// neighbouring combs, so the accesses for each tooth coalesce, and all of them are in flight at
// once.

namespace tenon::detail::cuda {

/// The teeth of a full comb. They hold at least 32 bytes, which pays for finding them.
template <class T>
inline constexpr int kTeeth = std::max<int>(32 / sizeof(T), 8);

/// Where the first `count` teeth of a comb lie in one array. They are taken kGroup at a time.
template <class T, int kGroup = kTeeth<T>>
struct Teeth {
  using Element = std::remove_const_t<T>;
  static constexpr int kMost = kTeeth<Element>;
  using Values = std::array<Element, kMost>;

  T* array;
  int64_t offset, stride;
  int count;

  /// The teeth that do not exist are read as `filler`.
  __device__ Values load(Element filler = {}) const {
    Values values;
#pragma unroll
    for (Element& value : values) value = filler;
    for_each_strided<kMost, kGroup>(array, offset, stride, count,
                                    [&](int k, T& at) { values[k] = at; });
    return values;
  }

  __device__ void store(const Values& values) const {
    for_each_strided<kMost, kGroup>(array, offset, stride, count,
                                    [&](int k, T& at) { at = values[k]; });
  }
};

/// For combs that may have far fewer teeth than kTeeth, such as those across the planes of one
/// image. They skip the groups that do not exist, which costs a full comb a few branches.
template <class T>
using FewTeeth = Teeth<T, std::max(kTeeth<T> / 4, 4)>;

/// For each tooth, a sum over several combs of floats.
template <class T>
class ToothSums {
 public:
  template <int kGroup>
  __device__ void add(const Teeth<const T, kGroup>& teeth) {
    const auto terms = teeth.load();
#pragma unroll
    for (int k = 0; k < kTeeth<T>; ++k) sums_[k] += widen(terms[k]);
  }

  template <int kGroup>
  __device__ void store(const Teeth<T, kGroup>& teeth) const {
    typename Teeth<T>::Values rounded;
#pragma unroll
    for (int k = 0; k < kTeeth<T>; ++k) rounded[k] = narrow<T>(sums_[k]);
    teeth.store(rounded);
  }

 private:
  Wide<T> sums_[kTeeth<T>] = {};
};

/// The usual choice of a spine: the outermost axis that can fill a comb, or else the longest.
inline int spine_for(const Shape& shape, int64_t teeth) {
  const auto filled = [&](int64_t extent) { return std::min(extent, teeth); };
  return static_cast<int>(std::ranges::max_element(shape, {}, filled) - shape.begin());
}

/// Cuts a non-empty shape into combs along one of its axes, the spine. The others are the cross
/// axes, of which there may be kCrossAxes. Positions are counted in I.
template <class Index, int kCrossAxes>
class Combs {
 public:
  using I = Index;
  static constexpr int kAxes = kCrossAxes;

  struct Comb {
    I at[kAxes];  ///< Its coordinates on the cross axes, and 0 on those that the shape lacks.
    I position;   ///< Of the first tooth, on the spine.
    int teeth;    ///< Near the end of the spine it has fewer, or none.
  };

  Combs(const Shape& shape, int spine, int teeth)
      : axes_(shape.size() - 1),
        spine_(spine),
        teeth_(teeth),
        length_(static_cast<I>(shape[spine])) {
    int64_t inside = 1;
    for (int i = 0; i < axes_; ++i) {
      const int64_t extent = shape[axis_of(i)];
      by_extent_[i] = Divider<U>(extent);
      count_ *= extent;
      if (i >= spine) inside *= extent;
    }
    // Where the axes inside the spine are short, threads also fill the gaps between teeth.
    const int64_t wanted = std::min(ceil_div(kNeighbours, inside), ceil_div(shape[spine], teeth));
    gap_bits_ = std::bit_width(static_cast<uint64_t>(wanted - 1));
    const int64_t along = ceil_div(shape[spine], int64_t{teeth} * gap()) * gap();
    count_ *= along;
    inside_ = static_cast<U>(inside);
    by_inside_ = Divider<U>(inside);
    by_along_ = Divider<U>(along);
  }

  int spine() const { return spine_; }
  int axes() const { return axes_; }
  /// The axis of the shape that cross axis i is.
  int axis_of(int i) const { return i < spine_ ? i : i + 1; }

  TENON_HOST_DEVICE int64_t count() const { return count_; }
  /// The positions from one tooth to the next.
  TENON_HOST_DEVICE I gap() const { return I{1} << gap_bits_; }
  /// Whether the shape lacks cross axis i. The first two are not worth a branch.
  __device__ bool skips(int i) const { return i >= 2 && i >= axes_; }

  /// How many of `teeth` teeth lie within `length` positions, counted from the first tooth.
  __device__ int teeth_within(I length, int teeth) const {
    return static_cast<int>(std::min<I>((length + gap() - 1) >> gap_bits_, teeth));
  }

  /// The combs are numbered in the row-major order of their first teeth.
  __device__ Comb operator[](int64_t number) const {
    auto rest = static_cast<U>(number);
    const U inner = by_inside_.split(rest);
    const auto along = static_cast<I>(by_along_.split(rest));
    rest = rest * inside_ + inner;
    Comb comb{};
#pragma unroll
    for (int i = kAxes - 1; i > 0; --i) {
      if (!skips(i)) comb.at[i] = static_cast<I>(by_extent_[i].split(rest));
    }
    comb.at[0] = static_cast<I>(rest);
    // Each `gap()` combs interleave their teeth. With a gap of 2 and three teeth, the positions
    // belong to the combs 0 1 0 1 0 1 2 3 2 3 2 3.
    comb.position = along + (along & -gap()) * (teeth_ - 1);
    comb.teeth = teeth_within(length_ - comb.position, teeth_);
    return comb;
  }

 private:
  using U = std::make_unsigned_t<I>;

  /// At least this many threads in a row take neighbouring elements, if the shape allows.
  static constexpr int64_t kNeighbours = 64;

  int axes_, spine_, teeth_, gap_bits_ = 0;
  I length_;
  U inside_ = 1;  // The elements at each position of the spine.
  int64_t count_ = 1;
  Divider<U> by_extent_[kAxes], by_inside_, by_along_;
};

/// Calls `f(combs)` with Combs that count in 32 bits and have four cross axes, if those suffice, or
/// else with ones for any shape. `others` are all the other extents and strides that the caller
/// keeps in I. Offsets always have 64 bits, so the tensors themselves may be larger.
template <class F>
void visit_combs(const Shape& shape, int spine, int teeth,
                 std::initializer_list<std::span<const int64_t>> others, const F& f) {
  const auto fit = [](std::span<const int64_t> numbers) {
    return std::ranges::all_of(numbers, [](int64_t n) { return std::abs(n) <= INT32_MAX / 4; });
  };
  const Combs<int64_t, kMaxRank - 1> general(shape, spine, teeth);
  if (shape.size() > 5 || general.count() > INT32_MAX || !fit(shape) ||
      !std::ranges::all_of(others, fit))
    return f(general);
  f(Combs<int32_t, 4>(shape, spine, teeth));
}

/// The strides of a tensor, as the Combs C need them.
template <class C>
struct CombStrides {
  using I = typename C::I;

  I of_axis[C::kAxes] = {};  ///< Of each cross axis.
  I of_spine;

  CombStrides(const C& combs, const Strides& strides)
      : of_spine(static_cast<I>(strides[combs.spine()])) {
    for (int i = 0; i < combs.axes(); ++i) of_axis[i] = static_cast<I>(strides[combs.axis_of(i)]);
  }

  /// The teeth of a comb in an array that has these strides.
  template <class T>
  __device__ Teeth<T> teeth_of(const C& combs, const typename C::Comb& comb, T* array) const {
    int64_t offset = int64_t{comb.position} * of_spine;
#pragma unroll
    for (int axis = 0; axis < C::kAxes; ++axis) offset += int64_t{comb.at[axis]} * of_axis[axis];
    return {array, offset, int64_t{of_spine} * combs.gap(), comb.teeth};
  }
};

}  // namespace tenon::detail::cuda
