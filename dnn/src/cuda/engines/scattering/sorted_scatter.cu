#include <numeric>

#include "cuda/engines/scattering/scattering.h"
#include "cuda/engines/segments/segments.cuh"
#include "cuda/engines/slices/locator.cuh"

namespace tenon::detail::cuda {
namespace {

using Keying = SortedScatter::Keying;

/// Checks the index, and pairs each update with its key. The strides of `locator` have been divided
/// by `keying.step`, so its offsets are keys already, but for the origin.
__global__ void __launch_bounds__(kThreads)
    slice_keys_kernel(const __grid_constant__ Locator<uint32_t> locator, Keying keying,
                      KeyPairs pairs, int64_t count, Failures* failures) {
  bool bad = false;
  for (int64_t first = first_of_thread(); first < count; first += kInFlight * grid_threads()) {
    uint32_t slices[kInFlight];
    int64_t keys[kInFlight];
    bool inside[kInFlight];
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      slices[k] = static_cast<uint32_t>(first) + k * kThreads;
      inside[k] = slices[k] < count;
      keys[k] = -keying.origin;
    }
    bad |= locator.locate(slices, keys, inside);
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      if (slices[k] < count) pairs.start(slices[k], inside[k] ? keys[k] : keying.dropped);
    }
  }
  if (bad) atomicExch(&failures->values, 1U);
  locator.report(bad);
}

/// The sorted updates, as runs that go to one slice.
struct UpdateRuns {
  KeyPairs pairs;
  Keying keying;
  int64_t count;

  __device__ bool is_dropped(uint64_t key) const {
    return key == static_cast<uint64_t>(keying.dropped);
  }
  __device__ int64_t offset_of(uint64_t key) const {
    return (static_cast<int64_t>(key) + keying.origin) * keying.step;
  }

  __device__ bool is_within_one(int64_t first, int64_t last) const {
    return pairs.key(first) == pairs.key(last) && !is_dropped(pairs.key(first));
  }

  /// The end of the run that starts at `begin`. Most runs are short, so it probes 1, 4, 16, ...
  /// places ahead, and then bisects the last gap.
  __device__ int64_t end_of(int64_t begin, uint64_t key) const {
    const auto continues = [&](int64_t i) { return i < count && pairs.key(i) == key; };
    int64_t known = 1;
    for (int64_t reach = 1; continues(begin + reach); reach *= 4) known = reach + 1;
    return begin + known + count_while(3 * (known - 1) - (known > 1 ? 1 : 0), [&](int64_t i) {
             return continues(begin + known + i);
           });
  }
};

/// Deals the sorted updates to threads. A place is a position in the sorted order, and a task is
/// one pack of columns at up to four neighbouring places. Only one place of each run has work to
/// do, so for wide slices, taking several spreads the cost of setting up a task.
struct PlaceTasks {
  int64_t count;
  Divider<uint64_t> packs;
  int places;

  PlaceTasks(int64_t updates, int64_t packs_in_slice)
      : packs(packs_in_slice),
        places(static_cast<int>(std::clamp<int64_t>(packs_in_slice / 8, 1, 4))) {
    count = ceil_div(updates, places) * packs_in_slice;
  }

  /// Calls `f(place, pack)` for this thread's share.
  template <class F>
  __device__ void for_each(int64_t updates, const F& f) const {
    for (int64_t task = thread_in_grid(); task < count; task += grid_threads()) {
      auto group = static_cast<uint64_t>(task);
      const uint64_t pack = packs.split(group);
      const int64_t first = static_cast<int64_t>(group) * places;
#pragma unroll 1
      for (int64_t place = first; place < std::min(first + places, updates); ++place)
        f(place, pack);
    }
  }
};

/// Copies the last update of each run. `within` gives bytes.
template <class Unit>
__global__ void __launch_bounds__(kThreads)
    assign_kernel(const UpdateRuns runs, const PlaceTasks tasks,
                  const __grid_constant__ OffsetMap<uint64_t> within, const Unit* updates,
                  int64_t units, std::byte* table, int64_t element_size, const Failures* failures) {
  if (failures->any()) return;
  tasks.for_each(runs.count, [&](int64_t place, uint64_t unit) {
    const uint64_t key = runs.pairs.key(place);
    const int64_t update = runs.pairs.positions[place];
    if (runs.is_dropped(key) || (place + 1 < runs.count && runs.pairs.key(place + 1) == key))
      return;
    *reinterpret_cast<Unit*>(table + runs.offset_of(key) * element_size + within(unit)) =
        __ldcs(updates + update * units + unit);
  });
}

/// The thread at the start of a run folds all of it into the table.
template <class Table, class T, int kWidth>
__global__ void __launch_bounds__(kThreads, kWidth > 1 ? 3 : 4)
    fold_runs_kernel(const __grid_constant__ SegmentFold<T, kWidth> fold, const UpdateRuns runs,
                     const PlaceTasks tasks, const __grid_constant__ OffsetMap<uint64_t> within,
                     Table* table, const Failures* failures) {
  if (failures->any()) return;
  tasks.for_each(runs.count, [&](int64_t place, uint64_t pack) {
    // Most runs are a single update, so all that one needs is loaded in two rounds.
    const uint64_t key = runs.pairs.key(place);
    const uint64_t previous = runs.pairs.key(std::max<int64_t>(place - 1, 0));
    const uint64_t next = runs.pairs.key(std::min(place + 1, runs.count - 1));
    const int64_t update = runs.pairs.positions[place];
    if (runs.is_dropped(key) || (place > 0 && previous == key)) return;
    const auto column = static_cast<int64_t>(pack) * kWidth;
    Table* const target = table + runs.offset_of(key) + within(column);
    Pack<Table, kWidth> result = load_pack<kWidth>(target);
    const auto first = load_pack<kWidth>(fold.rows + update * fold.width + column);

    Pack<Wide<T>, kWidth> sums;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) sums.lanes[i] = widen(result.lanes[i]);
    fold.fold_pack(sums, first, 1);
    if (next == key) fold.fold(sums, place + 1, runs.end_of(place, key), column);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) result.lanes[i] = narrow<Table>(sums.lanes[i]);
    store_pack(target, result);
  });
}

