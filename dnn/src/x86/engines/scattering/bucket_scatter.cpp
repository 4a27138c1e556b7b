#include <bitset>

#include "x86/engines/ranking/stable_sort.h"
#include "x86/engines/scattering/scattering.h"
#include "x86/engines/scattering/updates.h"
#include "x86/simd/index_range.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

constexpr int64_t kMostInChunk = 8192;
constexpr int64_t kMostBuckets = 128;
constexpr int64_t kHotSlots = 32;
constexpr int64_t kColumnsInTask = 4096;

/// Its high bits depend on all of `value`.
HWY_INLINE uint64_t scramble(int64_t value) {
  return static_cast<uint64_t>(value) * 0x9e3779b97f4a7c15;
}

/// Orders entries by bucket, stably. It splits them between the lower and the upper half of the
/// buckets, and then splits each half again. A counting sort would be slower here: with so few
/// counters, each increment would wait for the store of the one before.
struct BucketOrder {
  int64_t *entries, *spare;
  uint16_t* ends;
  int64_t buckets;
  int64_t table;    ///< Its address.
  int region_bits;  ///< Slices that start in one aligned region of memory share a bucket.

  /// For entries begin..end-1, which belong to buckets low..high-1.
  void split(int64_t begin, int64_t end, int64_t low, int64_t high) const {
    if (high - low == 1) {
      ends[low] = static_cast<uint16_t>(end);
      return;
    }
    const int64_t middle = (low + high) / 2;
    const uint64_t boundary = UINT64_MAX / buckets * middle;
    const int64_t origin = table;
    const int shift = region_bits;
    int64_t* below = entries + begin;
    int64_t* above = spare;
    for (const int64_t entry : std::span(entries + begin, entries + end)) {
      const int64_t is_below =
          scramble((origin + UpdateFold::offset_of(entry)) >> shift) < boundary ? 1 : 0;
      *below = *above = entry;
      below += is_below;
      above += 1 - is_below;
    }
    std::copy(spare, above, below);
    split(begin, below - entries, low, middle);
    split(below - entries, end, middle, high);
  }
};

}  // namespace

/// Finds the hot slices, which are those that take at least 1 / kHotSlots of a fixed sample of the
/// updates. Each gets a slot, which is its number among the partial results of a chunk.
class BucketScatter::HotSlices {
 public:
  HotSlices(const Scattering& problem, IndexArray index, bool wanted) {
    if (!wanted) return;
    std::array<int64_t, 8 * kHotSlots> sample;
    const int64_t step = problem.count() / std::ssize(sample);
    for (int64_t i = 0; i < std::ssize(sample); ++i) {
      const auto jitter = static_cast<int64_t>((scramble(i) >> 20) % step);
      resolve_updates(problem, index, i * step + jitter, 1, &sample[i]);
    }
    std::bitset<256> taken;
    std::sort(sample.begin(), sample.end());
    for (auto run = sample.begin(), end = run; run != sample.end(); run = end) {
      end = std::upper_bound(run, sample.end(), *run);
      // Of two that collide, one stays cold: that costs only time.
      if (end - run < 8 || *run == kOutside || taken[scramble(*run) >> 56]) continue;
      taken[scramble(*run) >> 56] = true;
      slots_[scramble(*run) >> 56] = static_cast<uint8_t>(size_);
      offsets_[size_++] = *run;
    }
  }

  int64_t size() const { return size_; }
  int64_t offset_in(int64_t slot) const { return offsets_[slot]; }
  /// The only slot that may hold this offset.
  int64_t slot_for(int64_t offset) const { return slots_[scramble(offset) >> 56]; }

 private:
  std::array<uint8_t, 256> slots_{};
  std::array<int64_t, kHotSlots> offsets_{};
  int64_t size_ = 0;
};

/// A run of evenly spaced elements of every slice.
struct BucketScatter::Columns {
  int64_t first, table_bytes, width;
};

BucketScatter::BucketScatter(const Scattering& problem, const Device& device, Arena& arena)
    : problem_(problem),
      device_(device),
      update_bytes_(problem.is_idle() ? 1 : problem.slice.size * size_of(problem.update_dtype)),
      partial_bytes_(update_bytes_ / size_of(problem.update_dtype) *
                     size_of(problem.partial_dtype())),
      chunk_(std::clamp(4 * kTaskBytes / update_bytes_, 16 * kHotSlots, kMostInChunk)),
      chunks_(problem.is_idle() ? 0 : ceil_div(problem.count(), chunk_)),
      buckets_(chunks_ > 1 ? std::min<int64_t>(device.info.threads, kMostBuckets) : 1),
      hot_slots_(chunks_ > 3 ? kHotSlots : 0),
      entries_(arena.take<int64_t>(chunks_ > 0 ? problem.count() : 0)),
      ends_(arena.take<uint16_t>(chunks_ * buckets_)),
      touched_(arena.take<uint32_t>(chunks_)),
      partials_(arena.take<uint8_t>((chunks_ + 1) * hot_slots_ * partial_bytes_)) {
  if (chunks_ == 0 || !accumulates_apart(problem)) return;
  group_starts_ = arena.take<int64_t>(buckets_ + 1);
  groups_ = arena.take<Keyed<int64_t>>(2 * problem.count());
}

