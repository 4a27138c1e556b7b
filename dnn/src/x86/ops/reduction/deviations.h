#pragma once

#include "common/ops/reduction/variance.h"
#include "x86/simd/as_doubles.h"

// The inner loops of Variance and its gradient (see variance.cpp). They read f32 or f64, and
// compute in f64. Each is the vector form of something in common/ops/reduction/variance.h.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// Three arrays with an entry for each of some outputs. An output's entries are first its
/// Deviations, then its Estimate, and last its Slope, so each step overwrites the one before.
struct Triples {
  double* data;
  int64_t pitch;

  HWY_INLINE Triples operator+(int64_t outputs) const { return {data + outputs, pitch}; }
  HWY_INLINE std::array<double*, 3> arrays() const {
    return {data, data + pitch, data + 2 * pitch};
  }

  HWY_INLINE void copy_to(Triples other, int64_t count) const {
    for (int64_t i = 0; i < 3; ++i)
      std::copy_n(data + i * pitch, count, other.data + i * other.pitch);
  }
};

/// A matrix of terms. Each of its rows, or else each of its columns, belongs to one output.
template <class W>
struct TermBlock {
  const W* data;
  int64_t rows, width, pitch;
  bool has_output_for_each_row;

  /// Adds the terms to the Deviations of their outputs, which have their centers already.
  HWY_INLINE void add_to(Triples deviations) const {
    has_output_for_each_row ? add_rows(deviations) : add_columns(deviations);
  }

  /// Writes the gradient of each term to a matrix, which may be the block itself.
  HWY_INLINE void differentiate(Triples slopes, W* out, int64_t out_pitch) const {
    has_output_for_each_row ? differentiate_rows(slopes, out, out_pitch)
                            : differentiate_columns(slopes, out, out_pitch);
  }

 private:
  struct Sums {
    Doubles sum{}, squares{};

    HWY_INLINE void add(Doubles d) {
      sum = sum + d;
      squares = fma(d, d, squares);
    }
  };

  HWY_FLATTEN void add_rows(Triples deviations) const {
    const auto [centers, sums, squares] = deviations.arrays();
    // As in FoldLoops, a long row is read in several distant stretches at once.
    const int64_t rounds = width / (kStreams * kLanes<double>);
    const bool is_long = width >= 8192;
    const int64_t apart = (is_long ? rounds : 1) * kLanes<double>;
    const int64_t step = (is_long ? 1 : kStreams) * kLanes<double>;
    for (int64_t r = 0; r < rows; ++r) {
      const W* const row = data + r * pitch;
      const Doubles center = centers[r];
      std::array<Sums, kStreams> of{};
      for (Whole at{0}; at.i < rounds * step; at.i += step) {
        if (!is_long) prefetch_ahead(row + at.i, kStreams * kLanes<double>);
#pragma GCC unroll 4
        for (int64_t s = 0; s < kStreams; ++s)
          of[s].add(load_as_doubles(row + s * apart, at) - center);
      }
      const W* const rest = row + rounds * kStreams * kLanes<double>;
      for_lanes<double>(row + width - rest, [&](auto at) {
        of[0].add(within(at, load_as_doubles(rest, at) - center));
      });
      sums[r] += sum_of_lanes((of[0].sum + of[1].sum) + (of[2].sum + of[3].sum));
      squares[r] += sum_of_lanes((of[0].squares + of[1].squares) + (of[2].squares + of[3].squares));
    }
  }

  HWY_FLATTEN void add_columns(Triples deviations) const {
    const std::array<double*, 3> arrays = deviations.arrays();
    for_lanes<double>(width, [arrays, *this](auto at) {
      const auto [centers, sums, squares] = arrays;
      const Doubles center = load(centers, at);
      Sums own{load(sums, at), load(squares, at)};
      for (int64_t r = 0; r < rows; ++r) {
        prefetch(data + r * pitch + at.i, rows * pitch * int64_t{sizeof(W)});
        own.add(load_as_doubles(data + r * pitch, at) - center);
      }
      store(sums, at, own.sum);
      store(squares, at, own.squares);
    });
  }

  /// As Slope.
  struct Slopes {
    Doubles half_mean, scale, shift;

    template <class At>
    HWY_INLINE void apply(const W* x, At at, W* out) const {
      store_doubles(out, at, fma(load_as_doubles(x, at) * 0.5 - half_mean, scale, shift));
    }
  };

