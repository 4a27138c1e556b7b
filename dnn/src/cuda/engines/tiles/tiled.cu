#include "common/plans/index_rule.h"
#include "common/plans/matrix.h"
#include "cuda/device/divider.cuh"
#include "cuda/engines/tiles/tile.cuh"
#include "cuda/engines/tiles/tiled.h"

// One kernel serves products and convolutions. A job tells it how to reach their elements:
//
//   bool left_along_depth, right_along_depth;    as in TileOperand
//   auto open(int64_t batch) const;              one product of the batch
//
// What `open` returns has `left<W>(i, k)` and `right<W>(k, j)`, which read the operands, and
// `finish(i, j, sum)`, which applies the epilogue to a complete sum and stores it.

namespace tenon::detail::cuda {
namespace {

template <class W>
__device__ W activate(Elemwise::Mode mode, W x) {
  if (mode == Elemwise::Mode::gelu) return scalar::gated(x, scalar::normal_cdf(x));
  return mode == Elemwise::Mode::gelu_tanh ? scalar::gelu_tanh(x)
         : mode == Elemwise::Mode::relu    ? scalar::relu(x)
                                           : x;
}

template <class W, class Job>
__global__ void __launch_bounds__(kThreads, 2)
    contract_kernel(const __grid_constant__ Job job, const __grid_constant__ TileCut cut) {
  const int64_t tiles = cut.down * cut.across;
  for (int64_t task = blockIdx.x; task < cut.parts * cut.batch * tiles; task += gridDim.x) {
    const int64_t row = task % tiles / cut.across * kTileSide;
    const int64_t column = task % cut.across * kTileSide;
    const int64_t step = task / tiles / cut.batch * cut.part;
    const auto matrices = job.open(task / tiles % cut.batch);
    const auto of_row = [&](int i, int64_t k) {
      return row + i < cut.rows ? matrices.template left<W>(row + i, k) : 0;
    };
    const auto of_column = [&](int j, int64_t k) {
      return column + j < cut.columns ? matrices.template right<W>(k, column + j) : 0;
    };
    Tile<W> tile;
    tile.add_product(step, std::min(step + cut.part, cut.depth),
                     tile_operand(job.left_along_depth, of_row),
                     tile_operand(job.right_along_depth, of_column));
    // A copy that can be indexed, so that the long epilogue is compiled once.
    const Tile<W> sums = tile;
#pragma unroll 1
    for (int own = 0; own < tile.kOwn * tile.kOwn; ++own) {
      const int64_t r = row + tile.row(own / tile.kOwn);
      const int64_t c = column + tile.column(own % tile.kOwn);
      if (r >= cut.rows || c >= cut.columns) continue;
      const W sum = sums.sums[own / tile.kOwn][own % tile.kOwn];
      if (cut.parts == 1) {
        matrices.finish(r, c, sum);
      } else {
        static_cast<W*>(cut.partials)[(task / tiles * cut.rows + r) * cut.columns + c] = sum;
      }
    }
  }
}

template <class W, class Job>
struct PartSums : StoredTerms<Sums<W, 1>> {
  Job job;
  int64_t rows, columns;

  __device__ void finish(int64_t i, const Sums<W, 1>& total, Team team) const {
    if (team.leads())
      job.open(i / columns / rows).finish(i / columns % rows, i % columns, total.of[0]);
  }
};

template <class Job>
void contract(const Device& device, const TileCut& cut, DType dtype, const Job& job) {
  const CudaDevice& gpu = gpu_of(device);
  visit_wide(dtype, [&]<class W>(W) {
    launch(gpu, contract_kernel<W, Job>,
           grid_for(gpu, cut.parts * cut.batch * cut.down * cut.across, 1), job, cut);
    if (cut.parts == 1) return;
    const int64_t results = cut.batch * cut.rows * cut.columns;
    merge_terms(gpu,
                PartSums<W, Job>{
                    {static_cast<Sums<W, 1>*>(cut.partials), results}, job, cut.rows, cut.columns},
                results, cut.parts);
  });
}

struct ProductJob {
  struct Matrices {
    ConstMatrix a, b, bias, addend;
    Matrix dst;
    Elemwise::Mode activation;

    template <class W>
    __device__ W left(int64_t i, int64_t k) const {
      return a.get<W>(i, k);
    }
    template <class W>
    __device__ W right(int64_t k, int64_t j) const {
      return b.get<W>(k, j);
    }
    template <class W>
    __device__ void finish(int64_t i, int64_t j, W sum) const {
      dst.set(i, j, activate(activation, sum + bias.get<W>(0, j) + addend.get<W>(i, j)));
    }
  };

  Matrices first;
  OffsetMap<uint64_t> of_a, of_b, of_addend, of_dst;
  bool left_along_depth, right_along_depth;

