#include "common/ops/normalization/layer_norm.h"

#include "common/math/moments.h"
#include "x86/ops/normalization/column_sums.h"
#include "x86/simd/casts.h"
#include "x86/simd/pacing.h"

// LayerNorm and RmsNorm, in both directions. A task is some whole rows, which it takes a block at a
// time. A block needs two passes. Both find it in the cache, and prefetch the next (see pacing.h).
//
// Forward, the first pass sums the elements and their squares, and the second writes the output.
// The variance is then a difference, which is accurate while the mean is no larger than the
// standard deviation. Any other row is summed again, as distances from the mean that was just
// found.
//
// Backward, the first pass takes the two sums over the row that grad_src depends on, and the second
// writes grad_src. The gradients of the weight and the bias are sums down the columns, which each
// task takes over its own rows during the first pass.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// A parameter as W, with every element `otherwise` if it is absent.
template <class W>
const W* widened(const std::optional<ConstTensorND>& parameter, int64_t width, int otherwise,
                 W* buffer) {
  if (parameter && width > 0) return view_run(run_of(*parameter), width, buffer);
  std::fill_n(buffer, width, otherwise);
  return buffer;
}

template <class W>
struct RowScratch {
  W *weight, *bias;
  int64_t chunk, room;
  W* blocks;  ///< For each worker, `room` elements for a block with its residual added.

  RowScratch(const RowNorm& norm, const Device& device, Arena& arena)
      : weight(arena.take<W>(norm.width)),
        bias(arena.take<W>(norm.width)),
        chunk(
            even_chunk(device, norm.rows, (std::min(norm.width, kTaskBytes) + 16) * 4 * sizeof(W))),
        room(norm.has_residual
                 ? std::min(rows_in_block(norm.width), norm.rows) * room_for(norm.width)
                 : 0),
        blocks(arena.take<W>(workers_for(device, norm.rows, chunk), room)) {}
};

/// dst = (x - rough - fine) * rstd, before the weight and the bias. The mean has two parts, so that
/// the second is not lost beside a large first.
template <class W>
struct RowStandard {
  W rough, fine, rstd;
};

/// S is the type of the sum and of what goes with it: T, or f32 beside 16-bit data.
template <class T, class S, class W = Wide<T>>
struct RowForward {
  const T* src;
  const S* residual;
  const W *weight, *bias;
  Sink<T> dst;
  Sink<S> sum;
  W *means, *rstds;  ///< RmsNorm has no means.
  int64_t width;
  double eps;

  /// `added` is room for the block, if there is a residual.
  HWY_FLATTEN HWY_NOINLINE void normalize(int64_t first, int64_t rows, W* added) const {
    const RowForward own = *this;
    const auto pace = [=](int pass, int64_t i) {
      Pacer<T, 2>(own.src + first * own.width, rows * own.width, pass).step(i);
      if (own.residual != nullptr)
        Pacer<S, 2>(own.residual + first * own.width, rows * own.width, pass).step(i);
    };
    const auto added_row = [=](int64_t r) {
      return own.residual != nullptr ? added + r * room_for(own.width) : nullptr;
    };
    std::array<RowStandard<W>, kMostRowsInBlock> standards;
    for (int64_t r = 0; r < rows; ++r) {
      const int64_t offset = (first + r) * width;
      W* const x = added_row(r);
      const std::array sums = sum_pair<W>(width, [=](auto at) {
        pace(0, r * own.width + at.i);
        Lanes<W> value = load(own.src + offset, at);
        if (x != nullptr) store(x, Whole{at.i}, value = value + load(own.residual + offset, at));
        return Terms<W>{value, value * value};
      });
      standards[r] = standard_of(first + r, sums, x);
    }
    for (int64_t r = 0; r < rows; ++r) {
      const int64_t offset = (first + r) * width;
      const W* const x = added_row(r);
      // Two streams of stores in one loop would flush each other's lines half written.
      if (sum.data != nullptr) store_run(x, width, {sum.data + offset, dtype_of<S>}, sum.streams);
      const Sink<T> out = dst + offset;
      out.for_lanes(width, [=, k = standards[r]](auto at) {
        pace(1, r * own.width + at.i);
        const Lanes<W> value = x != nullptr ? load(x, at) : load(own.src + offset, at);
        out.put(at,
                fma((value - k.rough - k.fine) * k.rstd, load(own.weight, at), load(own.bias, at)));
      });
    }
  }

 private:
  /// From the sums of a row's elements and of their squares. It also writes the statistics.
  HWY_INLINE RowStandard<W> standard_of(int64_t row, std::array<double, 2> sums,
                                        const W* added) const {
    const double share = 1 / static_cast<double>(std::max<int64_t>(width, 1));
    const double mean = means != nullptr ? sums[0] * share : 0;
    const double variance = sums[1] * share - mean * mean;
    const RowStandard<W> standard =
        mean * mean <= variance && variance < std::numeric_limits<W>::max()
            ? RowStandard<W>{0, static_cast<W>(mean), 1 / std::sqrt(static_cast<W>(variance + eps))}
            : measure_again(row, static_cast<W>(mean), added);
    if (means != nullptr) means[row] = standard.rough + standard.fine;
    rstds[row] = standard.rstd;
    return standard;
  }

