#include "x86/engines/histogram/histogram.h"

#include "x86/simd/index_range.h"
#include "x86/simd/writer.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

constexpr int64_t kValuesPerTable = 1 << 15;  // Fewer are not worth a thread.
constexpr int64_t kBinsInTask = 4096;

/// Adds values[begin:end] to `counters`. Returns false at a value outside the bins, unless such
/// values are to be skipped.
template <class Index, class Weight, class Counter>
bool tally(const Index* values, int64_t begin, int64_t end, Bounds bounds, const Weight* weights,
           int64_t bins, Counter* HWY_RESTRICT counters) {
  constexpr int64_t kBatch = 256;
  const auto add = [=](int64_t i) {
    if constexpr (std::is_integral_v<Weight>) {
      ++counters[values[i]];
    } else {
      counters[values[i]] += weights[i];
    }
  };
  for (int64_t first = begin; first < end; first += kBatch) {
    const int64_t last = std::min(first + kBatch, end);
    if (all_between(values + first, last - first, 0, bins - 1)) {
#pragma GCC unroll 8
      for (int64_t i = first; i < last; ++i) add(i);
      continue;
    }
    if (bounds != Bounds::skip) return false;
    for (int64_t i = first; i < last; ++i) {
      if (is_inside(values[i], bins)) add(i);
    }
  }
  return true;
}

int64_t tables_for(int64_t size, int64_t bins, int64_t wanted) {
  const int64_t useful = std::min(wanted, size / std::max(bins, kValuesPerTable));
  // No table may see so many values that a counter could overflow.
  return useful == 0 ? 0 : std::max(useful, ceil_div(size, UINT32_MAX));
}

}  // namespace

// The rounding of sums depends on the shares, so those must not depend on the threads.
template <class Total>
Histogram<Total>::Histogram(int64_t size, int64_t bins, const Device& device, Arena& arena)
    : bins_(bins),
      pitch_(ceil_div(bins, 32) * 32),  // Tables share no pair of cache lines.
      tables_(std::is_integral_v<Total> ? tables_for(size, bins, device.info.threads)
                                        : std::max<int64_t>(tables_for(size, bins, 32), 1)),
      counters_(arena.take<Counter>(tables_, pitch_)) {}

template <class Total>
bool Histogram<Total>::run(const Device& device, IndexArray values, int64_t begin, int64_t end,
                           Bounds bounds, const Total* weights, Total* dst) const {
  const auto tally_into = [&](auto* counters, int64_t first, int64_t last) {
    return values.visit([&](const auto* typed) {
      return tally(typed, first, last, bounds, weights, bins_, counters);
    });
  };
  const int64_t size = end - begin;
  if (size == 0 || (std::is_integral_v<Total> && (tables_ == 0 || size < kValuesPerTable))) {
    parallel_fill<Total>(device, dst, bins_, 0);
    return tally_into(dst, begin, end);
  }
  const int64_t share = ceil_div(size, tables_);
  const bool valid = parallel_all(device, size, share, [&](int64_t first, int64_t last) {
    Counter* const table = counters_ + first / share * pitch_;
    std::fill_n(table, bins_, 0);
    return tally_into(table, begin + first, begin + last);
  });
  const int64_t used = ceil_div(size, share);
  parallel_for(device, bins_, kBinsInTask, [&](int64_t first, int64_t last) {
    std::array<std::conditional_t<std::is_integral_v<Total>, int64_t, double>, kBinsInTask> totals;
    std::copy(counters_ + first, counters_ + last, totals.begin());
    for (int64_t table = 1; table < used; ++table) {
      const Counter* const counters = counters_ + table * pitch_ + first;
      for (int64_t i = 0; i < last - first; ++i) totals[i] += counters[i];
    }
    std::copy_n(totals.begin(), last - first, dst + first);
  });
  return valid;
}

template class Histogram<int64_t>;
template class Histogram<float>;
template class Histogram<double>;

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
