#include "common/ops/normalization/batch_norm.h"
#include "common/plans/statistics.h"
#include "x86/engines/channels/slabs.h"
#include "x86/ops/normalization/column_sums.h"
#include "x86/simd/casts.h"
#include "x86/simd/math.h"

// The arithmetic of BatchNorm and GroupNorm. engines/channels/slabs.h runs two passes over the
// images and defines the words used here, and common/plans/statistics.h has the step between the
// passes.
//
// Forward, the first pass sums d = src - center and d^2, and the second writes d * scale + shift,
// with d now taken about the mean, and with any residual and ReLU. Backward, with g the gradient
// behind the ReLU, the first pass sums g and g (src - mean), and the second writes grad_src, which
// is linear in g and src.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// Loads a vector, and prefetches `ahead` elements further on.
struct Reader {
  int64_t ahead = 0;

  template <class T, class At>
  HWY_INLINE Lanes<Wide<T>> read(const T* run, At at) const {
    prefetch(run + at.i, ahead * sizeof(T));
    return load(run, at);
  }
};

/// The arithmetic of one direction, on one vector of the run at `offset`. `terms` is for the first
/// pass and `result` for the second, where `k(i)` gives coefficient i. `write_beside` writes any
/// second output.
template <class T>
struct ChannelForward : Reader {
  using W = Wide<T>;
  static constexpr int kCoefficients = 3;

  const T *src, *residual;
  Sink<T> output;
  bool has_relu;

  template <class At>
  HWY_INLINE Terms<W> terms(int64_t offset, At at, Lanes<W> center) const {
    const Lanes<W> gap = read(src + offset, at) - center;
    return {gap, gap * gap};
  }

  template <class At, class K>
  HWY_INLINE Lanes<W> result(int64_t offset, At at, const K& k) const {
    Lanes<W> y = fma(read(src + offset, at) - k(0), k(1), k(2));
    if (residual != nullptr) y = y + read(residual + offset, at);
    return has_relu ? relu(y) : y;
  }

  void write_beside(int64_t /*offset*/, int64_t /*count*/) const {}
};

template <class T>
struct ChannelBackward : Reader {
  using W = Wide<T>;
  static constexpr int kCoefficients = 5;

  const T *grad_dst, *src, *dst;
  Sink<T> output, grad_residual;
  bool training;

  template <class At>
  HWY_INLINE Lanes<W> gradient(int64_t offset, At at) const {
    const Lanes<W> grad = read(grad_dst + offset, at);
    return dst != nullptr ? relu_backward(grad, read(dst + offset, at)) : grad;
  }

  template <class At>
  HWY_INLINE Terms<W> terms(int64_t offset, At at, Lanes<W> center) const {
    const Lanes<W> grad = gradient(offset, at);
    return {grad, grad * (read(src + offset, at) - center)};
  }

  template <class At, class K>
  HWY_INLINE Lanes<W> result(int64_t offset, At at, const K& k) const {
    const Lanes<W> grad = gradient(offset, at);
    if (!training) return grad * k(1);
    return fma(grad, k(1), fma((read(src + offset, at) - k(0)) * k(2), k(3), k(4)));
  }

  /// grad_residual has a loop of its own. Streaming stores to two outputs in one loop would evict
  /// each other's half-written cache lines.
  HWY_INLINE void write_beside(int64_t offset, int64_t count) const {
    if (grad_residual.data == nullptr) return;
    const Sink<T> run = grad_residual + offset;
    run.for_lanes(count, [&](auto at) { run.put(at, gradient(offset, at)); });
  }
};

/// The loops over runs, for ChannelForward or ChannelBackward. They work on copies of their
/// arguments, which can stay in registers whatever the stores may alias.
template <class Direction, class W = typename Direction::W>
class PassOf final : public ChannelPass<W> {
 public:
  explicit PassOf(const Direction& direction) : direction_(direction) {}

  HWY_FLATTEN void sum_along(const ChannelRuns& given, const W* centers, double* first,
                             double* second) const override {
    const ChannelRuns runs = given;
    const Direction direction = reading(runs.ahead);
    for (int64_t plane = 0; plane < runs.planes; ++plane) {
      const Lanes<W> center = centers[plane];
      SumPair<W> sums;
      for (int64_t row = 0; row < runs.rows; ++row) {
        const int64_t offset = runs.offset + row * runs.pitch + plane * runs.plane_pitch;
        sums.add(runs.count, [&](auto at) { return direction.terms(offset, at, center); });
      }
      const std::array<double, 2> totals = sums.totals();
      first[plane] += totals[0];
      second[plane] += totals[1];
    }
  }