  HWY_FLATTEN void differentiate_rows(Triples slopes, W* out, int64_t out_pitch) const {
    const auto [half_means, scales, shifts] = slopes.arrays();
    for (int64_t r = 0; r < rows; ++r, out += out_pitch) {
      const Slopes own{half_means[r], scales[r], shifts[r]};
      const W* const row = data + r * pitch;
      const int64_t next_block = rows * pitch * int64_t{sizeof(W)};
      for_lanes<double>(width, [=](auto at) {
        prefetch(row + at.i, next_block);
        own.apply(row, at, out);
      });
    }
  }

  HWY_FLATTEN void differentiate_columns(Triples slopes, W* out, int64_t out_pitch) const {
    const std::array<double*, 3> arrays = slopes.arrays();
    for_lanes<double>(width, [arrays, out, out_pitch, *this](auto at) {
      const Slopes own{load(arrays[0], at), load(arrays[1], at), load(arrays[2], at)};
      for (int64_t r = 0; r < rows; ++r) {
        prefetch(data + r * pitch + at.i, rows * pitch * int64_t{sizeof(W)});
        own.apply(data + r * pitch, at, out + r * out_pitch);
      }
    });
  }
};

/// Joins the Deviations of all `parts` of `count` outputs, about their means. Those of a part are
/// `apart` from those of the last, and `terms_in(part)` is its count.
template <class TermsIn>
void merge_deviations(Triples first, int64_t parts, int64_t apart, int64_t count, double per_term,
                      const TermsIn& terms_in, Triples merged) {
  for_lanes<double>(count, [&](auto at) {
    const auto sums_about = [&](Doubles center) {
      Terms<double> total{Doubles(0)};
      for (int64_t part = 0; part < parts; ++part) {
        const auto [centers, sums, squares] = (first + part * apart).arrays();
        const Doubles gap = load(centers, at) - center;
        const Doubles sum = fma(gap, static_cast<double>(terms_in(part)), load(sums, at));
        total = {total.first + sum,
                 total.second + fma(gap, sum + load(sums, at), load(squares, at))};
      }
      return total;
    };
    const Doubles rough = load(first.data, at);
    const Doubles center = fma(sums_about(rough).first, per_term, rough);
    const Terms<double> total = sums_about(center);
    const auto [centers, sums, squares] = merged.arrays();
    store(centers, at, center);
    store(sums, at, total.first);
    store(squares, at, total.second);
  });
}

/// As Estimator::estimate, in place. Returns whether all the sums were finite.
inline bool deviations_to_estimates(const Estimator& estimator, Triples triples, int64_t count) {
  const std::array<double*, 3> arrays = triples.arrays();
  bool are_finite = true;
  for_lanes<double>(count, [&](auto at) {
    const Doubles center = load(arrays[0], at), sum = load(arrays[1], at);
    const Doubles gap = sum * estimator.per_term;
    const Doubles spread = load(arrays[2], at) - sum * gap;
    const auto is_finite = abs(spread) <= std::numeric_limits<double>::max();
    const Doubles none = Estimator::kNaN;
    const Doubles variance =
        select(is_finite, at_least(spread, Doubles(0)), none) * estimator.per_degree;
    const Doubles mean = select(is_finite, center + gap, none);
    store(arrays[0], at, estimator.root ? sqrt(variance) : variance);
    store(arrays[1], at, mean);
    store(arrays[2], at, gap - (mean - center));
    are_finite &= is_finite.all();
  });
  return are_finite;
}

/// As Estimator::slope, in place. `grad_mean` may be null.
inline void estimates_to_slopes(const Estimator& estimator, Triples triples, int64_t count,
                                const double* grad_dst, const double* grad_mean) {
  const std::array<double*, 3> arrays = triples.arrays();
  const double steepness = estimator.steepness();
  for_lanes<double>(count, [&](auto at) {
    const Doubles dst = load(arrays[0], at), mean = load(arrays[1], at), rest = load(arrays[2], at);
    Doubles scale = load(grad_dst, at) * steepness;
    if (estimator.root) scale = select(dst == 0, Doubles(0), scale / dst);
    const Doubles share = grad_mean != nullptr ? load(grad_mean, at) * estimator.per_term : 0;
    store(arrays[0], at, mean * 0.5);
    store(arrays[1], at, scale + scale);
    store(arrays[2], at, share - rest * scale);
  });
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
