#include "x86/engines/ranking/long_sort.h"

#include "x86/engines/ranking/stable_sort.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

constexpr int64_t kKeysInBatch = 512;
constexpr int64_t kBucketItems = 16384;
constexpr int64_t kMostSortBuckets = 1024;  // More would outnumber the lines of a core's cache.
constexpr int64_t kSamplesPerBucket = 32;
constexpr int kBinBits = 16;

int64_t buckets_for(int64_t count) {
  return std::clamp<int64_t>(count / kBucketItems, 1, kMostSortBuckets);
}

}  // namespace

template <class Key>
void read_items(const Keys<Key>& keys, int64_t first, int64_t count, Keyed<Key>* items) {
  std::array<Key, kKeysInBatch + kLanes<Key>> batch;
  for (int64_t done = 0; done < count; done += kKeysInBatch) {
    const int64_t size = std::min(kKeysInBatch, count - done);
    keys.read(first + done, size, batch.data());
    auto position = static_cast<typename Keyed<Key>::Position>(first + done);
    for (int64_t i = 0; i < size; ++i) items[done + i] = {position++, batch[i]};
  }
}

/// Cuts the range of the sampled keys into equal bins, and gives each bucket a run of bins with
/// about as many samples. Keys outside that range go with its ends.
template <class Key>
class LongSort<Key>::Splitters {
 public:
  Splitters(const LongSort& sort, const Keys<Key>& keys, int64_t count, int64_t buckets)
      : bucket_of_bin_(sort.bucket_of_bin_) {
    const int64_t samples = buckets * kSamplesPerBucket;
    const int64_t step = count / samples;
    for (int64_t i = 0; i < samples; ++i) {
      read_items(keys, i * step + i * 7919 % step, 1, sort.items_ + i);
    }
    const Keyed<Key>* const sample = sort_either_way(sort.items_, sort.items_ + samples, samples);
    // A few outliers must not stretch the bins.
    least_ = sample[kSamplesPerBucket / 2].key;
    greatest_ = sample[samples - kSamplesPerBucket / 2].key;
    shift_ = std::max(static_cast<int>(std::bit_width(distance(greatest_))) - kBinBits, 0);
    int64_t before = 0;
    for (Bits bin = 0; bin <= bin_of(greatest_); ++bin) {
      while (bin_of(sample[before].key) < bin) ++before;
      sort.bucket_of_bin_[bin] = static_cast<uint16_t>(before / kSamplesPerBucket);
    }
  }

  /// Calls `f(bucket, item)` for some of the keys, in order.
  template <class F>
  HWY_INLINE void for_each(const Keys<Key>& keys, int64_t begin, int64_t end, const F& f) const {
    const Splitters local = *this;
    std::array<Key, kKeysInBatch + kLanes<Key>> batch;
    std::array<uint32_t, kKeysInBatch> bins;
    for (int64_t first = begin; first < end; first += kKeysInBatch) {
      const int64_t size = std::min(kKeysInBatch, end - first);
      keys.read(first, size, batch.data());
      for (int64_t i = 0; i < size; ++i) bins[i] = static_cast<uint32_t>(local.bin_of(batch[i]));
#pragma GCC unroll 4
      for (int64_t i = 0; i < size; ++i) {
        f(local.bucket_of_bin_[bins[i]], Keyed<Key>{static_cast<Bits>(first + i), batch[i]});
      }
    }
  }

 private:
  using Bits = std::make_unsigned_t<Key>;

  Bits distance(Key key) const { return static_cast<Bits>(key) - static_cast<Bits>(least_); }
  HWY_INLINE Bits bin_of(Key key) const {
    return distance(std::min(std::max(key, least_), greatest_)) >> shift_;
  }

  const uint16_t* bucket_of_bin_;
  Key least_, greatest_;
  int shift_;
};

template <class Key>
LongSort<Key>::LongSort(int64_t size, const Device& device, Arena& arena)
    : device_(device),
      shares_(std::min<int64_t>(2 * device.info.threads, buckets_for(size))),
      near_items_(buckets_for(size) > 1 ? 2 * kBucketItems : 0),
      items_(arena.take<Keyed<Key>>(size)),
      near_spare_(arena.take<Keyed<Key>>(workers_for(device, buckets_for(size), 1) * near_items_)),
      far_spare_(arena.take<Keyed<Key>>(size)),
      places_(arena.take<int64_t>(shares_ * buckets_for(size))),
      starts_(arena.take<int64_t>(buckets_for(size) + 1)),
      bucket_of_bin_(arena.take<uint16_t>(buckets_for(size) > 1 ? 1 << kBinBits : 0)) {}

template <class Key>
void LongSort<Key>::deal(const Keys<Key>& keys, int64_t count, int64_t buckets) const {
  starts_[0] = 0;
  starts_[buckets] = count;
  if (buckets == 1) return read_items(keys, 0, count, items_);

  const Splitters splitters(*this, keys, count, buckets);
  const int64_t share = ceil_div(count, shares_);
  parallel_for(device_, count, share, [&](int64_t begin, int64_t end) {
    std::array<int64_t, kMostSortBuckets> counts{};
    splitters.for_each(keys, begin, end, [&](int64_t bucket, Keyed<Key>) { ++counts[bucket]; });
    std::copy_n(counts.begin(), buckets, places_ + begin / share * buckets);
  });
  for (int64_t bucket = 0, place = 0; bucket < buckets; ++bucket) {
    starts_[bucket] = place;
    for (int64_t i = 0; i < ceil_div(count, share); ++i) {
      place += std::exchange(places_[i * buckets + bucket], place);
    }
  }
  parallel_for(device_, count, share, [&](int64_t begin, int64_t end) {
    std::array<Keyed<Key>*, kMostSortBuckets> next;
    for (int64_t i = 0; i < buckets; ++i) next[i] = items_ + places_[begin / share * buckets + i];
    splitters.for_each(keys, begin, end, [&](int64_t bucket, Keyed<Key> item) {
      prefetch(next[bucket], kLine);  // There are too many streams for the hardware to follow.
      *next[bucket]++ = item;
    });
  });
}

template <class Key>
void LongSort<Key>::run(const Keys<Key>& keys, int64_t count, Emit emit) const {
  const int64_t buckets = buckets_for(count);
  deal(keys, count, buckets);
  parallel_work(device_, buckets, 1, [&](int worker, int64_t bucket, int64_t /*end*/) {
    const int64_t first = starts_[bucket];
    const int64_t size = starts_[bucket + 1] - first;
    Keyed<Key>* const spare =
        size <= near_items_ ? near_spare_ + worker * near_items_ : far_spare_ + first;
    emit(first, {sort_either_way(items_ + first, spare, size), static_cast<size_t>(size)});
  });
}

template <class Key>
std::span<const Keyed<Key>> LongSort<Key>::sorted(const Keys<Key>& keys, int64_t count) const {
  run(keys, count, [&](int64_t first, std::span<const Keyed<Key>> items) {
    if (items.data() != items_ + first) std::copy(items.begin(), items.end(), items_ + first);
  });
  return {items_, static_cast<size_t>(count)};
}

template void read_items(const Keys<int32_t>&, int64_t, int64_t, Keyed<int32_t>*);
template void read_items(const Keys<int64_t>&, int64_t, int64_t, Keyed<int64_t>*);
template class LongSort<int32_t>;
template class LongSort<int64_t>;

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
