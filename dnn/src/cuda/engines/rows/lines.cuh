#pragma once

#include "common/dispatch/arena.h"
#include "common/plans/lines.h"
#include "cuda/device/divider.cuh"
#include "cuda/device/teams.cuh"
#include "cuda/device/vectors.cuh"

// The engine of Softmax, CrossEntropy, LayerNorm and RmsNorm. Each works on lines, where a line is
// the elements along one axis of a tensor, and a column is a position along it. It first reduces a
// line to a summary, such as its mean and variance, and then uses that to rewrite every element.
//
// Done naively, that reads the tensor twice. Here a team of threads (see teams.cuh) copies its line
// into shared memory, and both steps read it from there, so device memory is read once. The team
// grows with the line, from one thread to a block of 512. Each thread reads back only the vectors
// that it copied itself, so the copy needs no barrier. If the axis is not the innermost, and 16 or
// more lines lie side by side, each has one thread, so that a warp reads across them.
//
// A line is cut into parts if it is too long to hold, or if there are too few long lines to occupy
// the GPU. That takes three launches and reads the input twice: the first summarises each part, the
// second merges the summaries of each line, and the third rewrites the parts.
//
// The arithmetic is given by an operation, which is a struct with these members:
//
//   using F = ...;          the Format of the inputs, which share one dtype
//   using Summary = ...;    a summary, as in teams.cuh
//   std::array<ConstArray, n> inputs;    any that are absent come last
//   void operator()(const Piece<Operation>&) const;
//
// The call operator calls `piece.summarize` and, if that returns true, writes its results. So the
// same code serves whole lines and parts. An operation that also sums down the columns has
// `clear_tallies(plan)` and `store_tallies(plan)`, which run before and after all of a block's
// lines.

namespace tenon::detail::cuda {

inline constexpr int kLargestTeam = 512;
inline constexpr int kLineThreads = 128;  ///< In a block whose teams are a warp or less.
inline constexpr int kSummaryBytes = 40;  ///< The most that a Summary may take.
/// The shared memory in which the warps of a team exchange their summaries.
inline constexpr int kMergeBytes = kLargestTeam / kWarp * kSummaryBytes;

/// What an operation keeps in shared memory.
struct Footprint {
  int inputs;
  /// The tallies for each column. A tally is a running sum down a column, over all the lines that a
  /// team takes, such as the gradient of a LayerNorm's weight. With tallies, a thread has the same
  /// columns in every line, so it can keep its own without atomics.
  int tallies = 0;
};

/// How teams and blocks share the lines of a call. It also takes the workspace that parts need.
struct LinePlan {
  int64_t count, length, inner;  ///< The lines, the elements in each, and their stride.
  Divider<uint64_t> inners;
  int lanes;
  /// Whether each line's vectors start at the 16-byte boundary before it, with the early lanes
  /// masked off. That keeps them aligned when the length is not a multiple of `lanes`.
  bool skews;
  Team team{1};
  int threads = kLineThreads;
  int vectors;      ///< The most that a thread holds of each input.
  int tally_bytes;  ///< For the columns of one vector.
  int64_t parts = 1, blocks_per_part;
  void* summaries = nullptr;  ///< With several parts: [parts + 1, count], the totals last.

  LinePlan(int64_t lines, int64_t line_length, int64_t apart, DType dtype, Footprint footprint,
           const CudaDevice& gpu, Arena& arena)
      : count(lines),
        length(line_length),
        inner(apart),
        inners(apart),
        lanes(static_cast<int>(16 / size_of(dtype))),
        skews(inner == 1 && length % lanes != 0 && footprint.tallies == 0),
        tally_bytes(footprint.tallies * lanes * static_cast<int>(size_of(wide_dtype(dtype)))) {
    choose_teams(footprint, gpu.limits());
    // Blocks that tally write their sums at the end, so there are only as many as run at once.
    const int resident = std::clamp(gpu.limits().shared_bytes / shared_bytes(footprint.inputs), 1,
                                    std::max(768 / threads, 1));
    const int64_t most = gpu.limits().multiprocessors * (footprint.tallies > 0 ? resident : 256);
    blocks_per_part = std::min(ceil_div(count, threads / team.size), ceil_div(most, parts));
    if (parts > 1) summaries = arena.take<std::array<std::byte, kSummaryBytes>>(parts + 1, count);
  }

  LinePlan(const Lines& lines, DType dtype, Footprint footprint, const CudaDevice& gpu,
           Arena& arena)
      : LinePlan(lines.count(), lines.length, lines.inner, dtype, footprint, gpu, arena) {}