  __device__ Matrices open(int64_t batch) const {
    Matrices matrices = first;
    matrices.a.origin = of_a(batch);
    matrices.b.origin = of_b(batch);
    matrices.addend.origin = of_addend(batch);
    matrices.dst.origin = of_dst(batch);
    return matrices;
  }
};

/// A place in an image or a filter: its sample, filter or channel, and three coordinates.
struct Site {
  int64_t outer, at[3];
};

/// An image or a filter, on three spatial axes.
template <class Void>
struct Volume {
  BasicFloatArray<Void> array;
  int64_t extents[3] = {1, 1, 1}, strides[5] = {};
  Divider<uint64_t> dividers[3];

  Volume() = default;
  explicit Volume(const BasicTensor<Void>& tensor) : array(tensor) {
    const TensorLayout& layout = tensor.layout;
    for (int axis = 0; axis < layout.rank(); ++axis) {
      const int own = axis < 2 ? axis : axis + 5 - layout.rank();
      strides[own] = layout.strides()[axis];
      if (own < 2) continue;
      extents[own - 2] = layout.shape()[axis];
      dividers[own - 2] = Divider<uint64_t>(std::max<int64_t>(layout.shape()[axis], 1));
    }
  }

  __device__ Site site(uint64_t position) const {
    Site found;
#pragma unroll
    for (int axis = 2; axis >= 0; --axis)
      found.at[axis] = static_cast<int64_t>(dividers[axis].split(position));
    found.outer = static_cast<int64_t>(position);
    return found;
  }

  __device__ int64_t offset(int64_t first, int64_t second, const Site& site) const {
    return first * strides[0] + second * strides[1] + site.at[0] * strides[2] +
           site.at[1] * strides[3] + site.at[2] * strides[4];
  }

  /// 0 in the padding.
  template <class W>
  __device__ W get(int64_t first, int64_t second, const Site& site) const {
    const bool inside = is_inside(site.at[0], extents[0]) && is_inside(site.at[1], extents[1]) &&
                        is_inside(site.at[2], extents[2]);
    return inside ? array.template get<W>(offset(first, second, site)) : 0;
  }
};

/// A convolution as a product for each group. A tap is one spatial position within a filter. In
/// each direction, the axes of the product are:
///
///              rows             columns              depth
///   forward    pixels of dst    filters              channels and taps
///   data       pixels of src    channels             filters and taps
///   filter     filters          channels and taps    pixels of dst
struct ConvolutionJob {
  Direction direction;
  Volume<const void> a, b, addend;
  Volume<void> output;
  ConstMatrix bias;
  Elemwise::Mode activation;
  int64_t channels, filters;  // In a group.
  int64_t stride[3] = {1, 1, 1}, dilation[3] = {1, 1, 1}, before[3] = {};
  Divider<uint64_t> strides[3];
  bool left_along_depth, right_along_depth;

  explicit ConvolutionJob(const Convolving& problem)
      : direction(problem.direction),
        a(problem.left),
        b(problem.right),
        output(problem.output),
        activation(problem.activation),
        left_along_depth(direction == Direction::filter),
        right_along_depth(true) {
    if (problem.addend) addend = Volume<const void>(*problem.addend);
    if (problem.bias) bias = {*problem.bias, 0, problem.bias->layout.strides()[0]};
    const Shape weight = ConvolutionForm(problem).weight().shape();
    const Sliding& sliding = problem.sliding;
    channels = weight[1];
    filters = weight[0] / sliding.groups;
    for (int axis = 0, own = 3 - sliding.stride.size(); own < 3; ++axis, ++own) {
      stride[own] = sliding.stride[axis];
      strides[own] = Divider<uint64_t>(stride[own]);
      dilation[own] = sliding.dilation[axis];
      before[own] = sliding.before[axis];
    }
  }

  /// The pixel of src that a tap of a pixel of dst reads.
  __device__ Site source(Site pixel, const Site& tap) const {
#pragma unroll
    for (int i = 0; i < 3; ++i)
      pixel.at[i] = pixel.at[i] * stride[i] + tap.at[i] * dilation[i] - before[i];
    return pixel;
  }

  /// The pixel of dst whose tap reads a pixel of src. It is outside if there is none.
  __device__ Site reader(Site pixel, const Site& tap) const {
#pragma unroll
    for (int i = 0; i < 3; ++i) {
      const int64_t scaled = pixel.at[i] + before[i] - tap.at[i] * dilation[i];
      auto quotient = static_cast<uint64_t>(scaled < 0 ? 0 : scaled);
      const bool whole = strides[i].split(quotient) == 0 && scaled >= 0;
      pixel.at[i] = whole ? static_cast<int64_t>(quotient) : -1;
    }
    return pixel;
  }

  struct Group {
    const ConvolutionJob& job;
    int64_t channel, filter;  // Its first.

