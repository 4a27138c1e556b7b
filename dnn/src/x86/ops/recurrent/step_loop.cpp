#include "x86/ops/recurrent/step_loop.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// Share number `i` of `shares` nearly equal ones, which start at multiples of `unit`. The larger
/// come last, where the last unit may be incomplete.
Interval nth_share(int64_t i, int64_t shares, int64_t size, int64_t unit = 1) {
  const int64_t units = ceil_div(size, unit);
  const auto start = [&](int64_t n) {
    return std::min((units / shares * n + std::max<int64_t>(n - shares + units % shares, 0)) * unit,
                    size);
  };
  return {start(i), start(i + 1)};
}

double largest_share(int64_t shares, int64_t size, int64_t unit) {
  const auto size_of_share = [&](int64_t i) { return nth_share(i, shares, size, unit).size(); };
  return static_cast<double>(
      std::max(size_of_share(shares - 1), size_of_share(std::max<int64_t>(shares - 2, 0))));
}

}  // namespace

template <class W>
StepLoop<W>::StepLoop(StepMethod method, Order order, const Timeline& timeline,
                      const ConstTensorND& weights, const Device& device, Arena& arena)
    : timeline_(timeline),
      device_(device),
      order_(order),
      product_(method, timeline, weights, arena),
      patch_rows_(share_of(timeline.batch, 192, product_.row_step())) {
  const int64_t workers =
      workers_for(device, timeline.directions * timeline.batch * product_.parts(), 1);
  const int64_t pitch = pitch_for<W>(StepProduct<W>::kMostColumns);
  sums_ = {arena.take<W>(workers * patch_rows_, pitch), pitch};
}

/// A rough time for one step.
template <class W>
double StepLoop<W>::cycles_of(Split split) const {
  constexpr double kCacheBytes = kIsa == Isa::avx512 ? 800 << 10 : 400 << 10;
  constexpr double kCellCycles = 40, kSharedLineCycles = 10;
  // OpenMP's threads spin between loops, where those of a caller's pool may sleep.
  const double meeting_cycles = device_.has_callers_pool() ? 20000 : 5000;
  const double rows = largest_share(split.of_rows, timeline_.batch, product_.row_step());
  const double units = largest_share(split.of_parts, timeline_.hidden, StepProduct<W>::kPartUnits);
  const auto row_bytes = static_cast<double>(product_.depth() * product_.weight_bytes());
  const double bytes = row_bytes * static_cast<double>(product_.groups()) * units;
  const double bytes_in_cycle = product_.method() == StepMethod::amx ? 1024 : 2 * sizeof(Vec<W>);
  const double arithmetic = rows * (bytes / bytes_in_cycle + units / kLanes<W> * kCellCycles);
  const double loading = bytes / 64 + std::max(bytes - kCacheBytes, 0.0) / 20;
  const int64_t tasks = timeline_.directions * split.of_rows * split.of_parts;
  const double meeting = split.of_parts > 1
                             ? meeting_cycles + rows * row_bytes / kLine * kSharedLineCycles
                         : tasks > 1 ? meeting_cycles / static_cast<double>(timeline_.time + 1)
                                     : 0;
  return static_cast<double>(ceil_div(tasks, device_.info.threads)) * (arithmetic + loading) +
         meeting;
}

template <class W>
auto StepLoop<W>::best_split() const -> Split {
  const int64_t threads = device_.info.threads;
  const int64_t most_of_rows = std::min(threads, ceil_div(timeline_.batch, product_.row_step()));
  Split best;
  for (int64_t of_rows = 1; of_rows <= most_of_rows; ++of_rows) {
    for (int64_t of_parts = 1; of_parts <= std::min(threads / of_rows, product_.parts());
         ++of_parts)
      if (cycles_of({of_rows, of_parts}) < cycles_of(best)) best = {of_rows, of_parts};
  }
  return best;
}

template <class W>
void StepLoop<W>::run_task(Split split, int64_t task, int64_t step, int worker, Cells cells) const {
  const int64_t direction = task / split.of_parts / split.of_rows;
  const Interval parts = nth_share(task % split.of_parts, split.of_parts, product_.parts());
  const Interval rows = nth_share(task / split.of_parts % split.of_rows, split.of_rows,
                                  timeline_.batch, product_.row_step());
  const Rows<W> sums = sums_.from(worker * patch_rows_);
  const int64_t at_once = product_.parts_at_once();
  const int64_t blocks = ceil_div(parts.size(), at_once);
  const auto first_part = [&](int64_t i) {
    return parts.begin + (step % 2 == 0 ? i : blocks - 1 - i) * at_once;
  };
  const int64_t next_step = order_ == Order::forwards ? step + 1 : step - 1;
  // The sequences that need sums are those that take this step.
  const int64_t taken = order_ == Order::forwards ? step : step + 1;
  for (int64_t row = rows.begin; row < rows.end; row += patch_rows_) {
    const Interval all{row, std::min(row + patch_rows_, rows.end)};
    // If the longest sequences come first, this leaves out all the padding.
    Interval needed = all;
    while (needed.size() > 0 && !timeline_.steps_of(direction, needed.end - 1).contains(taken))
      --needed.end;
    for (int64_t i = 0; i < blocks; ++i) {
      const int64_t first = first_part(i);
      const Interval block{first, std::min(first + at_once, parts.end)};
      if (needed.size() > 0) product_.multiply(direction, step, needed, block, sums);
      const Interval units = product_.units_of(block);
      const bool is_last = i == blocks - 1;
      cells({direction, step, all, units, sums, product_.group_pitch(units.size()),
             is_last ? next_step : step,
             first_part(is_last ? i : i + 1) * StepProduct<W>::kPartUnits});
    }
  }
}

template <class W>
void StepLoop<W>::run(Interval steps, Cells cells) const {
  const Split split = best_split();
  const int64_t tasks = timeline_.directions * split.of_rows * split.of_parts;
  // Threads that divide the units meet at the end of each parallel loop.
  const int64_t together = split.of_parts > 1 ? 1 : steps.size();
  for (int64_t done = 0; done < steps.size(); done += together) {
    parallel_work(device_, tasks, 1, [&](int worker, int64_t task, int64_t /*end*/) {
      for (int64_t i = done; i < done + together; ++i) {
        const int64_t step = order_ == Order::forwards ? steps.begin + i : steps.end - 1 - i;
        run_task(split, task, step, worker, cells);
      }
    });
  }
}

template class StepLoop<float>;
template class StepLoop<double>;

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
