#include "cuda/engines/combs/combs.cuh"

// Copies a tensor to another layout of the same shape and dtype. The pipeline uses this to give a
// kernel the layout that it needs. The aim is for both the loads and the stores to coalesce.
//
// If both tensors are contiguous in the same order, it is a memcpy. If their elements lie closest
// along different axes, as in a transpose, no order of threads suits both. A block then reads a 32
// x 32 tile along one of those axes into shared memory, and writes it out along the other.
// Otherwise, or if either of those axes is shorter than 8, threads take combs (see combs.cuh)
// in the order of dst, whose teeth are the widest units, up to 16 bytes, that the layouts and
// addresses allow.

namespace tenon::detail::cuda {
namespace {

using Offsets = OffsetMap<uint64_t>;

/// A copy in combs, with strides that count its units.
template <class C>
struct CombedCopy {
  C combs;
  CombStrides<C> of_src, of_dst;
};

template <class C, class Unit>
__global__ void __launch_bounds__(kThreads)
    repack_kernel(const __grid_constant__ CombedCopy<C> job, const Unit* src, Unit* dst) {
  for (int64_t task = thread_in_grid(); task < job.combs.count(); task += grid_threads()) {
    const auto comb = job.combs[task];
    const Teeth<const Unit> from = job.of_src.teeth_of(job.combs, comb, src);
    job.of_dst.teeth_of(job.combs, comb, dst).store(from.load());
  }
}

/// The strides of `space`, counted in units.
Strides unit_strides(const Strided& space, int64_t element_size, int64_t unit) {
  Strides strides = in_units(space, element_size, unit).strides;
  for (int64_t& stride : strides) stride /= unit;
  return strides;
}

/// The copy as a batch of matrices. Elements lie closest down a column in src, and along a row in
/// dst.
struct Transpose {
  Offsets src_matrix, dst_matrix;
  int64_t rows, columns, tiles;
  int64_t src_row, src_column, dst_row, dst_column;  // Strides.
  Divider<uint64_t> row_tiles, column_tiles;
};

/// A block turns a square tile in shared memory, so that both its loads and its stores coalesce. It
/// has a warp for each byte of T. So a thread moves 32 bytes of a tile whatever T is, which is
/// enough to pay for finding the tile.
template <class T>
__global__ void __launch_bounds__(kThreads)
    transpose_kernel(const __grid_constant__ Transpose plan, const T* __restrict__ src,
                     T* __restrict__ dst) {
  constexpr int kWarps = sizeof(T);
  constexpr int kEach = kWarp / kWarps;
  auto& tile = shared<T[kWarp][kWarp + 1], struct Tile>();  // The odd pitch spreads the banks.
  const int warp = thread_in_block() / kWarp;
  for (int64_t i = blockIdx.x; i < plan.tiles; i += gridDim.x) {
    auto matrix = static_cast<uint64_t>(i);
    const auto column = static_cast<int64_t>(plan.column_tiles.split(matrix)) * kWarp;
    const auto row = static_cast<int64_t>(plan.row_tiles.split(matrix)) * kWarp;
    const auto rows = static_cast<int>(std::min<int64_t>(plan.rows - row, +kWarp));
    const auto columns = static_cast<int>(std::min<int64_t>(plan.columns - column, +kWarp));

    int64_t from =
        plan.src_matrix(matrix) + (row + lane()) * plan.src_row + (column + warp) * plan.src_column;
    const int to_load = lane() < rows ? columns - warp : 0;
    T loaded[kEach] = {};
#pragma unroll
    for (int k = 0; k < kEach; ++k, from += kWarps * plan.src_column) {
      if (k * kWarps < to_load) loaded[k] = src[from];
    }
#pragma unroll
    for (int k = 0; k < kEach; ++k) tile[lane()][warp + k * kWarps] = loaded[k];
    __syncthreads();

    int64_t to =
        plan.dst_matrix(matrix) + (row + warp) * plan.dst_row + (column + lane()) * plan.dst_column;
    const int to_store = lane() < columns ? rows - warp : 0;
#pragma unroll
    for (int k = 0; k < kEach; ++k, to += kWarps * plan.dst_row) {
      const T element = tile[warp + k * kWarps][lane()];
      if (k * kWarps < to_store) dst[to] = element;
    }
    __syncthreads();
  }
}

Transpose plan_transpose(const StridedPair& space, int across) {
  const int along = space.dst.rank() - 1;
  StridedPair matrices;
  for (int axis = 0; axis < along; ++axis) {
    if (axis != across)
      matrices.push(space.dst.shape[axis], space.src.strides[axis], space.dst.strides[axis]);
  }
  const int64_t row_tiles = ceil_div(space.dst.shape[across], kWarp);
  const int64_t column_tiles = ceil_div(space.dst.shape[along], kWarp);
  return {.src_matrix = Offsets(matrices.src),
          .dst_matrix = Offsets(matrices.dst),
          .rows = space.dst.shape[across],
          .columns = space.dst.shape[along],
          .tiles = matrices.dst.size * row_tiles * column_tiles,
          .src_row = space.src.strides[across],
          .src_column = space.src.strides[along],
          .dst_row = space.dst.strides[across],
          .dst_column = space.dst.strides[along],
          .row_tiles = Divider<uint64_t>(row_tiles),
          .column_tiles = Divider<uint64_t>(column_tiles)};
}

}  // namespace

void CudaDevice::repack(const ConstTensorND& src, const TensorND& dst) const {
  if (dst.layout.empty()) return;
  const StridedPair space = StridedPair::for_copy(src.layout, dst.layout);
  if (space.src.is_contiguous() && space.dst.is_contiguous()) {
    return ensure(
        cudaMemcpyAsync(dst.data, src.data, dst.layout.span_bytes(), cudaMemcpyDefault, stream()),
        "copying a tensor");
  }
  const int64_t size = dst.layout.element_size();
  // Thinner matrices would leave most of a tile empty, and the caches serve them well enough.
  const int across = space.src.finest_axis();
  if (across != space.src.rank() - 1 &&
      std::min(space.dst.shape[across], space.dst.inner_extent()) >= 8) {
    const Transpose plan = plan_transpose(space, across);
    return visit_size(size, [&]<class T>(T) {
      const Grid grid{grid_for(*this, plan.tiles, 1).blocks, sizeof(T) * kWarp};
      launch(*this, transpose_kernel<T>, grid, plan, src.as<T>(), dst.as<T>());
    });
  }
  const int64_t unit =
      widest_unit(address_of(src.data) | address_of(dst.data) | unit_constraints(space.src, size) |
                  unit_constraints(space.dst, size));
  const Shape shape = in_units(space.dst, size, unit).shape;
  const Strides from = unit_strides(space.src, size, unit);
  const Strides to = unit_strides(space.dst, size, unit);
  visit_unit(unit, [&]<class Unit>(Unit) {
    // A thin transpose reads each line of src for several rows of dst. Combs along long rows keep
    // those reads close in time, so that the cache serves them.
    const bool is_along_rows = across != shape.size() - 1 && shape.back() >= 1024;
    const int spine = is_along_rows ? shape.size() - 1 : spine_for(shape, kTeeth<Unit>);
    visit_combs(shape, spine, kTeeth<Unit>, {from, to}, [&]<class C>(const C& combs) {
      launch(*this, repack_kernel<C, Unit>, grid_for(*this, combs.count()),
             {combs, {combs, from}, {combs, to}}, src.as<Unit>(), dst.as<Unit>());
    });
  });
}

}  // namespace tenon::detail::cuda