  HWY_NOINLINE RowStandard<W> measure_again(int64_t row, W rough, const W* added) const {
    const T* const in = src + row * width;
    const auto [gaps, squares] = sum_pair<W>(width, [=](auto at) {
      const Lanes<W> gap = (added != nullptr ? load(added, at) : load(in, at)) - rough;
      return Terms<W>{gap, gap * gap};
    });
    const auto count = static_cast<double>(width);
    Moments moments = Moments::of_shifted(count, rough, means != nullptr ? gaps : 0, squares);
    if (!std::isfinite(squares)) {
      moments = Moments::of_elements(count, means != nullptr, [&](const auto& take) {
        for (int64_t i = 0; i < width; ++i) take(added != nullptr ? added[i] : widen(in[i]));
      });
      rough = static_cast<W>(moments.mean);
    }
    const double fine =
        std::isfinite(squares) && means != nullptr ? gaps / count : moments.mean - rough;
    return {rough, static_cast<W>(fine), static_cast<W>(moments.rstd(eps))};
  }
};

template <class T, class S, class W = Wide<T>>
void normalize_rows(const Device& device, const RowNorm& norm, const Tensors<LayerNorm>& tensors,
                    const RowScratch<W>& scratch) {
  const InputsOf<LayerNorm>& in = tensors.in;
  const OutputsOf<LayerNorm>& out = tensors.out;
  const S* const residual = data_of<S>(in.residual);
  const RowForward<T, S> rows{in.src.as<T>(),
                              residual,
                              widened(in.weight, norm.width, 1, scratch.weight),
                              widened(in.bias, norm.width, 0, scratch.bias),
                              sink_of<T>(out.dst, in.src.data),
                              sink_of<S>(out.sum, residual),
                              out.mean.as<W>(),
                              out.rstd.as<W>(),
                              norm.width,
                              norm.eps};
  const int64_t block = rows_in_block(norm.width);
  parallel_work(device, norm.rows, scratch.chunk, [&](int worker, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; row += block)
      rows.normalize(row, std::min(block, end - row), scratch.blocks + worker * scratch.room);
    hwy::FlushStream();
  });
}

/// Each task sums the parameters' gradients over its own rows. There are few enough tasks that
/// those sums stay small beside the data, and they do not depend on the number of threads.
template <class W>
struct RowGradientScratch {
  int64_t chunk;
  W* weight;
  ColumnSums<W> of_tasks;

  RowGradientScratch(const RowNorm& norm, const Device& /*device*/, Arena& arena)
      : chunk(chunk_for(norm)),
        weight(arena.take<W>(norm.width)),
        of_tasks(norm.parameter_gradients ? ceil_div(norm.rows, chunk) : 0, norm.width, arena) {}

  /// The number of tasks is a power of two, which suits the usual numbers of threads.
  static int64_t chunk_for(const RowNorm& norm) {
    const int64_t least = std::max<int64_t>(8192 / std::max<int64_t>(norm.width, 1),
                                            norm.parameter_gradients ? 8 : 1);
    const auto most_tasks = static_cast<uint64_t>(std::clamp<int64_t>(norm.rows / 256, 32, 512));
    const uint64_t tasks = std::clamp<uint64_t>(norm.rows / least, 1, most_tasks);
    return std::max<int64_t>(ceil_div(norm.rows, static_cast<int64_t>(std::bit_floor(tasks))), 1);
  }
};

template <class T, class S, class W = Wide<T>>
struct RowBackward {
  const T* grad_dst;
  const S *src, *grad_sum;
  const W *means, *rstds, *weight;
  Sink<S> grad_src;
  int64_t width;