void assign_runs(const CudaDevice& gpu, const Scattering& problem, const UpdateRuns& runs,
                 const ScatterTensors& tensors, const Failures* failures) {
  const int64_t unit = unit_for(problem, tensors.table, tensors.updates);
  const Strided slice = in_units(problem.slice, problem.element_size, unit);
  const PlaceTasks tasks(runs.count, slice.size);
  visit_unit(unit, [&]<class Unit>(Unit) {
    launch(gpu, assign_kernel<Unit>, grid_for(gpu, tasks.count), runs, tasks,
           OffsetMap<uint64_t>(slice), static_cast<const Unit*>(tensors.updates), slice.size,
           static_cast<std::byte*>(tensors.table), problem.element_size, failures);
  });
}

template <class Table, class T>
void fold_runs(const CudaDevice& gpu, const Scattering& problem, const UpdateRuns& runs,
               const ScatterTensors& tensors, const Partials& partials, const Failures* failures) {
  const bool aligned = unit_for(problem, tensors.table, tensors.updates) == 16 &&
                       problem.slice.inner_extent() * sizeof(T) % 16 == 0;
  visit_width<T>(aligned, [&]<int kWidth>(std::integral_constant<int, kWidth>) {
    const SegmentFold<T, kWidth> fold{static_cast<const T*>(tensors.updates), problem.slice.size,
                                      IndexArray(runs.pairs.positions), problem.reduction,
                                      partials};
    fold_spans(gpu, fold, runs, runs.count, failures);
    const PlaceTasks tasks(runs.count, problem.slice.size / kWidth);
    launch(gpu, fold_runs_kernel<Table, T, kWidth>, grid_for(gpu, tasks.count), fold, runs, tasks,
           OffsetMap<uint64_t>(problem.slice), static_cast<Table*>(tensors.table), failures);
  });
}

bool only_copies(const Scattering& problem) {
  return problem.reduction == Reduction::none && problem.table_dtype == problem.update_dtype;
}

}  // namespace

SortedScatter::Keying::Keying(const Scattering& problem) {
  if (problem.is_idle()) return;
  const auto for_each_axis = [&](const auto& f) {
    for (int i = 0; i < problem.bases.rank(); ++i)
      f(problem.bases.shape[i], problem.bases.strides[i]);
    for (int j = 0; j < problem.rule.arity; ++j) f(problem.rule.extent(j), problem.strides[j]);
  };
  for_each_axis([&](int64_t extent, int64_t stride) {
    if (extent > 1) step = std::gcd(step, stride);
  });
  step = std::max<int64_t>(step, 1);
  dropped = 1;
  for_each_axis([&](int64_t extent, int64_t stride) {
    origin += std::min<int64_t>((extent - 1) * (stride / step), 0);
    dropped += (extent - 1) * std::abs(stride / step);
  });
}

// If no update can be dropped, the sort need not cover the key `dropped`. That saves a bit when the
// table has 2^n rows, as many do.
SortedScatter::SortedScatter(const Scattering& problem, const Device& device, Arena& arena)
    : problem_(problem),
      gpu_(gpu_of(device)),
      keying_(problem),
      sort_(problem.is_idle() ? 0 : problem.count(),
            bits_for(problem.rule.bounds == Bounds::skip || problem.padding >= 0
                         ? keying_.dropped
                         : std::max<int64_t>(keying_.dropped - 1, 0)),
            gpu_, arena),
      partials_(problem.is_idle() || only_copies(problem) ? 0 : problem.count(), problem.slice.size,
                wide_dtype(problem.update_dtype), arena),
      failures_(arena.take<Failures>(1)) {}

void SortedScatter::run(const ScatterTensors& tensors) {
  if (problem_.is_idle()) {
    return check_on_device(gpu_, {problem_.rule, tensors.index, gpu_.fault_sink()},
                           problem_.index_size(), nullptr);
  }
  Lookup in_steps = static_cast<const Lookup&>(problem_);
  in_steps.element_size = 1;
  for (int64_t& stride : in_steps.bases.strides) stride /= keying_.step;
  for (int64_t& stride : in_steps.strides) stride /= keying_.step;
  const int64_t count = problem_.count();
  gpu_.clear(failures_, sizeof(Failures));
  launch(gpu_, slice_keys_kernel, grid_for(gpu_, count, kInFlight * kThreads),
         Locator<uint32_t>(gpu_, in_steps, tensors.index, problem_.padding), keying_, sort_.pairs(),
         count, failures_);
  sort_.run();

  const UpdateRuns runs{sort_.pairs(), keying_, count};
  if (only_copies(problem_)) return assign_runs(gpu_, problem_, runs, tensors, failures_);
  visit_element(problem_.update_dtype, [&]<class T>(T) {
    if constexpr (kIsHalf<T>) {
      if (problem_.table_dtype == DType::f32) {
        return fold_runs<float, T>(gpu_, problem_, runs, tensors, partials_, failures_);
      }
    }
    fold_runs<T, T>(gpu_, problem_, runs, tensors, partials_, failures_);
  });
}

}  // namespace tenon::detail::cuda
