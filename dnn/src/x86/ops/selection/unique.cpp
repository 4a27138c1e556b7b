#include "common/ops/selection/unique.h"

#include <numeric>

#include "x86/engines/ranking/long_sort.h"
#include "x86/ops/selection/tally.h"
#include "x86/simd/writer.h"

// Unique. Integers in a narrow range are counted in a table (see tally.h). Anything else is sorted
// with its positions, so that equal elements form runs, and each run is one result. Threads count
// the runs that start in each chunk of the sorted items, and a running sum of those counts tells
// each chunk the number of its first result. The chunks then write their values, counts and inverse
// independently.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// Sorts, counts where the key changes in each chunk of the items, and then numbers the runs.
template <class Key>
class Runs {
 public:
  Runs(const Ranking& problem, const Device& device, Arena& arena)
      : size_(problem.k),
        chunks_(ceil_div(size_, kChunk)),
        sort_(size_, device, arena),
        runs_before_(arena.take<int64_t>(chunks_ + 1)) {}

  /// Returns how many there are.
  int64_t run(const Call<Unique>& call) const {
    const Keys<Key> keys(call.in.src.data, 1, call.problem.dtype, call.problem.direction);
    const Keyed<Key>* const items = sort_.sorted(keys, size_).data();
    parallel_for(call.device, size_, kChunk, [&](int64_t begin, int64_t end) {
      int64_t runs = begin == 0 ? 1 : 0;
      for (int64_t i = begin + runs; i < end; ++i) runs += items[i].key != items[i - 1].key ? 1 : 0;
      runs_before_[begin / kChunk + 1] = runs;
    });
    runs_before_[0] = 0;
    std::partial_sum(runs_before_, runs_before_ + chunks_ + 1, runs_before_);
    call.size_outputs([&] { return runs_before_[chunks_]; });
    parallel_for(call.device, size_, kChunk,
                 [&](int64_t begin, int64_t end) { write(call, keys, items, begin, end); });
    return runs_before_[chunks_];
  }

 private:
  static constexpr int64_t kChunk = 4096;

  void write(const Call<Unique>& call, const Keys<Key>& keys, const Keyed<Key>* items,
             int64_t begin, int64_t end) const {
    constexpr int64_t kAhead = 48;
    const int64_t first = runs_before_[begin / kChunk];
    int64_t* const inverse = call.out.inverse.as<int64_t>();
    std::array<int64_t, kChunk + 1> starts;
    int64_t runs = 0;
    for (int64_t i = begin; i < end; ++i) {
      starts[runs] = i;
      runs += i == 0 || items[i].key != items[i - 1].key ? 1 : 0;
      prefetch(inverse + items[std::min(i + kAhead, size_ - 1)].position);
      inverse[items[i].position] = first + runs - 1;
    }
    const Key last = items[end - 1].key;
    starts[runs] =
        end + count_while(runs > 0 && end < size_ && items[end].key == last ? size_ - end : 0,
                          [&](int64_t i) { return items[end + i].key == last; });

    runs = std::min(runs, call.out.values.layout.numel() - first);
    if (runs <= 0) return;
    std::array<Keyed<Key>, kChunk> heads;
    int64_t* const counts = call.out.counts.as<int64_t>() + first;
    for (int64_t run = 0; run < runs; ++run) {
      heads[run] = items[starts[run]];
      counts[run] = starts[run + 1] - starts[run];
    }
    keys.write(heads.data(), runs, call.out.values.data, nullptr, first, 1);
  }

  int64_t size_, chunks_;
  LongSort<Key> sort_;
  int64_t* runs_before_;
};

/// Which of the two runs depends on the values, so both have room.
template <class Key>
struct UniqueScratch {
  Tally<Key> tally;
  Runs<Key> runs;

  UniqueScratch(const Ranking& problem, const Device& device, Arena& arena)
      : tally(problem, device, arena), runs(problem, device, arena) {}
};

void unique(const Call<Unique>& call) {
  int64_t total = 0;
  if (call.problem.is_idle()) {
    call.size_outputs([] { return int64_t{0}; });
  } else {
    total = visit_key(call.problem.dtype, [&]<class Key>(Key) {
      const auto scratch = call.scratch<UniqueScratch<Key>>();
      const std::optional<int64_t> tallied = scratch.tally.run(call);
      return tallied ? *tallied : scratch.runs.run(call);
    });
  }
  *call.out.count.as<int64_t>() = total;
  clear(call.device, call.out.values, total);
  clear(call.device, call.out.counts, total);
}

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<Unique> kernel_table<Unique, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<Unique> kTable[] = {
      {.name = "x86.unique",
       .packing = {.contiguous = {"src", "values", "inverse", "counts"}},
       .declines = decline_if<Unique, too_long_to_rank>,
       .workspace = reserve_by_key<x86::simd::UniqueScratch>,
       .run = x86::simd::unique}};
  return kTable;
}

}  // namespace tenon::detail
