#pragma once

#include <span>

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

/// Where the first `count` teeth of a comb lie in one array.
template <class T>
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
    for_each_strided<kMost>(array, offset, stride, count, [&](int k, T& at) { values[k] = at; });
    return values;
  }

  __device__ void store(const Values& values) const {
    for_each_strided<kMost>(array, offset, stride, count, [&](int k, T& at) { at = values[k]; });
  }
};

/// For each tooth, a sum over several combs of floats.
template <class T>
class ToothSums {
 public:
  __device__ void add(const Teeth<const T>& teeth) {
    const auto terms = teeth.load();
#pragma unroll
    for (int k = 0; k < kTeeth<T>; ++k) sums_[k] += widen(terms[k]);
  }

  __device__ void store(const Teeth<T>& teeth) const {
    typename Teeth<T>::Values rounded;
#pragma unroll
    for (int k = 0; k < kTeeth<T>; ++k) rounded[k] = narrow<T>(sums_[k]);
    teeth.store(rounded);
  }

 private:
  Wide<T> sums_[kTeeth<T>] = {};
};

/// Cuts a non-empty shape into combs along one of its axes, the spine. Positions are counted in I.
template <class Index, int kRank>
class Combs {
 public:
  using I = Index;
  static constexpr int kAxes = kRank;

  struct Comb {
    I at[kAxes];  ///< The coordinates that its teeth share. That on the spine is 0.
    I position;   ///< Of the first tooth, on the spine.
    int teeth;    ///< Near the end of the spine it has fewer, or none.
  };

  /// Axes of extent 1 follow those of `shape`, to make up the number.
  Combs(const Shape& shape, int teeth)
      : rank_(shape.size()),
        spine_(spine_for(shape, teeth)),
        teeth_(teeth),
        length_(static_cast<I>(shape[spine_])) {
    for (int axis = shape.size() - 1; axis >= 0; --axis) {
      int64_t threads = shape[axis];
      if (axis == spine_) {
        // Where the axes inside the spine are short, threads also fill the gaps between teeth.
        const int64_t wanted = std::min(ceil_div(kNeighbours, count_), ceil_div(threads, teeth));
        gap_bits_ = std::bit_width(static_cast<uint64_t>(wanted - 1));
        threads = ceil_div(threads, teeth * gap()) * gap();
      }
      by_threads_[axis] = Divider<U>(threads);
      count_ *= threads;
    }
  }

  /// Whether an axis is one that only makes up the number, and is worth a branch to skip.
  __device__ bool skips(int axis) const { return kAxes > 4 && axis >= rank_; }
  TENON_HOST_DEVICE int spine() const { return spine_; }
  TENON_HOST_DEVICE int64_t count() const { return count_; }
  /// The positions from one tooth to the next.
  TENON_HOST_DEVICE I gap() const { return I{1} << gap_bits_; }

  /// How many of `teeth` teeth lie within `length` positions, counted from the first tooth.
  __device__ int teeth_within(I length, int teeth) const {
    return static_cast<int>(std::min<I>((length + gap() - 1) >> gap_bits_, teeth));
  }

  __device__ Comb operator[](int64_t number) const {
    auto rest = static_cast<U>(number);
    Comb comb{};
#pragma unroll
    for (int axis = kAxes - 1; axis >= 0; --axis) {
      if (skips(axis)) continue;
      const auto at = static_cast<I>(axis > 0 ? by_threads_[axis].split(rest) : rest);
      comb.at[axis] = axis == spine_ ? 0 : at;
      comb.position = axis == spine_ ? at : comb.position;
    }
    comb.position += (comb.position & -gap()) * (teeth_ - 1);
    comb.teeth = teeth_within(length_ - comb.position, teeth_);
    return comb;
  }

 private:
  using U = std::make_unsigned_t<I>;

  /// At least this many threads in a row take neighbouring elements, if the shape allows.
  static constexpr int64_t kNeighbours = 64;

  /// The outermost axis that can fill a comb, or else the longest.
  static int spine_for(const Shape& shape, int64_t teeth) {
    const auto filled = [&](int64_t extent) { return std::min(extent, teeth); };
    return static_cast<int>(std::ranges::max_element(shape, {}, filled) - shape.begin());
  }

  int rank_, spine_, teeth_, gap_bits_ = 0;
  I length_;
  int64_t count_ = 1;
  Divider<U> by_threads_[kAxes];
};

/// Calls `f(combs)` with Combs of up to four axes that count in 32 bits, if those suffice, or else
/// with ones for any shape. `others` are all the other extents and strides that the caller keeps in
/// I. Offsets always have 64 bits, so the tensors themselves may be larger.
template <class F>
void visit_combs(const Shape& shape, int teeth,
                 std::initializer_list<std::span<const int64_t>> others, const F& f) {
  const auto fit = [](std::span<const int64_t> numbers) {
    return std::ranges::all_of(numbers, [](int64_t n) { return std::abs(n) <= INT32_MAX / 4; });
  };
  const Combs<int64_t, kMaxRank> general(shape, teeth);
  if (shape.size() > 4 || general.count() > INT32_MAX || !fit(shape) ||
      !std::ranges::all_of(others, fit))
    return f(general);
  f(Combs<int32_t, 4>(shape, teeth));
}

/// The strides of a tensor, as the Combs C need them.
template <class C>
struct CombStrides {
  using I = typename C::I;

  I of_axis[C::kAxes] = {};
  I of_spine;

  CombStrides(const C& combs, const Strides& strides)
      : of_spine(static_cast<I>(strides[combs.spine()])) {
    for (int axis = 0; axis < strides.size(); ++axis) of_axis[axis] = static_cast<I>(strides[axis]);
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