std::span<const int64_t> BucketScatter::entries_of(int64_t chunk, int64_t bucket) const {
  const uint16_t* const ends = ends_ + chunk * buckets_;
  const int64_t* const entries = entries_ + chunk * chunk_;
  return {entries + (bucket == 0 ? 0 : ends[bucket - 1]), entries + ends[bucket]};
}

uint8_t* BucketScatter::partials_of(int64_t chunk) const {
  return partials_ + chunk * hot_slots_ * partial_bytes_;
}

/// The first step, for one chunk: folds its hot updates into its partial results, and orders the
/// others by bucket. Returns whether every tuple of the chunk is inside the table.
bool BucketScatter::deal(const ScatterTensors& tensors, const HotSlices& hot, int64_t chunk) const {
  const int64_t first = chunk * chunk_;
  const int64_t count = std::min(chunk_, problem_.count() - first);
  std::array<int64_t, kMostInChunk> offsets;
  const bool inside = resolve_updates(problem_, tensors.index, first, count, offsets.data());

  const int64_t all = make_entries(offsets.data(), count, inside && problem_.padding < 0);

  // The hot entries are set apart and the others close up, with no branch to mispredict.
  std::array<int64_t, kMostInChunk> apart;
  int64_t cold = hot.size() > 0 ? 0 : all;
  uint32_t touched = 0;
  for (int64_t i = cold, pitch = partial_bytes_; i < all; ++i) {
    const int64_t entry = offsets[i];
    const int64_t slot = hot.slot_for(UpdateFold::offset_of(entry));
    const uint32_t is_hot = hot.offset_in(slot) == UpdateFold::offset_of(entry) ? 1 : 0;
    apart[i - cold] = UpdateFold::entry(slot * pitch, UpdateFold::position_of(entry));
    offsets[cold] = entry;
    touched |= is_hot << slot;
    cold += 1 - is_hot;
  }
  touched_[chunk] = touched;
  if (touched != 0) {
    const DType dtype = problem_.partial_dtype();
    const uint8_t* const updates =
        static_cast<const uint8_t*>(tensors.updates) + first * update_bytes_;
    fill_neutral(problem_.reduction, dtype, partials_of(chunk), hot.size() * problem_.slice.size);
    UpdateFold(problem_.reduction, dtype, problem_.update_dtype)(
        {partials_of(chunk), 1, updates, update_bytes_, problem_.slice.size},
        {apart.data(), static_cast<size_t>(all - cold)});
  }

  // A core also fetches lines near those that it needs, so regions are pages if there are enough.
  const int64_t bytes = (problem_.highest - problem_.lowest) * problem_.element_size;
  const int bits =
      std::clamp<int>(std::bit_width(static_cast<uint64_t>(bytes / buckets_ / 64)), 7, 12);
  const BucketOrder order{offsets.data(),
                          apart.data(),
                          ends_ + chunk * buckets_,
                          buckets_,
                          static_cast<int64_t>(address_of(tensors.table)),
                          bits};
  order.split(0, cold, 0, buckets_);
  std::copy_n(offsets.data(), cold, entries_ + first);
  return inside;
}

void BucketScatter::apply(const ScatterTensors& tensors, int64_t bucket,
                          const Columns& columns) const {
  const UpdateFold fold(problem_.reduction, problem_.table_dtype, problem_.update_dtype);
  const uint8_t* const updates =
      static_cast<const uint8_t*>(tensors.updates) + columns.first * size_of(problem_.update_dtype);
  for (int64_t chunk = 0; chunk < chunks_; ++chunk) {
    fold({static_cast<uint8_t*>(tensors.table) + columns.table_bytes, problem_.slice.inner_stride(),
          updates + chunk * chunk_ * update_bytes_, update_bytes_, columns.width},
         entries_of(chunk, bucket));
  }
}

void BucketScatter::group_by_slice() const {
  group_starts_[0] = 0;
  for (int64_t bucket = 0; bucket < buckets_; ++bucket) {
    int64_t& end = group_starts_[bucket + 1] = group_starts_[bucket];
    for (int64_t chunk = 0; chunk < chunks_; ++chunk) end += std::ssize(entries_of(chunk, bucket));
  }
  parallel_for(device_, buckets_, 1, [&](int64_t bucket, int64_t /*end*/) {
    Keyed<int64_t>* const items = groups_ + group_starts_[bucket];
    int64_t count = 0;
    for (int64_t chunk = 0; chunk < chunks_; ++chunk) {
      for (const int64_t entry : entries_of(chunk, bucket)) {
        const uint64_t position = chunk * chunk_ + UpdateFold::position_of(entry);
        items[count++] = {position, UpdateFold::offset_of(entry)};
      }
    }
    sort_stably(items, items + problem_.count(), count);
  });
}

