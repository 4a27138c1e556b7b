#pragma once

#include <mutex>
#include <optional>

#include "common/ops/selection/unique.h"
#include "x86/engines/ranking/keys.h"
#include "x86/simd/writer.h"

// Unique without a sort, for integers in a narrow range, such as tokens or labels.
//
// A first pass finds the least and the greatest value, and gives up as soon as they prove too far
// apart. A second counts each value in a table with a bin for each integer of the range; every
// thread has a table of its own, and they are added up. Walking the bins in order then gives the
// sorted values and their counts, and each count is replaced with the value's place among the
// results. A third pass looks each element up in that table, to write the inverse.
//
// All three passes read the input in order, and only the table is accessed at random. It may have a
// bin for every four elements, up to 2^20, so that clearing and walking it stay cheap.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// Holds the tables. Elements are read as integer keys: see engines/ranking/keys.h.
template <class Key>
class Tally {
 public:
  Tally(const Ranking& problem, const Device& device, Arena& arena)
      : size_(problem.k),
        bins_(is_float(problem.dtype) || problem.dtype == DType::boolean || size_ > UINT32_MAX
                  ? 0
                  : std::min<int64_t>(size_ / 4, 1 << 20)),
        share_(std::max(ceil_div(size_, device.info.threads), kTaskBytes / 4)),
        tables_(arena.take<uint32_t>(ceil_div(size_, share_), bins_)) {}

  /// Returns how many distinct values there are. If the method does not suit the dtype or the
  /// range, it returns nothing, and has not touched the outputs.
  std::optional<int64_t> run(const Call<Unique>& call) const {
    if (bins_ == 0) return std::nullopt;
    const Keys<Key> keys(call.in.src.data, 1, call.problem.dtype, call.problem.direction);
    const auto [least, bins] = range_of(call.device, keys);
    if (bins == 0) return std::nullopt;
    count(call.device, keys, least, bins);
    const int64_t total = bins - std::count(tables_, tables_ + bins, 0);
    call.size_outputs([&] { return total; });
    number(call, keys, least, bins);

    parallel_for(call.device, size_, kTaskBytes / 4,
                 [&, lowest = least](int64_t begin, int64_t end) {
                   Writer writer(call.out.inverse, begin);
                   for_each_batch(keys, begin, end, [&](const Key* batch, int64_t size) {
                     int64_t* HWY_RESTRICT const out = writer.next<int64_t>();
                     for (int64_t i = 0; i < size; ++i) out[i] = tables_[batch[i] - lowest];
                     writer.commit(8 * size);
                     return true;
                   });
                 });
    return total;
  }

 private:
  using Bits = std::make_unsigned_t<Key>;

  /// Calls `f(keys, count)` for as long as it returns true.
  template <class F>
  static HWY_INLINE void for_each_batch(const Keys<Key>& keys, int64_t begin, int64_t end,
                                        const F& f) {
    constexpr int64_t kBatch = 256;
    std::array<Key, kBatch + kLanes<Key>> batch;
    for (int64_t first = begin; first < end; first += kBatch) {
      const int64_t size = std::min(kBatch, end - first);
      keys.read(first, size, batch.data());
      if (!f(batch.data(), size)) return;
    }
  }

  /// The least key and the bins from there, or 0 of them as soon as they prove too many.
  std::pair<Key, int64_t> range_of(const Device& device, const Keys<Key>& keys) const {
    struct Range {
      Key least = std::numeric_limits<Key>::max(), greatest = std::numeric_limits<Key>::min();
      Bits width() const { return static_cast<Bits>(greatest) - static_cast<Bits>(least); }
    };
    const auto fits = [&](const Range& range) { return range.width() < static_cast<Bits>(bins_); };
    Range all;
    std::mutex mutex;
    parallel_for(device, size_, share_, [&](int64_t begin, int64_t end) {
      Range own;
      for_each_batch(keys, begin, end, [&](const Key* batch, int64_t size) {
        Range range = own;
        for (int64_t i = 0; i < size; ++i) {
          range.least = std::min(range.least, batch[i]);
          range.greatest = std::max(range.greatest, batch[i]);
        }
        return fits(own = range);
      });
      const std::lock_guard lock(mutex);
      all = {std::min(all.least, own.least), std::max(all.greatest, own.greatest)};
    });
    return {all.least, fits(all) ? static_cast<int64_t>(all.width()) + 1 : 0};
  }

  /// Leaves the counts in the first table.
  void count(const Device& device, const Keys<Key>& keys, Key least, int64_t bins) const {
    parallel_for(device, size_, share_, [&](int64_t begin, int64_t end) {
      uint32_t* HWY_RESTRICT const table = tables_ + begin / share_ * bins_;
      std::fill_n(table, bins, 0);
      for_each_batch(keys, begin, end, [table, least](const Key* batch, int64_t size) {
        for (int64_t i = 0; i < size; ++i) ++table[batch[i] - least];
        return true;
      });
    });
    parallel_for(device, bins, kTaskBytes / 16, [&](int64_t begin, int64_t end) {
      for (int64_t table = 1; table < ceil_div(size_, share_); ++table) {
        for (int64_t bin = begin; bin < end; ++bin) tables_[bin] += tables_[table * bins_ + bin];
      }
    });
  }

  /// Writes the values and their counts, and replaces each count with the value's number.
  void number(const Call<Unique>& call, const Keys<Key>& keys, Key least, int64_t bins) const {
    uint32_t next = 0;
    for (int64_t bin = 0; bin < bins; ++bin) {
      if (tables_[bin] == 0) continue;
      if (next < call.out.values.layout.numel()) {
        const Keyed<Key> item{0, static_cast<Key>(least + bin)};
        keys.write(&item, 1, call.out.values.data, nullptr, next, 1);
        call.out.counts.as<int64_t>()[next] = tables_[bin];
      }
      tables_[bin] = next++;
    }
  }

  int64_t size_, bins_, share_;
  uint32_t* tables_;
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
