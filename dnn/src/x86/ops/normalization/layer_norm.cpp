#include "common/ops/normalization/layer_norm.h"

#include "x86/runtime/tuned.h"
#include "x86/simd/casts.h"

// LayerNorm and RmsNorm, in both directions. A task is some whole rows. A row needs several passes,
// but only the first reads it from memory, and the others find it in the cache. One of the passes
// also prefetches the next row, so that memory is not idle during the arithmetic.
//
// Forward, the first pass copies the row to f32, with any residual added, and sums it for a rough
// mean. The second sums the distances from that mean, and their squares. The distances are small,
// so the variance does not cancel, and their sum corrects the mean. The third writes the output.
// RmsNorm is the same with a mean of 0.
//
// Backward, the first pass takes the two sums over the row that grad_src depends on, and the second
// writes grad_src. The gradients of the weight and the bias are sums down the columns. Each task
// takes those over its own rows during the first pass, and the tasks' sums are added in order at
// the end.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// A parameter in f32, with every element `otherwise` if it is absent.
const float* as_floats(const std::optional<ConstTensorND>& parameter, int64_t width,
                       float otherwise, float* buffer) {
  if (parameter && width > 0) return view_run(run_of(*parameter), width, buffer);
  std::fill_n(buffer, width, otherwise);
  return buffer;
}

int64_t rows_per_task(const RowNorm& norm) {
  return ceil_div(kTaskBytes / 8, std::max<int64_t>(norm.width, 1));
}

/// How far ahead the next row lies, in bytes, or some rows if they are short.
template <class T>
int64_t next_row(int64_t width) {
  return std::max<int64_t>(width * sizeof(T), 2048);
}

struct RowScratch {
  float *weight, *bias;
  float* rows;  ///< One for each worker.

  RowScratch(const RowNorm& norm, const Device& device, Arena& arena)
      : weight(arena.take<float>(norm.width)),
        bias(arena.take<float>(norm.width)),
        rows(arena.take<float>(workers_for(device, norm.rows, rows_per_task(norm)),
                               room_for(norm.width))) {}
};

template <class T>
struct RowForward {
  const T *src, *residual;
  const float *weight, *bias;
  Sink<T> dst, sum;
  float *means, *rstds;  ///< RmsNorm has no means.
  int64_t width;
  float eps;

  /// `x` is room for the row in f32.
  HWY_FLATTEN void normalize(int64_t row, float* x) const {
    const int64_t offset = row * width;
    const T* const in = src + offset;
    const T* const added = residual != nullptr ? residual + offset : nullptr;
    const int64_t ahead = next_row<T>(width);
    const double total = sum_pair(width, [=](auto at) {
      if (added != nullptr) prefetch(added + at.i, ahead);
      const Floats value = added != nullptr ? load(in, at) + load(added, at) : load(in, at);
      store(x, Whole{at.i}, value);
      return SumPair::Terms{value};
    })[0];
    // The second sum finds what rounding took from the first.
    const double share = 1 / static_cast<double>(std::max<int64_t>(width, 1));
    const auto rough = static_cast<float>(means != nullptr ? total * share : 0);
    const auto [gaps, squares] = sum_pair(width, [=](auto at) {
      prefetch(in + at.i, ahead);
      const Floats gap = load(x, Whole{at.i}) - rough;
      return SumPair::Terms{gap, gap * gap};
    });
    const double rest = means != nullptr ? gaps * share : 0;
    const auto variance = static_cast<float>(squares * share - rest * rest);
    const float rstd = 1 / std::sqrt((variance < 0 ? 0 : variance) + eps);
    if (means != nullptr) means[row] = static_cast<float>(rough + rest);
    rstds[row] = rstd;

    // Two streams of stores in one loop would flush each other's lines half written.
    if (sum.data != nullptr) store_run(x, width, {sum.data + offset, dtype_of<T>}, sum.streams);
    const Sink<T> out = dst + offset;
    out.for_lanes(width, [=, *this, fine = static_cast<float>(rest)](auto at) {
      out.put(at, fma((load(x, at) - rough - fine) * rstd, load(weight, at), load(bias, at)));
    });
  }
};

void normalize_rows(const Device& device, const RowNorm& norm, const Tensors<LayerNorm>& tensors,
                    RowScratch scratch) {
  const InputsOf<LayerNorm>& in = tensors.in;
  const OutputsOf<LayerNorm>& out = tensors.out;
  visit_tuned_float(norm.dtype, [&]<class T>(T) {
    const T* const residual = data_of<T>(in.residual);
    const RowForward<T> rows{in.src.as<T>(),
                             residual,
                             as_floats(in.weight, norm.width, 1, scratch.weight),
                             as_floats(in.bias, norm.width, 0, scratch.bias),
                             sink_of<T>(out.dst, in.src.data),
                             sink_of<T>(out.sum, residual),
                             out.mean.as<float>(),
                             out.rstd.as<float>(),
                             norm.width,
                             static_cast<float>(norm.eps)};
    parallel_work(device, norm.rows, rows_per_task(norm),
                  [&](int worker, int64_t begin, int64_t end) {
                    float* const own = scratch.rows + worker * room_for(norm.width);
                    for (int64_t row = begin; row < end; ++row) rows.normalize(row, own);
                    hwy::FlushStream();
                  });
  });
}

/// Each task sums the parameters' gradients over its own rows. There are few enough tasks that
/// those sums stay small beside the data.
struct RowGradientScratch {
  int64_t chunk, tasks;
  float *weight, *partials;