/// Sums the updates of a few slices at a time in f32, and folds the sums into the table.
void BucketScatter::apply_groups(const ScatterTensors& tensors, int64_t bucket,
                                 const Columns& columns) const {
  constexpr int64_t kBatch = 512;
  constexpr int kPositionBits = 48;  // Offsets into the sums are small, and positions are not.
  std::array<float, kColumnsInTask> sums;
  std::array<int64_t, kBatch> into_sums;
  std::array<int64_t, kBatch> into_table;
  const int64_t pitch = columns.width * int64_t{sizeof(float)};
  const UpdateFold::Rows to_sums{
      reinterpret_cast<uint8_t*>(sums.data()),
      1,
      static_cast<const uint8_t*>(tensors.updates) + columns.first * problem_.element_size,
      update_bytes_,
      columns.width,
      kPositionBits};
  const UpdateFold::Rows to_table{static_cast<uint8_t*>(tensors.table) + columns.table_bytes,
                                  problem_.slice.inner_stride(), to_sums.table, pitch,
                                  columns.width};
  const UpdateFold sum(problem_.reduction, DType::f32, problem_.update_dtype);
  const UpdateFold store(problem_.reduction, problem_.table_dtype, DType::f32);

  const Keyed<int64_t>* item = groups_ + group_starts_[bucket];
  const Keyed<int64_t>* const end = groups_ + group_starts_[bucket + 1];
  const int64_t most = std::min({kColumnsInTask / columns.width, kBatch, end - item});
  while (item != end) {
    fill_neutral(problem_.reduction, DType::f32, sums.data(), most * columns.width);
    size_t pending = 0;
    int64_t slices = 0;
    for (; item != end && slices < most; ++slices) {
      const int64_t offset = item->key;
      into_table[slices] = UpdateFold::entry(offset, slices);
      for (; item != end && item->key == offset; ++item) {
        if (pending == kBatch) sum(to_sums, {into_sums.data(), std::exchange(pending, 0)});
        into_sums[pending++] = UpdateFold::entry(slices * pitch, item->position, kPositionBits);
        prefetch(to_sums.source, item->position * update_bytes_);
      }
    }
    sum(to_sums, {into_sums.data(), pending});
    store(to_table, {into_table.data(), static_cast<size_t>(slices)});
  }
}

void BucketScatter::apply_hot(const ScatterTensors& tensors, const HotSlices& hot,
                              const Columns& columns) const {
  const DType dtype = problem_.partial_dtype();
  const int64_t skipped = columns.first * size_of(dtype);
  uint8_t* const totals = partials_of(chunks_) + skipped;
  std::array<int64_t, kHotSlots> entries;
  for (int64_t slot = 0; slot < hot.size(); ++slot) {
    fill_neutral(problem_.reduction, dtype, totals + slot * partial_bytes_, columns.width);
  }
  const UpdateFold merge(problem_.reduction, dtype, dtype);
  for (int64_t chunk = 0; chunk < chunks_; ++chunk) {
    size_t count = 0;
    for (uint32_t slots = touched_[chunk]; slots != 0; slots &= slots - 1) {
      const int64_t slot = std::countr_zero(slots);
      entries[count++] = UpdateFold::entry(slot * partial_bytes_, slot);
    }
    merge({totals, 1, partials_of(chunk) + skipped, partial_bytes_, columns.width},
          {entries.data(), count});
  }
  for (int64_t slot = 0; slot < hot.size(); ++slot) {
    entries[slot] = UpdateFold::entry(hot.offset_in(slot), slot);
  }
  UpdateFold(problem_.reduction, problem_.table_dtype, dtype)(
      {static_cast<uint8_t*>(tensors.table) + columns.table_bytes, problem_.slice.inner_stride(),
       totals, partial_bytes_, columns.width},
      {entries.data(), static_cast<size_t>(hot.size())});
}

void BucketScatter::run(const ScatterTensors& tensors) const {
  const auto check = [&] { check_indices(problem_.rule, tensors.index, 0, problem_.index_size()); };
  if (problem_.is_idle()) return check();
  const HotSlices hot(problem_, tensors.index, hot_slots_ > 0);
  const bool inside = parallel_all(
      device_, chunks_, 1, [&](int64_t chunk, int64_t) { return deal(tensors, hot, chunk); });
  if (!inside && problem_.rule.bounds != Bounds::skip) check();
  if (groups_ != nullptr) group_by_slice();

  // A task is some columns of one bucket, or of the hot slices.
  const int64_t owners = buckets_ + (hot.size() > 0 ? 1 : 0);
  const int64_t tasks = owners * ceil_div(problem_.slice.size, kColumnsInTask);
  const int64_t together =
      chunks_ > 1 ? 1 : ceil_div(kTaskBytes / kColumnsInTask, problem_.count());
  parallel_for(device_, tasks, together, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t bucket = task % owners;
      const int64_t first = task / owners * kColumnsInTask;
      const int64_t last = std::min(first + kColumnsInTask, problem_.slice.size);
      for_each_run(problem_, first, last, [&](int64_t column, int64_t at, int64_t width) {
        if (bucket == buckets_) return apply_hot(tensors, hot, {column, at, width});
        if (groups_ != nullptr) return apply_groups(tensors, bucket, {column, at, width});
        apply(tensors, bucket, {column, at, width});
      });
    }
  });
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