  /// It takes a row from each of kStreams stretches at once, which also saves loads of the sums.
  HWY_FLATTEN void sum_across(const ChannelRuns& given, const W* centers, W* first,
                              W* second) const override {
    const ChannelRuns runs = given;
    const Direction direction = reading(std::max<int64_t>(runs.pitch, 256));
    const int64_t share = ceil_div(runs.rows, kStreams) | 1;
    for (int64_t start = 0; start < std::min(share, runs.rows); ++start) {
      for_lanes<W>(runs.count, [&](auto at) {
        const Whole own{at.i};
        const Lanes<W> center = load(centers, at);
        Terms<W> sums{};
        for (int64_t row = start; row < runs.rows; row += share) {
          const Terms<W> terms = direction.terms(runs.offset + row * runs.pitch, at, center);
          sums = {sums.first + terms.first, sums.second + terms.second};
        }
        store(first, own, load(first, own) + sums.first);
        store(second, own, load(second, own) + sums.second);
      });
    }
  }

  HWY_FLATTEN void write_along(const ChannelRuns& given,
                               const ChannelCoefficients<W>& k) const override {
    const ChannelRuns runs = given;
    const Direction direction = reading(runs.ahead);
    for (int64_t row = 0; row < runs.rows; ++row) {
      for (int64_t plane = 0; plane < runs.planes; ++plane) {
        std::array<Lanes<W>, Direction::kCoefficients> own;
        for (int i = 0; i < Direction::kCoefficients; ++i) own[i] = k[i][plane];
        write(direction, runs.offset + row * runs.pitch + plane * runs.plane_pitch, runs.count,
              [&](int i, auto /*at*/) { return own[i]; });
      }
    }
  }

  HWY_FLATTEN void write_across(const ChannelRuns& given,
                                const ChannelCoefficients<W>& k) const override {
    const ChannelRuns runs = given;
    const Direction direction = reading(runs.ahead);
    for (int64_t row = 0; row < runs.rows; ++row) {
      write(direction, runs.offset + row * runs.pitch, runs.count,
            [k](int i, auto at) { return load(k[i], at); });
    }
  }

 private:
  HWY_INLINE Direction reading(int64_t ahead) const {
    Direction direction = direction_;
    direction.ahead = ahead;
    return direction;
  }

  template <class K>
  HWY_INLINE static void write(const Direction& direction, int64_t offset, int64_t count,
                               const K& k) {
    direction.write_beside(offset, count);
    const auto run = direction.output + offset;
    run.for_lanes(count, [&](auto at) {
      run.put(at, direction.result(offset, at, [&](int i) { return k(i, at); }));
    });
  }

  Direction direction_;
};

/// Calls `f(set, its first channel in the slab)` for each set of a slab.
template <class W, class F>
HWY_INLINE void for_each_set(const ChannelNorm& norm, const Slab<W>& slab, const F& f) {
  int64_t set = slab.batch * norm.groups + slab.channel / norm.group_size;
  for (int64_t first = 0; first < slab.channels; first += norm.group_size) f(set++, first);
}

/// The elements of the sets of src, for what is done one element at a time.
template <class T>
class SetElements {
 public:
  using W = Wide<T>;

  SetElements(const ChannelNorm& norm, const T* src) : norm_(norm), src_(src) {
    for (size_t i = 0; i < pilots_.size() && norm.set_size() > 0; ++i) {
      // Multiples of the golden ratio fall in step with no axis.
      const double share = std::fmod(static_cast<double>(i + 1) * std::numbers::phi, 1);
      pilots_[i] = offset_of(static_cast<int64_t>(share * static_cast<double>(norm.set_size())));
    }
  }

  const T* start(int64_t batch, int64_t channel) const {
    if (norm_.set_size() == 0) return src_;  // It may be null.
    return src_ + batch * norm_.channels * norm_.pixels + channel * channel_stride();
  }

