#include "common/ops/selection/search_sorted.h"
#include "x86/engines/map/map.h"
#include "x86/simd/casts.h"

// A bisection takes the same number of steps whatever it looks for, so a block of values goes
// through them together, with a value in each lane and no branch. A step is one gather for each
// vector. Those of a block do not wait for one another, so their misses of the cache overlap.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// W is the type in which the dtype is computed. A narrower `sorted` is first widened to it.
template <class W>
class Bisection {
 public:
  Bisection(const Problem<SearchSorted>& problem, const Device& /*device*/, Arena& arena)
      : widened_(arena.take<W>(problem.dtype == dtype_of<W> ? 0 : problem.elements)) {}

  void run(const Call<SearchSorted>& call) const {
    const Problem<SearchSorted>& problem = call.problem;
    const W* sorted = call.in.sorted.as<W>();
    if (problem.dtype != dtype_of<W>) {
      map(call.device, {Elemwise::Mode::identity,
                        dtype_of<W>,
                        {call.in.sorted},
                        {widened_, {call.in.sorted.layout.shape(), dtype_of<W>}}});
      sorted = widened_;
    }
    const int64_t cost = 16 * (1 + std::bit_width(static_cast<uint64_t>(problem.length)));
    parallel_for(call.device, problem.count, even_chunk(call.device, problem.count, cost, kBlock),
                 [&](int64_t begin, int64_t end) {
                   for (int64_t first = begin; first < end; first += kBlock)
                     search(call, sorted, first, std::min(kBlock, end - first));
                 });
  }

 private:
  using Int = hwy::MakeSigned<W>;
  static constexpr int64_t kBlock = 256;

  HWY_FLATTEN static void search(const Call<SearchSorted>& call, const W* sorted, int64_t first,
                                 int64_t count) {
    const Problem<SearchSorted>& problem = call.problem;
    // The lanes after the last value search the first row for 0.
    std::array<W, kBlock> values{};
    std::array<Int, kBlock> starts{};
    load_run(run_of(call.in.values).at(first), count, values.data());
    for (int64_t i = 0, row = first / problem.per_row; i < count; ++row) {
      const int64_t end = std::min(count, (row + 1) * problem.per_row - first);
      std::fill(starts.begin() + std::exchange(i, end), starts.begin() + end, row * problem.length);
    }
    std::array<Int, kBlock> places = starts;
    const auto bisect = [&, right = call.param.right](const auto& look_up) {
      for (auto size = static_cast<Int>(problem.length); size > 0; size /= 2) {
        for (Whole at{0}; at.i < count; at.i += kLanes<W>) {
          const Lanes<Int> place = load(places.data(), at);
          const Lanes<W> element = look_up(place + size / 2);
          const Lanes<W> value = load(values.data(), at);
          const auto passes =
              right ? (element <= value || is_nan(value)) : !(value <= element || is_nan(element));
          store(places.data(), at,
                select(passes.template as<Int>(), place + (size - size / 2), place));
        }
      }
    };
    if (problem.elements > kLanes<W>) {
      bisect(
          [=](Lanes<Int> place) -> Lanes<W> { return hn::GatherIndex(Tag<W>(), sorted, place.v); });
    } else if (problem.elements > 0) {
      bisect([all = load(sorted, Part{0, problem.elements})](Lanes<Int> place) -> Lanes<W> {
        return hn::TableLookupLanes(all.v, hn::IndicesFromVec(Tag<W>(), place.v));
      });
    }
    for (Whole at{0}; at.i < count; at.i += kLanes<W>)
      store(places.data(), at, load(places.data(), at) - load(starts.data(), at));
    store_run(places.data(), count, run_of(call.out.index).at(first), /*stream=*/false);
  }

  W* widened_;
};

const char* too_many_to_gather(const Problem<SearchSorted>& problem) {
  return size_of(problem.dtype) == 8 || fits_32_bits(problem.elements)
             ? nullptr
             : "sorted has 2^31 elements or more";
}

void reserve_search(const Problem<SearchSorted>& problem, const Device& device, Arena& arena) {
  visit_compute(compute_dtype(problem.dtype),
                [&]<class W>(W) { reserve<Bisection<W>>(problem, device, arena); });
}

void search_sorted(const Call<SearchSorted>& call) {
  visit_compute(compute_dtype(call.problem.dtype),
                [&]<class W>(W) { call.scratch<Bisection<W>>().run(call); });
}

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<SearchSorted> kernel_table<SearchSorted, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<SearchSorted> kTable[] = {
      {"x86.bisection", kSearchPacking, decline_if<SearchSorted, x86::simd::too_many_to_gather>,
       x86::simd::reserve_search, x86::simd::search_sorted}};
  return kTable;
}

}  // namespace tenon::detail
