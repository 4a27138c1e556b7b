#include "x86/engines/scattering/scattering.h"
#include "x86/engines/scattering/updates.h"
#include "x86/engines/slices/picks.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

bool suits_batches(const Scattering& problem) {
  return problem.batches >= 16 || problem.moved() <= 16384 ||
         (problem.padding < 0 && picks_nearby(problem));
}

void scatter_by_batch(const Device& device, const Scattering& problem,
                      const ScatterTensors& tensors) {
  if (problem.is_idle() || !all_allowed(device, problem, tensors.index)) {
    return check_indices(problem.rule, tensors.index, 0, problem.index_size());
  }
  const UpdateFold fold(problem.reduction, problem.table_dtype, problem.update_dtype);
  const int64_t size = size_of(problem.update_dtype);
  const int64_t pitch = problem.slice.size * size;
  const Sweep sweep(problem, tensors.table);
  const int64_t batch = problem.count() / problem.batches;
  const int64_t task =
      even_chunk(device, problem.batches, batch * std::max<int64_t>(2 * pitch, 32)) * batch;
  parallel_for(device, problem.count(), task, [&](int64_t begin, int64_t end) {
    if (problem.padding < 0 && picks_nearby(problem))
      return fold.apply_picks(problem, tensors, begin, end);
    std::array<int64_t, 1024> entries;
    // Short steps keep all the streams moving; long ones keep random misses in flight.
    const int64_t step = sweep.applies() ? 128 : std::ssize(entries);
    for (int64_t first = begin; first < end; first += step) {
      const int64_t count = std::min(step, end - first);
      const bool inside = resolve_updates(problem, tensors.index, first, count, entries.data());
      sweep.ahead_of(first, count);
      const size_t kept = make_entries(entries.data(), count, inside && problem.padding < 0);
      const uint8_t* const updates = static_cast<const uint8_t*>(tensors.updates) + first * pitch;
      for_each_run(problem, 0, problem.slice.size, [&](int64_t column, int64_t at, int64_t width) {
        fold({static_cast<uint8_t*>(tensors.table) + at, problem.slice.inner_stride(),
              updates + column * size, pitch, width},
             {entries.data(), kept});
      });
    }
  });
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