  /// The mean of a few scattered elements. If all are equal, it is exact.
  HWY_INLINE W rough_mean(const T* set) const {
    if (norm_.set_size() == 0) return 0;
    const auto pair = [&](int i) { return widen(set[pilots_[i]]) + widen(set[pilots_[i + 1]]); };
    return ((pair(0) + pair(2)) + (pair(4) + pair(6))) / 8;
  }

  HWY_NOINLINE Moments exact_moments(const T* set) const {
    return Moments::of_elements(static_cast<double>(norm_.set_size()), true, [&](const auto& take) {
      for (int64_t sample = 0; sample < norm_.batch_size(); ++sample) {
        for (int64_t channel = 0; channel < norm_.group_size; ++channel) {
          const T* const plane =
              set + sample * norm_.channels * norm_.pixels + channel * channel_stride();
          for (int64_t i = 0; i < norm_.pixels; ++i) take(widen(plane[i * pixel_stride()]));
        }
      }
    });
  }

 private:
  int64_t channel_stride() const { return norm_.channels_last ? 1 : norm_.pixels; }
  int64_t pixel_stride() const { return norm_.channels_last ? norm_.channels : 1; }

  int64_t offset_of(int64_t i) const {
    const int64_t plane = i / norm_.pixels;
    return plane / norm_.group_size * norm_.channels * norm_.pixels +
           plane % norm_.group_size * channel_stride() + i % norm_.pixels * pixel_stride();
  }

  const ChannelNorm& norm_;
  const T* src_;
  std::array<int64_t, 8> pilots_{};
};

template <class T, class W = Wide<T>>
void normalize_channels(const ChannelNorm& norm, const Tensors<BatchNorm>& tensors,
                        const Slabs<W>& slabs) {
  const InputsOf<BatchNorm>& in = tensors.in;
  const ForwardStatistics statistics(norm, tensors);
  if (norm.channels == 0) {
    // GroupNorm still has its groups, though no slab holds them.
    for (int64_t set = 0; set < norm.sets(); ++set)
      statistics.store(set, {}, statistics.standard(set, {}));
    return;
  }
  const SetElements<T> elements(norm, in.src.as<T>());
  const auto center = [&](const Slab<W>& slab) {
    for_each_set(norm, slab, [&](int64_t /*set*/, int64_t first) {
      const W rough = elements.rough_mean(elements.start(slab.batch, slab.channel + first));
      for (int64_t i = first; i < first + norm.group_size; ++i) slab.k[0][i] = rough;
    });
  };
  const auto moments_of = [&](const Slab<W>& slab, int64_t first) {
    double gaps = 0;
    double squares = 0;
    for (int64_t i = first; i < first + norm.group_size; ++i) {
      gaps += slab.first[i];
      squares += slab.second[i];
    }
    const Moments moments =
        Moments::of_shifted(static_cast<double>(norm.set_size()), slab.k[0][first], gaps, squares);
    // On rare data the squares overflow, or the center is so far off that they mostly cancel.
    const bool is_sound = std::isfinite(squares) && squares <= 32 * moments.squares;
    return is_sound ? moments
                    : elements.exact_moments(elements.start(slab.batch, slab.channel + first));
  };
  const auto settle = [&](const Slab<W>& slab) {
    for_each_set(norm, slab, [&](int64_t set, int64_t first) {
      const Moments moments = norm.training ? moments_of(slab, first) : Moments();
      const auto standard = statistics.standard(set, moments);
      statistics.store(set, moments, standard);
      for (int64_t i = first; i < first + norm.group_size; ++i) {
        const Affine<W> k = statistics.affine<W>(slab.channel + i, standard);
        slab.k[0][i] = k.center;
        slab.k[1][i] = k.scale;
        slab.k[2][i] = k.shift;
      }
    });
  };
  const PassOf<ChannelForward<T>> pass({{},
                                        in.src.as<T>(),
                                        data_of<T>(in.residual),
                                        sink_of<T>(tensors.out.dst, in.src.data),
                                        norm.relu});
  slabs.run({pass, norm.training, ChannelForward<T>::kCoefficients, center, settle});
}

template <class W>
struct ChannelGradientScratch {
  Slabs<W> slabs;
  ColumnSums<W> of_batches;  ///< What each batch adds to the gradients of the parameters.

  ChannelGradientScratch(const ChannelNorm& norm, const Device& device, Arena& arena)
      : slabs(norm, device, arena),
        of_batches(norm.parameter_gradients ? norm.batches() : 0, norm.channels, arena) {}
};