  /// A block's shared memory holds the summaries that are being merged, the tallies, and then the
  /// inputs.
  TENON_HOST_DEVICE int shared_bytes(int inputs) const {
    return kMergeBytes + vectors * threads * (tally_bytes + 16 * inputs);
  }

  // A block works on the same part of every line that it takes.
  __device__ int part() const { return blockIdx.x / static_cast<unsigned>(blocks_per_part); }
  __device__ int block_in_part() const { return blockIdx.x - part() * blocks_per_part; }
  TENON_HOST_DEVICE int part_length() const { return vectors * team.size * lanes; }

 private:
  void choose_teams(Footprint footprint, const Limits& limits) {
    const int64_t in_line = ceil_div(length, lanes) + (skews ? 1 : 0);
    // Lines that lie side by side have a thread each, so that a warp reads across them.
    const bool side_by_side = inner >= kWarp / 2;
    if (!side_by_side) {
      // Aim for two vectors a thread, up to the four threads that read two whole 32-byte sectors. A
      // larger team spends longer on merging, so beyond that, aim for `each` vectors a thread.
      const int each = footprint.tallies > 0 ? 4 : 8;
      team.size = std::max(power_of_two_for(ceil_div(in_line, 2), 4),
                           power_of_two_for(ceil_div(in_line, each), kLargestTeam));
      if (team.size > kWarp) threads = team.size;
    }
    const int64_t needed = ceil_div(in_line, team.size);
    vectors = static_cast<int>(std::min<int64_t>(needed, 1024));
    const bool leaves_idle = count < limits.multiprocessors && in_line > 2048;
    const bool fits = shared_bytes(footprint.inputs) <= limits.shared_bytes;
    if (side_by_side ? needed <= 8 : fits && !leaves_idle) return;
    team.size = side_by_side ? 1 : kLineThreads;
    threads = kLineThreads;
    vectors = kInFlight;
    parts = ceil_div(in_line, vectors * team.size);
  }
};

/// What a launch does: both steps for whole lines, or one of the two for lines that are in parts.
enum class Phase : uint8_t { whole, summarize, rewrite };

/// One thread's share of one part of one line: vectors 0 to `vectors - 1`, which it holds in shared
/// memory. The members of a team take the vectors of the line in turn. A thread whose team is past
/// the last line has no vectors, but still takes part in merging.
template <class Operation>
class Piece {
  using F = typename Operation::F;
  using Summary = typename Operation::Summary;
  using Raw = typename F::Raw;
  static constexpr int kLanes = F::kLanes;
  static_assert(sizeof(Summary) <= kSummaryBytes);

 public:
  int64_t line;
  int vectors = 0;
  bool leads;  ///< True for one thread of each line.

  /// Starts to load the inputs.
  __device__ Piece(const LinePlan& plan, Phase phase, const Operation& operation, int part,
                   int64_t of_line)
      : line(std::min(of_line, plan.count - 1)),
        leads(of_line < plan.count && part == 0 && plan.team.leads()),
        plan_(plan),
        operation_(operation),
        phase_(phase),
        part_(part),
        exists_(of_line < plan.count) {
    auto outer = static_cast<uint64_t>(line);
    const auto across = static_cast<int64_t>(plan.inner == 1 ? 0 : plan.inners.split(outer));
    const int64_t start = static_cast<int64_t>(outer) * plan.length * plan.inner + across;
    first_ = int64_t{part} * plan.part_length() + plan.team.member() * kLanes;
    if (plan.skews) first_ -= F::skew(operation.inputs[0], start);
    at_ = start + first_ * plan.inner;
    const int64_t left = std::min<int64_t>(plan.length - first_, plan.part_length());
    left_ = exists_ && left > 0 ? static_cast<int>(left) : 0;
    first_lanes_ = lanes_within<kLanes>(first_, plan.length);
    for (; vectors * step() < left_; ++vectors) hold(vectors);
  }

  /// Where vector k lies in a tensor with the layout of the inputs.
  __device__ Slot slot(int k) const {
    return {at_ + k * step() * plan_.inner, lanes(k), plan_.inner};
  }
  /// Where it lies in an array with an element for each column, such as a weight.
  __device__ Slot columns(int k) const { return {first_ + k * step(), lanes(k)}; }

  __device__ typename F::Values input(int which, int k) const {
    const Raw raw = held(which, k);
    return F::unpack(raw, operation_.inputs[0].dtype);
  }

