#include "cuda/engines/tiles/convolution_job.cuh"
#include "cuda/engines/tiles/copying.cuh"
#include "cuda/engines/tiles/gathering.cuh"
#include "cuda/engines/tiles/tile.cuh"
#include "cuda/engines/tiles/tiled.h"

// The kernels, and the choice among them. In each, block b takes task `first_task + b`. A loop over
// tasks would have the compiler keep the addresses of every main loop in registers at once.

namespace tenon::detail::cuda {
namespace tiles {
namespace {

static_assert(kSmallSide == kTileSide);

/// An operand as a Tile takes it, for the steps whose places are in the table.
template <class W, class Operand, class Table>
__device__ auto elements_of(const Operand& operand, const Table& table) {
  return tile_operand(operand.along_depth, [&operand, &table](int i, int64_t k) -> W {
    const auto line = table.lines[i];
    const auto step = table.steps[k];
    const auto offset = static_cast<int64_t>(line.offset + step.offset);
    return operand.has(line, step) ? operand.array.template get<W>(offset) : 0;
  });
}

template <class W, class Job>
__global__ void __launch_bounds__(kThreads, 2)
    plain_tile_kernel(const __grid_constant__ Job job, const __grid_constant__ TileCut cut,
                      int64_t first_task) {
  const Task task = find_task<kTileSide>(cut, first_task + blockIdx.x);
  if (task.rows.empty()) return;
  constexpr int kSteps = 64;  // That have their places worked out at one time.
  auto& left = shared<PlaceTable<decltype(job.left), Factor::left, kTileSide, kSteps>, Job>();
  auto& right = shared<PlaceTable<decltype(job.right), Factor::right, kTileSide, kSteps>, Job>();
  left.place_lines(job.left, task.batch, task.rows);
  right.place_lines(job.right, task.batch, task.columns);
  Tile<W> tile;
  for (int64_t first = task.steps.begin; first < task.steps.end; first += kSteps) {
    left.place_steps(job.left, first, task.steps.end);
    right.place_steps(job.right, first, task.steps.end);
    tile.add_product(0, std::min<int64_t>(task.steps.end - first, kSteps),
                     elements_of<W>(job.left, left), elements_of<W>(job.right, right));
  }
  const TaskOutput<W, Job> output(job, cut, task);
  // The long epilogue is compiled once. Indexing the sums by `row` would put them on the stack.
#pragma unroll 1
  for (int row = 0; row < tile.kOwn; ++row) {
    Pack<W, Tile<W>::kOwn> sums{};
    tile.for_each([&](int i, int j, W sum) { sums[j] = i == row ? sum : sums[j]; });
    output.store(tile.row(row), tile.column(0), sums);
  }
}

/// The blocks that should fit a multiprocessor, which leaves a thread 255 or 128 registers.
template <int kSide>
inline constexpr int kResidentBlocks = kSide == kLargeSide ? 2 : 4;

template <class T, int kSide>
__global__ void __launch_bounds__(kTensorThreads, kResidentBlocks<kSide>)
    copied_tile_kernel(const __grid_constant__ ProductJob job, const __grid_constant__ TileCut cut,
                       int64_t first_task) {
  if constexpr (kCompilesMatrixInstructions) {
    const Task task = find_task<kSide>(cut, first_task + blockIdx.x);
    if (task.rows.empty()) return;
    TensorTile<kSide> tile;
    if (!task.steps.empty()) add_copied<T>(tile, job, task, dynamic_shared<std::byte>());
    tile.store(TaskOutput<float, ProductJob>(job, cut, task), dynamic_shared<float>());
  }
}

template <class T, int kSide, class Job>
__global__ void __launch_bounds__(kTensorThreads, kResidentBlocks<kSide>)
    gathered_tile_kernel(const __grid_constant__ Job job, const __grid_constant__ TileCut cut,
                         int64_t first_task) {
  if constexpr (kCompilesMatrixInstructions) {
    const Task task = find_task<kSide>(cut, first_task + blockIdx.x);
    if (task.rows.empty()) return;
    TensorTile<kSide> tile;
    add_gathered(tile, job, task, *dynamic_shared<GatheredStage<T, kSide, Job>>());
    tile.store(TaskOutput<float, Job>(job, cut, task), dynamic_shared<float>());
  }
}

template <class W, class Job>
struct PartSums : StoredTerms<Sums<W, 1>> {
  Job job;
  int64_t rows, columns;

