#include "common/dispatch/inner_calls.h"
#include "common/ops/image/nms.h"
#include "cuda/device/primitives.cuh"
#include "tenon/ops/sort.h"

// The boxes are sorted by falling score, and then settled in rounds of 1024, with two launches
// each. In the first, the whole device holds the boxes of the round against all that were kept
// earlier, and against one another, which gives a matrix of bits. In the second, one block goes
// through that matrix, 32 boxes at a step, and appends those that stay to the list of kept boxes.
//
// So suppressed boxes of earlier rounds cost nothing, the workspace grows only as the input does,
// and the host never learns how many were kept unless it asks for the exact form.

namespace tenon::detail {
namespace cuda {
namespace {

constexpr int kNmsRound = 1024;
constexpr int kNmsWords = kNmsRound / kWarp;

template <class W>
struct alignas(16) Candidate {
  SizedBox<W> box;
  int64_t label;  ///< Its class.

  __device__ bool suppresses(const Candidate& other, W threshold) const {
    return label == other.label && box.overlaps(other.box, threshold);
  }
};

/// Both lists start with the boxes that were kept, which overwrite those already settled.
template <class W>
struct NmsState {
  Candidate<W>* candidates;
  int64_t* rows;  ///< Of the input.
  int64_t* kept;  ///< Their number.
  /// [kNmsWords, kNmsRound]. Bit b of [w, i] is set if box 32 w + b of the round suppresses box i.
  unsigned* conflicts;
  unsigned* beaten;  ///< [kNmsRound]. Set if a box of an earlier round suppresses this one.
};

template <class W>
__global__ void __launch_bounds__(kThreads)
    nms_start_kernel(const NmsState<W> state, const ConstFloatArray boxes, const IndexArray classes,
                     int64_t count) {
  if (thread_in_grid() == 0) *state.kept = 0;
  for (int64_t i = thread_in_grid(); i < count; i += grid_threads()) {
    const int64_t row = state.rows[i];
    state.candidates[i] = {SizedBox<W>::of(corners_at<W>(boxes, 4 * row)),
                           classes.data != nullptr ? classes[row] : 0};
    if (i < kNmsRound) state.beaten[i] = 0;
  }
}

/// A warp holds 32 boxes of the round, one in each lane, against a tile of 32 better ones. The
/// first tiles are of the round itself, and the others of the kept boxes.
template <class W>
__global__ void __launch_bounds__(kThreads, 4)
    nms_overlap_kernel(const NmsState<W> state, int64_t first, int size, W threshold) {
  const int64_t kept = *state.kept;
  const int64_t tasks = kNmsWords * (kNmsWords + ceil_div(kept, kWarp));
  for (int64_t task = thread_in_grid() / kWarp; task < tasks; task += grid_threads() / kWarp) {
    const int i = static_cast<int>(task % kNmsWords) * kWarp + lane();
    const int64_t start = task / kNmsWords * kWarp;
    const bool is_own = start < kNmsRound;
    const int64_t rivals = is_own ? i - start : kept - (start - kNmsRound);
    if (i >= size || rivals < 0) continue;
    const Candidate<W> mine = state.candidates[first + i];
    const Candidate<W>* const tile =
        state.candidates + (is_own ? first + start : start - kNmsRound);
    const auto count = static_cast<int>(std::min(rivals, int64_t{kWarp}));
    unsigned bits = 0;
#pragma unroll 4
    for (int j = 0; j < count; ++j) {
      const Candidate<W> rival = tile[j];
      bits |= (rival.suppresses(mine, threshold) ? 1U : 0U) << j;
    }
    if (is_own) {
      state.conflicts[start / kWarp * kNmsRound + i] = bits;
    } else if (bits != 0) {
      atomicExch(state.beaten + i, 1U);
    }
  }
}

/// Which lanes stay, of those that are `alive`, given the lower lanes that would suppress each. The
/// lowest lane that is wrong becomes right in each turn, and a few turns are usually enough.
__device__ unsigned settle_warp(bool alive, unsigned conflicts) {
  unsigned staying = __ballot_sync(kAllLanes, alive);
  for (unsigned before = 0; staying != before;) {
    before = staying;
    staying = __ballot_sync(kAllLanes, alive && (conflicts & before) == 0);
  }
  return staying;
}

/// One block, with a thread for each box of the round.
template <class W>
__global__ void __launch_bounds__(kNmsRound)
    nms_settle_kernel(const NmsState<W> state, int64_t first, int size) {
  auto& staying = shared<unsigned[kNmsWords], struct StayingBoxes>();
  const int i = thread_in_block();
  const int warp = i / kWarp;
  bool alive = i < size && atomicExch(state.beaten + i, 0U) == 0;
  // Each word is loaded a step before it is needed.
  unsigned next = alive ? state.conflicts[i] : 0;
  for (int word = 0; word * kWarp < size; ++word) {
    const unsigned conflicts = next;
    next = alive && word < warp ? state.conflicts[(word + 1) * kNmsRound + i] : 0;
    if (word == warp) {
      const unsigned lanes = settle_warp(alive, conflicts);
      if (lane() == 0) staying[word] = lanes;
    }
    __syncthreads();
    alive = alive && (conflicts & staying[word]) == 0;
  }

  const int64_t kept = *state.kept;
  const Candidate<W> mine = alive ? state.candidates[first + i] : Candidate<W>{};
  const int64_t row = alive ? state.rows[first + i] : 0;
  const Scan<int> scan = block_scan(alive ? 1 : 0);
  if (alive) {
    state.candidates[kept + scan.before] = mine;
    state.rows[kept + scan.before] = row;
  }
  if (i == 0) *state.kept = kept + scan.total;
}

__global__ void __launch_bounds__(kThreads)
    nms_result_kernel(const int64_t* rows, const int64_t* kept, int64_t capacity,
                      int64_t fill_value, int64_t* index, int64_t* count) {
  const int64_t total = *kept;
  if (thread_in_grid() == 0) *count = total;
  for (int64_t i = thread_in_grid(); i < capacity; i += grid_threads())
    index[i] = i < total ? rows[i] : fill_value;
}

template <class W>
struct NmsScratch {
  NmsState<W> state;
  TensorND scores;
  InnerCalls calls;