  /// Calls `add(k)` for each of this thread's vectors, which is to add it to `summary`, and then
  /// merges across the team. If it returns true, `summary` is that of the whole line. If false,
  /// only this part's summary is known and has been stored, and the operation must return: it will
  /// be called again in the `rewrite` phase, where this loads the line's summary instead.
  ///
  /// Every thread of the block must call it. It waits for the loads, so `input` may be used only
  /// from within `add`, or afterwards.
  template <class Add>
  __device__ bool summarize(Summary& summary, const Add& add) const {
    const StoredTerms<Summary> stored{static_cast<Summary*>(plan_.summaries), plan_.count};
    finish_copies();
    if (phase_ == Phase::rewrite) {
      summary = stored.term(line, plan_.parts);
      return true;
    }
#pragma unroll 1
    for (int k = 0; k < vectors; ++k) add(k);
    summary = team_merge(summary, plan_.team, dynamic_shared<Summary>());
    if (phase_ == Phase::whole) return true;
    if (exists_ && plan_.team.leads()) stored.term(line, part_) = summary;
    return false;
  }

 private:
  __device__ int step() const { return plan_.team.size * kLanes; }

  __device__ unsigned lanes(int k) const {
    const int left = left_ - k * step();
    return k == 0 ? first_lanes_ : (1U << (left < kLanes ? left : kLanes)) - 1;
  }

  __device__ Raw& held(int which, int k) const {
    auto* const inputs = reinterpret_cast<Raw*>(dynamic_shared<char>() + plan_.shared_bytes(0));
    return inputs[(which * plan_.vectors + k) * plan_.threads + thread_in_block()];
  }

  __device__ void hold(int k) const {
    const Slot from = slot(k);
#pragma unroll
    for (int which = 0; which < static_cast<int>(operation_.inputs.size()); ++which) {
      const ConstArray array = operation_.inputs[which];
      if (!array) continue;
      if (F::is_whole(array.data, from)) {
        start_copy(&held(which, k), static_cast<const typename F::Element*>(array.data) + from.at);
      } else {
        held(which, k) = F::fetch(array, from);
      }
    }
  }

  const LinePlan& plan_;
  const Operation& operation_;
  Phase phase_;
  int part_;
  bool exists_;
  int64_t first_, at_;  // The column of the first lane, and its offset.
  int left_;            // The columns from there to the end.
  unsigned first_lanes_;
};

template <class Operation>
__global__ void __launch_bounds__(kLargestTeam, sizeof(typename Operation::F::W) == 4 ? 2 : 1)
    lines_kernel(const __grid_constant__ LinePlan plan, Phase phase,
                 const __grid_constant__ Operation operation) {
  constexpr bool kTallies = requires { &Operation::store_tallies; };
  if constexpr (kTallies) operation.clear_tallies(plan);
  const int part = plan.part();
  const int64_t teams = plan.team.per_block();
  for (int64_t first = plan.block_in_part() * teams; first < plan.count;
       first += plan.blocks_per_part * teams) {
    operation(Piece<Operation>(plan, phase, operation, part, first + plan.team.index()));
  }
  if constexpr (kTallies) {
    if (phase != Phase::summarize) operation.store_tallies(plan);
  }
}

/// The job for `merge_terms` that merges the summaries of a line's parts, and stores the total
/// after them.
template <class Summary>
struct LineTotals : StoredTerms<Summary> {
  int64_t parts;

  __device__ void finish(int64_t line, const Summary& total, Team team) const {
    if (team.leads()) this->term(line, parts) = total;
  }
};

template <class Operation>
void run_lines(const CudaDevice& gpu, const LinePlan& plan, const Operation& operation) {
  using Summary = typename Operation::Summary;
  int inputs = 0;
  for (const ConstArray& input : operation.inputs) inputs += input ? 1 : 0;
  const auto enqueue = [&](Phase phase) {
    launch(gpu, lines_kernel<Operation>,
           {plan.parts * plan.blocks_per_part, plan.threads, plan.shared_bytes(inputs)}, plan,
           phase, operation);
  };
  if (plan.parts == 1) return enqueue(Phase::whole);
  enqueue(Phase::summarize);
  const LineTotals<Summary> totals{{static_cast<Summary*>(plan.summaries), plan.count}, plan.parts};
  merge_terms(gpu, totals, plan.count, plan.parts);
  enqueue(Phase::rewrite);
}

}  // namespace tenon::detail::cuda