template <class T, class W = Wide<T>>
void differentiate_channels(const Device& device, const ChannelNorm& norm,
                            const Tensors<BatchNormBackward>& tensors,
                            const ChannelGradientScratch<W>& scratch) {
  const InputsOf<BatchNormBackward>& in = tensors.in;
  const OutputsOf<BatchNormBackward>& out = tensors.out;
  const BackwardStatistics statistics(norm, tensors);
  const auto center = [&](const Slab<W>& slab) {
    for_each_set(norm, slab, [&](int64_t set, int64_t first) {
      for (int64_t i = first; i < first + norm.group_size; ++i) slab.k[0][i] = in.mean.as<W>()[set];
    });
  };
  const auto settle = [&](const Slab<W>& slab) {
    // The weights wait where the slopes of the gradient will go.
    const ChannelCoefficients<W> k = slab.k;
    if (in.weight) {
      load_run(run_of(*in.weight).at(slab.channel), slab.channels, k[1]);
    } else {
      std::fill_n(k[1], slab.channels, 1);
    }
    for_each_set(norm, slab, [&](int64_t set, int64_t first) {
      const int64_t end = first + norm.group_size;
      GradientSums weighted;
      for (int64_t i = first; i < end; ++i)
        weighted.merge({slab.first[i], slab.second[i]}, k[1][i]);
      const Slopes<W> slopes = statistics.slopes<W>(set, weighted);
      for (int64_t i = first; i < end; ++i) {
        k[0][i] = slopes.center;
        k[1][i] *= slopes.of_grad;
        k[2][i] = slopes.rstd;
        k[3][i] = slopes.of_src;
        k[4][i] = slopes.shift;
      }
    });
    if (!norm.parameter_gradients) return;
    W* const of_weight = scratch.of_batches.of_weight(slab.batch) + slab.channel;
    W* const of_bias = scratch.of_batches.of_bias(slab.batch) + slab.channel;
    for (int64_t i = 0; i < slab.channels; ++i) {
      of_weight[i] = static_cast<W>(slab.second[i] * k[2][i]);
      of_bias[i] = static_cast<W>(slab.first[i]);
    }
  };
  const PassOf<ChannelBackward<T>> pass({{},
                                         in.grad_dst.as<T>(),
                                         in.src.as<T>(),
                                         data_of<T>(in.dst),
                                         sink_of<T>(out.grad_src, in.grad_dst.data),
                                         sink_of<T>(out.grad_residual),
                                         norm.training});
  scratch.slabs.run({pass, norm.training || norm.parameter_gradients,
                     ChannelBackward<T>::kCoefficients, center, settle});
  scratch.of_batches.store_totals(device, in, out);
}

template <class Op>
void channel_norm(const Call<Op>& call) {
  visit_float(call.problem.dtype, [&]<class T>(T) {
    normalize_channels<T>(call.problem, Tensors<BatchNorm>(call),
                          call.template scratch<Slabs<Wide<T>>>());
  });
}

template <class Op>
void channel_norm_backward(const Call<Op>& call) {
  visit_float(call.problem.dtype, [&]<class T>(T) {
    differentiate_channels<T>(call.device, call.problem, Tensors<BatchNormBackward>(call),
                              call.template scratch<ChannelGradientScratch<Wide<T>>>());
  });
}

template <class Op>
constexpr Kernel<Op> kChannelKernels[] = {
    {"x86.slabs", kChannelNormPacking, nullptr, reserve_wide<Slabs>, channel_norm}};

template <class Op>
constexpr Kernel<Op> kChannelBackwardKernels[] = {{"x86.slabs", kChannelNormBackwardPacking,
                                                   nullptr, reserve_wide<ChannelGradientScratch>,
                                                   channel_norm_backward}};

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<BatchNorm> kernel_table<BatchNorm, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kChannelKernels<BatchNorm>;
}

template <>
KernelTable<GroupNorm> kernel_table<GroupNorm, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kChannelKernels<GroupNorm>;
}

template <>
KernelTable<BatchNormBackward> kernel_table<BatchNormBackward, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kChannelBackwardKernels<BatchNormBackward>;
}

template <>
KernelTable<GroupNormBackward> kernel_table<GroupNormBackward, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kChannelBackwardKernels<GroupNormBackward>;
}

}  // namespace tenon::detail
