#pragma once

#include "common/ops/selection/scanning.h"
#include "cuda/device/addresses.cuh"
#include "cuda/device/vectors.cuh"

// What the kernels of scans.cuh scan is given by a job, which is a struct with these members:
//
//   using Summary = S;                                see scanning.h
//   ScanOrder order;
//   void load(const ScanPlaces&, S (&)[n]) const;     the summary of each element alone
//   void store(const ScanPlaces&, const S (&)[n]) const;

namespace tenon::detail::cuda {

/// Evenly spaced elements of a line, which one thread takes.
struct ScanPlaces {
  int64_t offset, stride;
  int count;
  bool starts_line;  ///< Whether the first of them is the first that is scanned.

  /// Calls `f(k, element)` for each of them, of which there are at most kCount.
  template <int kCount, class T, class F>
  __device__ void for_each(T* array, const F& f) const {
    for_each_strided<kCount>(array, offset, stride, count, f);
  }
};

/// Places along a line are counted in the order of scanning, which hides `reverse` from the
/// kernels.
struct ScanOrder {
  Lines lines;
  bool reverse, exclusive;

  /// The places first, first + step, ... of a line, as far as it has them.
  template <int kCount>
  __device__ ScanPlaces places(int64_t line, int64_t first, int step) const {
    const int left = static_cast<int>(std::clamp<int64_t>(lines.length - first, 0, kCount * step));
    return {lines.start(line) + (reverse ? lines.length - 1 - first : first) * lines.inner,
            (reverse ? -step : step) * lines.inner,
            line < lines.count() ? (left + step - 1) / step : 0, first == 0};
  }
};

/// The job that scans src into dst. The switch on the dtype is taken once for a whole array of
/// values, not for each.
template <class S>
struct TensorScan {
  using Summary = S;
  using W = decltype(value_of(S{}));
  /// Whether dst may be narrower than W.
  static constexpr bool kNarrows = sizeof(W) == 4 || std::is_same_v<S, RunningProduct<double>>;

  ScanOrder order;
  const void* src;
  void* dst;
  DType src_dtype, dst_dtype;

  TensorScan(const Scanning& problem, const void* from, void* to)
      : order{problem.lines, problem.reverse, problem.exclusive},
        src(from),
        dst(to),
        src_dtype(problem.src_dtype),
        dst_dtype(problem.dst_dtype) {}

  template <int kCount>
  __device__ void load(const ScanPlaces& at, S (&values)[kCount]) const {
    visit_scanned<W>(src_dtype, [&]<class T>(T) {
      T loaded[kCount] = {};
      at.for_each<kCount>(static_cast<const T*>(src),
                          [&](int k, T element) { loaded[k] = element; });
#pragma unroll
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): an i8 is a number.
      for (int k = 0; k < kCount; ++k) values[k] = S(static_cast<W>(widen(loaded[k])));
    });
  }

  template <int kCount>
  __device__ void store(const ScanPlaces& at, const S (&values)[kCount]) const {
    visit_scanned<W>(dst_dtype, [&]<class T>(T) {
      if constexpr (!std::is_same_v<T, Flag> && (kNarrows || sizeof(T) == 8)) {
        at.for_each<kCount>(static_cast<T*>(dst), [&](int k, T& element) {
          element = narrow<T>(static_cast<Wide<T>>(value_of(values[k])));
        });
      }
    });
  }
};

}  // namespace tenon::detail::cuda