  RowGradientScratch(const RowNorm& norm, const Device& /*device*/, Arena& arena)
      : chunk(std::max(
            {rows_per_task(norm), norm.parameter_gradients ? int64_t{16} : 1, norm.rows / 256})),
        tasks(norm.parameter_gradients ? ceil_div(norm.rows, chunk) : 0),
        weight(arena.take<float>(norm.width)),
        partials(arena.take<float>(2 * tasks, room_for(norm.width))) {}
};

template <class T>
struct RowBackward {
  const T *grad_dst, *src, *grad_sum;
  const float *means, *rstds, *weight;
  Sink<T> grad_src;
  int64_t width;

  /// `partials` is null, or holds the sums for the weight and then those for the bias.
  HWY_FLATTEN void differentiate(int64_t row, float* partials) const {
    const int64_t offset = row * width;
    const float mean = means != nullptr ? means[row] : 0;
    const float rstd = rstds[row];
    const int64_t room = room_for(width);
    const auto standard = [=, in = src + offset](auto at) { return (load(in, at) - mean) * rstd; };
    const int64_t ahead = next_row<T>(width);
    const auto [plain, product] = sum_pair(width, [=, *this](auto at) {
      prefetch(src + offset + at.i, ahead);
      prefetch(grad_dst + offset + at.i, ahead);
      const Floats grad = load(grad_dst + offset, at);
      if (partials != nullptr) {
        const Whole own{at.i};
        store(partials, own, fma(grad, standard(at), load(partials, own)));
        store(partials + room, own, grad + load(partials + room, own));
      }
      const Floats weighted = grad * load(weight, at);
      return SumPair::Terms{weighted, weighted * standard(at)};
    });
    const auto shift =
        static_cast<float>(means != nullptr ? plain / static_cast<double>(width) : 0);
    const auto slope = static_cast<float>(product / static_cast<double>(width));

    const Sink<T> out = grad_src + offset;
    out.for_lanes(width, [=, *this](auto at) {
      if (grad_sum != nullptr) prefetch(grad_sum + offset + at.i, ahead);
      const Floats weighted = load(grad_dst + offset, at) * load(weight, at);
      const Floats own = (weighted - shift - standard(at) * slope) * rstd;
      out.put(at, grad_sum != nullptr ? own + load(grad_sum + offset, at) : own);
    });
  }
};

void store_parameter_gradients(const Device& device, const RowGradientScratch& scratch,
                               int64_t width, const ParameterGradients& gradients) {
  constexpr int64_t kTile = 256;
  const int64_t chunk = kTile * ceil_div(kTaskBytes / 8 / kTile, scratch.tasks + 1);
  parallel_for(device, width, chunk, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first += kTile) {
      const int64_t count = std::min(kTile, end - first);
      std::array<std::array<float, kTile>, 2> sums{};
      for (int64_t i = 0; i < 2 * scratch.tasks; ++i) {
        float* const sum = sums[i % 2].data();
        const float* const partial = scratch.partials + i * room_for(width) + first;
        for_lanes(count, [=](auto at) { store(sum, at, load(sum, at) + load(partial, at)); });
      }
      for (int64_t i = 0; i < count; ++i) gradients.store(first + i, sums[0][i], sums[1][i]);
    }
  });
}

void differentiate_rows(const Device& device, const RowNorm& norm,
                        const Tensors<LayerNormBackward>& tensors,
                        const RowGradientScratch& scratch) {
  if (norm.width == 0) return;
  const InputsOf<LayerNormBackward>& in = tensors.in;
  visit_tuned_float(norm.dtype, [&]<class T>(T) {
    const RowBackward<T> rows{in.grad_dst.as<T>(),
                              in.src.as<T>(),
                              data_of<T>(in.grad_sum),
                              in.mean.as<float>(),
                              in.rstd.as<float>(),
                              as_floats(in.weight, norm.width, 1, scratch.weight),
                              sink_of<T>(tensors.out.grad_src, in.grad_dst.data),
                              norm.width};
    parallel_for(device, norm.rows, scratch.chunk, [&](int64_t begin, int64_t end) {
      float* partials = nullptr;
      if (norm.parameter_gradients) {
        partials = scratch.partials + begin / scratch.chunk * 2 * room_for(norm.width);
        std::fill_n(partials, 2 * room_for(norm.width), 0);
      }
      for (int64_t row = begin; row < end; ++row) rows.differentiate(row, partials);
      hwy::FlushStream();
    });
  });
  if (norm.parameter_gradients)
    store_parameter_gradients(device, scratch, norm.width, {in, tensors.out});
}

template <class Op>
void row_norm(const Call<Op>& call) {
  normalize_rows(call.device, call.problem, Tensors<LayerNorm>(call),
                 call.template scratch<RowScratch>());
}

template <class Op>
void row_norm_backward(const Call<Op>& call) {
  differentiate_rows(call.device, call.problem, Tensors<LayerNormBackward>(call),
                     call.template scratch<RowGradientScratch>());
}

template <class Op>
constexpr Kernel<Op> kRowKernels[] = {
    {"x86.rows", kRowNormPacking, unless_f32, reserve<RowScratch>, row_norm}};

template <class Op>
constexpr Kernel<Op> kRowBackwardKernels[] = {{"x86.rows", kRowNormBackwardPacking, unless_f32,
                                               reserve<RowGradientScratch>, row_norm_backward}};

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