    template <class W>
    __device__ W left(int64_t i, int64_t k) const {
      if (job.direction == Direction::filter) {
        const Site pixel = job.a.site(k);
        return job.a.get<W>(pixel.outer, filter + i, pixel);
      }
      const Site pixel = job.output.site(i);
      const Site tap = job.b.site(k);
      const bool forward = job.direction == Direction::forward;
      return job.a.get<W>(pixel.outer, (forward ? channel : filter) + tap.outer,
                          forward ? job.source(pixel, tap) : job.reader(pixel, tap));
    }

    template <class W>
    __device__ W right(int64_t k, int64_t j) const {
      if (job.direction == Direction::filter) {
        const Site pixel = job.a.site(k);
        const Site tap = job.output.site(j);
        return job.b.get<W>(pixel.outer, channel + tap.outer, job.source(pixel, tap));
      }
      const Site tap = job.b.site(k);
      const bool forward = job.direction == Direction::forward;
      return job.b.get<W>(filter + (forward ? j : tap.outer), forward ? tap.outer : j, tap);
    }

    template <class W>
    __device__ void finish(int64_t i, int64_t j, W sum) const {
      const bool of_filter = job.direction == Direction::filter;
      const Site site = job.output.site(of_filter ? j : i);
      const int64_t first = of_filter ? filter + i : site.outer;
      const int64_t second =
          of_filter ? site.outer : j + (job.direction == Direction::forward ? filter : channel);
      sum += job.bias.get<W>(0, second);
      sum += job.addend.array.get<W>(job.addend.offset(first, second, site));
      job.output.array.set(job.output.offset(first, second, site), activate(job.activation, sum));
    }
  };

  __device__ Group open(int64_t group) const { return {*this, group * channels, group * filters}; }
};

TileCut cut_of(const Convolving& problem, const Device& device, Arena& arena) {
  if (problem.output.layout.empty()) return {0, 0, 0, 0, problem.dtype(), device, arena};
  const int64_t groups = problem.sliding.groups;
  const TensorLayout& output = problem.output.layout;
  const bool of_filter = problem.direction == Direction::filter;
  const int64_t outer = output.shape()[of_filter ? 0 : 1];
  const int64_t rest = output.numel() / outer;
  if (of_filter)
    return {groups,          outer / groups, rest, problem.left.layout.numel() / outer,
            problem.dtype(), device,         arena};
  return {groups,          rest,   outer / groups, problem.right.layout.numel() / outer,
          problem.dtype(), device, arena};
}

}  // namespace

TileCut::TileCut(int64_t its_batch, int64_t its_rows, int64_t its_columns, int64_t its_depth,
                 DType dtype, const Device& device, Arena& arena)
    : batch(its_batch),
      rows(its_rows),
      columns(its_columns),
      depth(its_depth),
      down(batch == 0 ? 0 : ceil_div(rows, kTileSide)),
      across(ceil_div(columns, kTileSide)) {
  constexpr int64_t kShortestPart = 512;
  const int64_t wanted =
      2 * gpu_of(device).limits().multiprocessors / std::max<int64_t>(batch * down * across, 1);
  part = std::max(ceil_div(depth, std::max<int64_t>(wanted, 1)), kShortestPart);
  parts = batch == 0 ? 1 : std::max<int64_t>(ceil_div(depth, part), 1);
  partials = arena.take<std::byte>(parts > 1 ? parts * batch * rows * columns : 0,
                                   size_of(wide_dtype(dtype)));
}

void TiledProduct::run() const {
  if (cut_.batch == 0) return;
  const Product& p = product_;
  const auto offsets = [](const TensorLayout& layout) {
    return OffsetMap<uint64_t>(Product::batches_of(layout));
  };
  ProductJob::Matrices first{};
  first.a = first_matrix(p.left);
  first.b = first_matrix(p.right);
  if (p.bias) first.bias = {*p.bias, 0, p.bias->layout.strides()[0]};
  if (p.addend) first.addend = first_matrix(*p.addend);
  first.dst = first_matrix(p.output);
  first.activation = p.activation;
  contract(
      device_, cut_, p.dtype(),
      ProductJob{first, offsets(p.left.layout), offsets(p.right.layout),
                 offsets(p.addend ? p.addend->layout : TensorLayout()), offsets(p.output.layout),
                 first.a.column_stride == 1, first.b.column_stride != 1});
}

TiledConvolution::TiledConvolution(const Convolving& convolution, const Device& device,
                                   Arena& arena)
    : convolution_(convolution), device_(device), cut_(cut_of(convolution, device, arena)) {}

void TiledConvolution::run() const {
  if (cut_.batch > 0) contract(device_, cut_, convolution_.dtype(), ConvolutionJob(convolution_));
}

}  // namespace tenon::detail::cuda
