#pragma once

#include "cuda/device/teams.cuh"
#include "cuda/device/vectors.cuh"
#include "cuda/engines/reducer/tasks.cuh"

// A sweep is one pass over dense tensors of one layout, in which every lane of a thread stays with
// one cell: one output of a Folding. So what a pass gathers for a cell, or applies to it, is kept
// in registers. A pass is a struct with
//
//   using F = a Format;  using State = what a lane holds;
//   std::array<ConstArray, n> inputs;                  all but the first may be absent
//   State open(int64_t cell) const;
//   void take(State (&)[F::kLanes], const F::Values (&)[n], Slot) const;
//   void close(int64_t cell, int64_t part, const State&) const;     if State is a summary

namespace tenon::detail::cuda {

/// How threads share a non-empty Folding. A task has a team that is `width` vectors of cells across
/// and `depth` deep in their terms. Along rows, all its lanes have the same cell.
struct Sweep {
  Tasks tasks;
  bool along_rows;
  int width = 1, depth;

  Sweep(const Folding& folding, int lanes, const CudaDevice& gpu)
      : tasks(folding), along_rows(folding.along_rows) {
    int64_t tiles = folding.lanes.extent;
    if (along_rows) {
      // Eight threads read a whole cache line. More of them would spend longer on merging.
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
    const int64_t to_fill = int64_t{2048} * gpu.limits().multiprocessors / (width * depth);
    const int64_t to_bound = outers * tiles * ceil_div(tasks.terms, kMostSteps * step);
    tasks.cut(outers, tiles, std::max(to_fill, to_bound), kFewestSteps * step);
  }

  int64_t parts() const { return ceil_div(tasks.terms, tasks.part); }

 private:
  /// For one thread in one task. The upper bound limits the rounding error of a lane's sum.
  static constexpr int kFewestSteps = 8, kMostSteps = 1024;
};

template <class Pass>
class Sweeper {
 public:
  using F = typename Pass::F;
  using State = typename Pass::State;

  /// Past the last task, a thread has no lanes, and only takes part in merging.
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

  __device__ void walk() {
    if (lanes_ == 0) return;
    sweep_.tasks.for_each_run(task_, [&](int64_t offset, int64_t steps) {
      walk_run(offset + column_ * sweep_.tasks.lanes.src_stride, static_cast<int>(steps));
    });
  }

  __device__ void close_rows() {
#pragma unroll
    for (int l = 1; l < kLanes; ++l) states_[0].merge(states_[l]);
    const State total = warp_merge(states_[0], sweep_.depth);
    if (down_ == 0 && lanes_ != 0) pass_.close(cell(0), task_.part, total);
  }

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
  static constexpr int kAtOnce = kInputs == 1 ? kInFlight : kInFlight / 2;

  __device__ int64_t cell(int lane) const {
    return task_.dst + (column_ + lane) * sweep_.tasks.lanes.dst_stride;
  }

  __device__ void walk_run(int64_t start, int steps) {
    const bool along_rows = sweep_.along_rows;
    const int step = along_rows ? sweep_.depth * kLanes : sweep_.depth;
    const int64_t pitch = along_rows ? 1 : sweep_.tasks.steps.src_stride;
    const auto slot = [&](int i) -> Slot {
      return {start + i * pitch, along_rows  ? lanes_within<kLanes>(i, steps)
                                 : i < steps ? lanes_
                                             : 0};
    };
    // A row starts early enough for its vectors to be aligned.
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
  int64_t column_;
  unsigned lanes_;
  int down_;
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