  /// Adds to the sums for the weight and the bias, unless they are null.
  HWY_FLATTEN HWY_NOINLINE void differentiate(int64_t first, int64_t rows, W* of_weight,
                                              W* of_bias) const {
    const RowBackward own = *this;
    const auto pace = [=](int pass, int64_t i) {
      Pacer<S, 2>(own.src + first * own.width, rows * own.width, pass).step(i);
      Pacer<T, 2>(own.grad_dst + first * own.width, rows * own.width, pass).step(i);
    };
    const auto standard_in = [&](int64_t row) {
      return [in = src + row * width, mean = means != nullptr ? means[row] : 0,
              rstd = rstds[row]](auto at) { return (load(in, at) - mean) * rstd; };
    };
    const double share = 1 / static_cast<double>(width);
    std::array<W, kMostRowsInBlock> shifts;
    std::array<W, kMostRowsInBlock> slopes;
    for (int64_t r = 0; r < rows; ++r) {
      const int64_t offset = (first + r) * width;
      const auto [plain, product] =
          sum_pair<W>(width, [=, standard = standard_in(first + r)](auto at) {
            pace(0, r * own.width + at.i);
            const Lanes<W> grad = load(own.grad_dst + offset, at);
            const Lanes<W> scaled = grad * standard(at);
            const Lanes<W> factor = load(own.weight, at);
            if (of_weight != nullptr) {
              const Whole all{at.i};
              store(of_weight, all, scaled + load(of_weight, all));
              store(of_bias, all, grad + load(of_bias, all));
            }
            return Terms<W>{grad * factor, scaled * factor};
          });
      shifts[r] = static_cast<W>(means != nullptr ? plain * share : 0);
      slopes[r] = static_cast<W>(product * share);
    }
    for (int64_t r = 0; r < rows; ++r) {
      const int64_t offset = (first + r) * width;
      const Sink<S> out = grad_src + offset;
      out.for_lanes(width, [=, standard = standard_in(first + r), shift = shifts[r],
                            slope = slopes[r], rstd = rstds[first + r]](auto at) {
        pace(1, r * own.width + at.i);
        const Lanes<W> weighted = load(own.grad_dst + offset, at) * load(own.weight, at);
        const Lanes<W> result = (weighted - shift - standard(at) * slope) * rstd;
        if (own.grad_sum == nullptr) return out.put(at, result);
        prefetch_ahead(own.grad_sum + offset + at.i, 1);
        out.put(at, result + load(own.grad_sum + offset, at));
      });
    }
  }
};

template <class T, class S, class W = Wide<T>>
void differentiate_rows(const Device& device, const RowNorm& norm,
                        const Tensors<LayerNormBackward>& tensors,
                        const RowGradientScratch<W>& scratch) {
  if (norm.width == 0) return;
  const InputsOf<LayerNormBackward>& in = tensors.in;
  const RowBackward<T, S> rows{in.grad_dst.as<T>(),
                               in.src.as<S>(),
                               data_of<S>(in.grad_sum),
                               in.mean.as<W>(),
                               in.rstd.as<W>(),
                               widened(in.weight, norm.width, 1, scratch.weight),
                               sink_of<S>(tensors.out.grad_src, in.grad_dst.data),
                               norm.width};
  const int64_t block = rows_in_block(norm.width);
  parallel_for(device, norm.rows, scratch.chunk, [&](int64_t begin, int64_t end) {
    const int64_t task = begin / scratch.chunk;
    W* const of_weight = norm.parameter_gradients ? scratch.of_tasks.of_weight(task) : nullptr;
    W* const of_bias = norm.parameter_gradients ? scratch.of_tasks.of_bias(task) : nullptr;
    if (norm.parameter_gradients) std::fill_n(of_weight, 2 * room_for(norm.width), 0);
    for (int64_t row = begin; row < end; row += block)
      rows.differentiate(row, std::min(block, end - row), of_weight, of_bias);
    hwy::FlushStream();
  });
  scratch.of_tasks.store_totals(device, in, tensors.out);
}

template <class Op>
void row_norm(const Call<Op>& call) {
  visit_float(call.problem.dtype, [&]<class T>(T) {
    const auto run = call.problem.has_wide_sum ? normalize_rows<T, Wide<T>> : normalize_rows<T, T>;
    run(call.device, call.problem, Tensors<LayerNorm>(call),
        call.template scratch<RowScratch<Wide<T>>>());
  });
}

template <class Op>
void row_norm_backward(const Call<Op>& call) {
  visit_float(call.problem.dtype, [&]<class T>(T) {
    const auto run =
        call.problem.has_wide_sum ? differentiate_rows<T, Wide<T>> : differentiate_rows<T, T>;
    run(call.device, call.problem, Tensors<LayerNormBackward>(call),
        call.template scratch<RowGradientScratch<Wide<T>>>());
  });
}

template <class Op>
constexpr Kernel<Op> kRowKernels[] = {
    {"x86.rows", kRowNormPacking, nullptr, reserve_wide<RowScratch>, row_norm}};

template <class Op>
constexpr Kernel<Op> kRowBackwardKernels[] = {{"x86.rows", kRowNormBackwardPacking, nullptr,
                                               reserve_wide<RowGradientScratch>,
                                               row_norm_backward}};

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<LayerNorm> kernel_table<LayerNorm, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kRowKernels<LayerNorm>;
}

template <>
KernelTable<RmsNorm> kernel_table<RmsNorm, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kRowKernels<RmsNorm>;
}

template <>
KernelTable<LayerNormBackward> kernel_table<LayerNormBackward, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kRowBackwardKernels<LayerNormBackward>;
}

template <>
KernelTable<RmsNormBackward> kernel_table<RmsNormBackward, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kRowBackwardKernels<RmsNormBackward>;
}

}  // namespace tenon::detail