  NmsScratch(const Problem<Nms>& problem, const Device& device, Arena& arena)
      : state{arena.take<Candidate<W>>(problem.boxes), arena.take<int64_t>(problem.boxes),
              arena.take<int64_t>(1), arena.take<unsigned>(kNmsWords, kNmsRound),
              arena.take<unsigned>(kNmsRound)},
        scores(arena.take({{problem.boxes}, problem.score_dtype})),
        calls(device) {
    calls.plan(sorting({nullptr, scores.layout}));
    calls.take_workspace(arena);
  }

  InnerCalls::Call<Sort> sorting(const ConstTensorND& given) const {
    const TensorND rows(state.rows, {scores.layout.shape(), DType::i64});
    return {{.descending = true}, {given}, {scores, rows}};
  }
};

template <class W>
void suppress_by_rounds(const Call<Nms>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  const int64_t boxes = call.problem.boxes;
  const auto scratch = call.scratch<NmsScratch<W>>();
  const NmsState<W>& state = scratch.state;
  scratch.calls.run(scratch.sorting(call.in.scores));
  launch(gpu, nms_start_kernel<W>, grid_for(gpu, std::max<int64_t>(boxes, 1)), state, call.in.boxes,
         call.in.classes ? IndexArray(*call.in.classes) : IndexArray(), boxes);
  for (int64_t first = 0; first < boxes; first += kNmsRound) {
    const auto size = static_cast<int>(std::min<int64_t>(kNmsRound, boxes - first));
    const int tile_threads = kNmsWords * kWarp;
    launch(gpu, nms_overlap_kernel<W>, grid_for(gpu, ceil_div(first + size, kWarp) * tile_threads),
           state, first, size, static_cast<W>(call.problem.threshold));
    launch(gpu, nms_settle_kernel<W>, {1, static_cast<int>(ceil_div(size, kWarp)) * kWarp}, state,
           first, size);
  }
  call.size_outputs([&] {
    int64_t count = 0;
    gpu.transfer(&count, state.kept, sizeof(count));
    return count;
  });
  const int64_t capacity = call.out.index.layout.numel();
  launch(gpu, nms_result_kernel, grid_for(gpu, std::max<int64_t>(capacity, 1)), state.rows,
         state.kept, capacity, call.param.fill_value, call.out.index.as<int64_t>(),
         call.out.count.as<int64_t>());
}

void nms(const Call<Nms>& call) {
  visit_wide(call.problem.dtype, [&]<class W>(W) { suppress_by_rounds<W>(call); });
}

}  // namespace
}  // namespace cuda

template <>
KernelTable<Nms> kernel_table<Nms, Backend::cuda>() {
  static constexpr Kernel<Nms> kTable[] = {
      {"cuda.rounds", kNmsPacking, nullptr, reserve_wide<cuda::NmsScratch>, cuda::nms}};
  return kTable;
}

}  // namespace tenon::detail