  __device__ void finish(int64_t i, const Sums<W, 1>& total, Team team) const {
    if (!team.leads()) return;
    job.at_row(job.epilogue(i / columns / rows), i / columns % rows)
        .finish(i % columns, total.of[0]);
  }
};

/// A kernel, and what each of its blocks needs.
template <class Job>
struct TileKernel {
  void (*kernel)(Job, TileCut, int64_t);
  int threads;
  int shared_bytes = 0;
};

template <class T, int kSide, class Job>
TileKernel<Job> tensor_kernel(bool copies) {
  constexpr int kSumsBytes = TensorTile<kSide>::kSumsBytes;
  if constexpr (std::is_same_v<Job, ProductJob>) {
    if (copies)
      return {copied_tile_kernel<T, kSide>, kTensorThreads,
              std::max(kRingBytes<kSide>, kSumsBytes)};
  }
  return {gathered_tile_kernel<T, kSide, Job>, kTensorThreads,
          std::max<int>(sizeof(GatheredStage<T, kSide, Job>), kSumsBytes)};
}

template <class Job>
TileKernel<Job> choose_kernel(const TileCut& cut, bool copies) {
  if (!cut.uses_tensor_cores) {
    return {
        cut.dtype == DType::f64 ? plain_tile_kernel<double, Job> : plain_tile_kernel<float, Job>,
        kThreads};
  }
  if (cut.side == kLargeSide) {
    return is_half(cut.dtype) ? tensor_kernel<Half, kLargeSide, Job>(copies)
                              : tensor_kernel<float, kLargeSide, Job>(copies);
  }
  return is_half(cut.dtype) ? tensor_kernel<Half, kSmallSide, Job>(copies)
                            : tensor_kernel<float, kSmallSide, Job>(copies);
}

template <class Job>
void contract(const Device& device, const TileCut& cut, const Job& job, bool copies = false) {
  constexpr int64_t kMostBlocks = INT32_MAX;
  const CudaDevice& gpu = gpu_of(device);
  const TileKernel<Job> chosen = choose_kernel<Job>(cut, copies);
  for (int64_t first = 0; first < cut.tasks(); first += kMostBlocks) {
    const Grid grid{std::min(cut.tasks() - first, kMostBlocks), chosen.threads,
                    chosen.shared_bytes};
    launch(gpu, chosen.kernel, grid, job, cut, first);
  }
  if (cut.parts == 1) return;
  const int64_t results = cut.batch * cut.rows * cut.columns;
  visit_wide(cut.dtype, [&]<class W>(W) {
    merge_terms(gpu,
                PartSums<W, Job>{
                    {static_cast<Sums<W, 1>*>(cut.partials), results}, job, cut.rows, cut.columns},
                results, cut.parts);
  });
}

void multiply(const Device& device, const TileCut& cut, const Contraction& tensors) {
  if (cut.tasks() == 0) return;
  const ProductJob job(tensors);
  contract(device, cut, job, can_copy(tensors, job, cut));
}

/// The extent of an axis in one product. For a grouped axis, the host knows only the mean.
int64_t usual_extent(const ProductSizes& sizes, GroupedAxis axis, int64_t extent) {
  return sizes.grouped == axis ? ceil_div(extent, std::max<int64_t>(sizes.batch, 1)) : extent;
}

/// Large tiles pay if they are more than half full, and there is one for each multiprocessor.
bool suits_large_tiles(const ProductSizes& sizes, const Limits& limits) {
  const int64_t rows = usual_extent(sizes, GroupedAxis::rows, sizes.rows);
  return std::min(rows, sizes.columns) > kSmallSide &&
         sizes.batch * ceil_div(rows, kLargeSide) * ceil_div(sizes.columns, kLargeSide) >=
             limits.multiprocessors;
}

}  // namespace
}  // namespace tiles

TileCut::TileCut(const ProductSizes& sizes, DType its_dtype, const Device& device, Arena& arena)
    : ProductSizes(sizes),
      dtype(its_dtype),
      uses_tensor_cores((is_half(dtype) || (dtype == DType::f32 && device.info.allow_tf32)) &&
                        has_matrix_instructions(gpu_of(device))),
      side(tiles::kSmallSide) {
  constexpr int64_t kShortestPart = 512;
  if (products() == 0 || rows == 0 || columns == 0) return;
  const Limits& limits = gpu_of(device).limits();
  if (uses_tensor_cores && tiles::suits_large_tiles(sizes, limits)) side = tiles::kLargeSide;
  down = grouped == GroupedAxis::rows ? groups.stretches(side) : ceil_div(rows, side);
  across = ceil_div(columns, side);
  if (side == tiles::kLargeSide || grouped == GroupedAxis::rows) return;

  const int64_t most =
      ceil_div(tiles::usual_extent(sizes, GroupedAxis::depth, depth), kShortestPart);
  parts = std::max<int64_t>(std::min(2 * limits.multiprocessors / tasks(), most), 1);
  if (parts > 1)
    partials = arena.take<std::byte>(parts * batch * rows * columns, size_of(wide_dtype(dtype)));
}

void TiledProduct::run() const { tiles::multiply(device_, cut_, product_); }

void TiledGroups::run(const Contraction& tensors, const Segments& checked) const {
  TileCut cut = cut_;
  cut.groups = checked;
  tiles::multiply(device_, cut, tensors);
}

TiledConvolution::TiledConvolution(const Convolving& convolution, const Device& device,
                                   Arena& arena)
    : convolution_(convolution),
      device_(device),
      cut_(tiles::ConvolutionRoles(convolution).sizes(), convolution.dtype(), device, arena) {}

void TiledConvolution::run() const {
  if (cut_.tasks() == 0) return;
  tiles::contract(device_, cut_, tiles::ConvolutionJob(tiles::ConvolutionRoles(convolution_)));
}

}  // namespace tenon::detail::cuda
