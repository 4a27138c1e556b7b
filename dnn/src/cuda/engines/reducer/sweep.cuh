#pragma once

#include "cuda/device/teams.cuh"
#include "cuda/device/vectors.cuh"
#include "cuda/engines/reducer/tasks.cuh"

// A sweep is one kernel launch that reads dense tensors of one layout, and visits their elements
// grouped by the output that a reduction would fold them into. Such a group is a cell: for
// BatchNorm, say, all the elements of one channel. Each lane of a thread's vector stays with one
// cell for a whole task (see tasks.cuh). So the running sum of a cell, or the coefficients to apply
// to it, stay in registers, and the inner loop never has to ask which cell an element is in.
//
// A team of threads takes each task, in one of two arrangements. Both give neighbouring threads
// neighbouring vectors, so that loads coalesce.
//
//   Along rows:    the innermost axis is reduced. Up to a warp of threads read along the rows of
//                  one cell. At the end, they merge their lanes, and then merge by shuffles.
//   Down columns:  the innermost axis is kept, so each lane of a vector has a different cell. The
//                  team is a rectangle, `width` vectors across and `depth` rows deep, that moves
//                  down the rows. At the end, its rows merge through shared memory.
//
// What to do with the elements is given by a pass, which is a struct with these members:
//
//   using F = ...;        the Format of the inputs, which share one dtype
//   using State = ...;    what a lane holds for its cell
//   std::array<ConstArray, n> inputs;
//   State open(int64_t cell) const;
//   void take(State (&)[F::kLanes], const F::Values (&)[n], Slot) const;
//   void close(int64_t cell, int64_t part, const State&) const;
//
// `open` gives a lane its first state; a cell's number is its offset in the reduction's output.
// `take` receives one vector of each input, and where it lies. Any input but the first may be
// absent, and then reads as zeros. `close` is only for a pass that reduces, whose State must be a
// summary (see teams.cuh). It receives the merged state of one part of one cell.

namespace tenon::detail::cuda {

/// How threads share a non-empty Folding. A task's team has `width * depth` threads: `width` of
/// them side by side on different cells, and `depth` that share the terms of the same cells. Along
/// rows, `width` is 1.
struct Sweep {
  Tasks tasks;
  bool along_rows;
  int width = 1, depth;

  Sweep(const Folding& folding, int lanes, const CudaDevice& gpu)
      : tasks(folding), along_rows(folding.along_rows) {
    int64_t tiles = folding.lanes.extent;
    if (along_rows) {
      // Aim for kInFlight vectors a thread, up to the eight threads that read a whole cache line. A
      // larger team spends longer on merging, so beyond that, aim for 16 vectors a thread.
      const int64_t vectors = ceil_div(folding.steps.extent, lanes);
      depth = std::max(power_of_two_for(ceil_div(vectors, kInFlight), 8),
                       power_of_two_for(ceil_div(vectors, 16), kWarp));
    } else {
      width = power_of_two_for(ceil_div(tiles, lanes), kWarp);
      depth = power_of_two_for(ceil_div(folding.steps.extent, kFewestSteps), kThreads / width);
      tiles = ceil_div(tiles, width * lanes);
    }
    const int64_t outers = folding.kept.src.size;
    const int64_t step = along_rows ? depth * lanes : depth;
    // There should be enough tasks to fill the device, and to keep each within kMostSteps.
    const int64_t to_fill = int64_t{2048} * gpu.limits().multiprocessors / (width * depth);
    const int64_t to_bound = outers * tiles * ceil_div(tasks.terms, kMostSteps * step);
    tasks.cut(outers, tiles, std::max(to_fill, to_bound), kFewestSteps * step);
  }

  int64_t parts() const { return ceil_div(tasks.terms, tasks.part); }

 private:
  /// Bounds on the vectors that a thread reads in a full part. The lower one makes a task worth its
  /// setup and merging. The upper one limits the rounding error of a lane's sum.
  static constexpr int kFewestSteps = 8, kMostSteps = 1024;
};

/// One thread's share of one task.
template <class Pass>
class Sweeper {
 public:
  using F = typename Pass::F;
  using State = typename Pass::State;

  /// Opens the cells of this thread in task i. If there is no such task, the thread reads nothing,
  /// but it must still take part in the shuffles and barriers of merging.
  __device__ Sweeper(const Sweep& sweep, const Pass& pass, int64_t i)
      : sweep_(sweep), pass_(pass), task_(sweep.tasks[i]) {
    const Tasks& tasks = sweep.tasks;
    const int member = Team{sweep.width * sweep.depth}.member();
    down_ = member >> (__ffs(sweep.width) - 1);
    column_ = task_.tile;
    if (!sweep.along_rows)
      column_ = (column_ * sweep.width + (member & (sweep.width - 1))) * kLanes;
    lanes_ = i < tasks.count ? lanes_within<kLanes>(column_, tasks.lanes.extent) : 0;
#pragma unroll
    for (int l = 0; l < kLanes; ++l) {
      const int own = sweep.along_rows ? 0 : l;
      states_[l] = pass.open((lanes_ >> own & 1) != 0 ? cell(own) : 0);
    }
  }

