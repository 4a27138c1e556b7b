#include "x86/indexing/histogram.h"

#include "x86/indexing/index_range.h"
#include "x86/writer.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

constexpr int64_t kValuesPerTable = 1 << 15;  // Fewer are not worth a thread.

/// Checks a batch with vectors while it comes into the cache, then counts it with no branches.
template <class Index, class Counter>
bool tally(const Index* values, int64_t size, int64_t bins, Counter* HWY_RESTRICT counters) {
  constexpr int64_t kBatch = 256;
  for (int64_t first = 0; first < size; first += kBatch) {
    const int64_t last = std::min(first + kBatch, size);
    if (!all_between(values + first, last - first, 0, bins - 1)) return false;
#pragma GCC unroll 8
    for (int64_t i = first; i < last; ++i) ++counters[values[i]];
  }
  return true;
}

int64_t tables_for(int64_t size, int64_t bins, int threads) {
  const int64_t useful = std::min<int64_t>(threads, size / std::max(bins, kValuesPerTable));
  // No table may see so many values that a counter could overflow.
  return useful == 0 ? 0 : std::max(useful, ceil_div(size, UINT32_MAX));
}

}  // namespace

Histogram::Histogram(int64_t size, int64_t bins, const Device& device, Arena& arena)
    : bins_(bins),
      pitch_(ceil_div(bins, 32) * 32),  // Tables share no pair of cache lines.
      tables_(tables_for(size, bins, device.info.threads)),
      counters_(arena.take<uint32_t>(tables_ * pitch_)) {}

template <class Index>
bool Histogram::count(const Device& device, const Index* values, int64_t size, int64_t* dst) const {
  if (tables_ == 0 || size < kValuesPerTable) {
    parallel_fill<int64_t>(device, dst, bins_, 0);
    return tally(values, size, bins_, dst);
  }
  const int64_t share = ceil_div(size, tables_);
  const bool valid = parallel_all(device, size, share, [&](int64_t begin, int64_t end) {
    uint32_t* const table = counters_ + begin / share * pitch_;
    std::fill_n(table, bins_, 0);
    return tally(values + begin, end - begin, bins_, table);
  });
  const int64_t used = ceil_div(size, share);
  parallel_for(device, bins_, kTaskBytes / 16, [&](int64_t begin, int64_t end) {
    std::copy(counters_ + begin, counters_ + end, dst + begin);
    for (int64_t table = 1; table < used; ++table) {
      const uint32_t* const counters = counters_ + table * pitch_;
      for (int64_t bin = begin; bin < end; ++bin) dst[bin] += counters[bin];
    }
  });
  return valid;
}

template bool Histogram::count(const Device&, const int32_t*, int64_t, int64_t*) const;
template bool Histogram::count(const Device&, const int64_t*, int64_t, int64_t*) const;

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