  /// Gives the pass all of this thread's vectors.
  __device__ void walk() {
    if (lanes_ == 0) return;
    sweep_.tasks.for_each_run(task_, [&](int64_t offset, int64_t steps) {
      walk_run(offset + column_ * sweep_.tasks.lanes.src_stride, static_cast<int>(steps));
    });
  }

  /// Merges this thread's lanes, which all have the same cell, and then the threads of the team.
  __device__ void close_rows() {
#pragma unroll
    for (int l = 1; l < kLanes; ++l) states_[0].merge(states_[l]);
    const State total = warp_merge(states_[0], sweep_.depth);
    if (down_ == 0 && lanes_ != 0) pass_.close(cell(0), task_.part, total);
  }

  /// Merges the rows of the team, lane by lane. In each round, half of the rows that remain hand
  /// their states to the other half through shared memory.
  __device__ void close_columns() {
    auto& posted = shared<State[kLanes][kThreads], Pass>();
    const int thread = thread_in_block();
    if (sweep_.depth > 1) __syncthreads();  // The previous task's states have been read.
    for (int half = sweep_.depth / 2; half > 0; half /= 2) {
      if (down_ >= half && down_ < 2 * half) {
#pragma unroll
        for (int l = 0; l < kLanes; ++l) posted[l][thread] = states_[l];
      }
      __syncthreads();
      if (down_ < half) {
#pragma unroll
        for (int l = 0; l < kLanes; ++l) states_[l].merge(posted[l][thread + half * sweep_.width]);
      }
    }
#pragma unroll
    for (int l = 0; l < kLanes; ++l) {
      if (down_ == 0 && (lanes_ >> l & 1) != 0) pass_.close(cell(l), task_.part, states_[l]);
    }
  }

 private:
  static constexpr int kLanes = F::kLanes;
  static constexpr int kInputs = std::tuple_size_v<decltype(Pass::inputs)>;
  /// States that take 48 registers or more leave too few for kInFlight vectors.
  static constexpr bool kHasRoom = kInputs == 1 && kLanes * sizeof(State) < 192;
  static constexpr int kAtOnce = kHasRoom ? kInFlight : kInFlight / 2;

  __device__ int64_t cell(int lane) const {
    return task_.dst + (column_ + lane) * sweep_.tasks.lanes.dst_stride;
  }

  /// Reads this thread's share of one run, fetching kAtOnce vectors of each input before using any.
  __device__ void walk_run(int64_t start, int steps) {
    const bool along_rows = sweep_.along_rows;
    const int step = along_rows ? sweep_.depth * kLanes : sweep_.depth;
    const int64_t pitch = along_rows ? 1 : sweep_.tasks.steps.src_stride;
    const auto slot = [&](int i) -> Slot {
      return {start + i * pitch, along_rows  ? lanes_within<kLanes>(i, steps)
                                 : i < steps ? lanes_
                                             : 0};
    };
    // Along rows, start at the vector boundary before the run, with the early lanes masked off, so
    // that the vectors of the first input are aligned.
    int first = along_rows ? down_ * kLanes - F::skew(pass_.inputs[0], start) : down_;
    for (; first < steps; first += kAtOnce * step) {
      typename F::Raw raw[kAtOnce][kInputs] = {};
#pragma unroll
      for (int k = 0; k < kAtOnce; ++k) {
#pragma unroll
        for (int j = 0; j < kInputs; ++j) {
          if (j == 0 || pass_.inputs[j])
            raw[k][j] = F::fetch(pass_.inputs[j], slot(first + k * step));
        }
      }
#pragma unroll
      for (int k = 0; k < kAtOnce; ++k) {
        if (first + k * step >= steps) break;
        typename F::Values values[kInputs];
#pragma unroll
        for (int j = 0; j < kInputs; ++j) values[j] = F::unpack(raw[k][j], pass_.inputs[0].dtype);
        pass_.take(states_, values, slot(first + k * step));
      }
    }
  }

  const Sweep& sweep_;
  const Pass& pass_;
  Tasks::Task task_;
  int64_t column_;  // Where this thread's first cell lies on the Folding's `lanes` axis.
  unsigned lanes_;  // Down columns, the lanes that have a cell. It is 0 for an idle thread.
  int down_;        // This thread's place in the team's depth.
  State states_[kLanes];
};

template <class Pass>
__global__ void __launch_bounds__(kThreads, 2)
    sweep_kernel(const __grid_constant__ Sweep sweep, const __grid_constant__ Pass pass) {
  const Team team{sweep.width * sweep.depth};
  const int64_t teams = team.per_block();
  for (int64_t first = blockIdx.x * teams; first < sweep.tasks.count; first += gridDim.x * teams) {
    Sweeper<Pass> sweeper(sweep, pass, first + team.index());
    sweeper.walk();
    if constexpr (requires { &Pass::close; }) {
      sweep.along_rows ? sweeper.close_rows() : sweeper.close_columns();
    }
  }
}

template <class Pass>
void run_sweep(const CudaDevice& gpu, const Sweep& sweep, const Pass& pass) {
  const int teams = kThreads / (sweep.width * sweep.depth);
  launch(gpu, sweep_kernel<Pass>, grid_for(gpu, sweep.tasks.count, teams), sweep, pass);
}

}  // namespace tenon::detail::cuda
