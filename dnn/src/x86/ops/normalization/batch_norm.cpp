#include "common/ops/normalization/batch_norm.h"
#include "common/plans/statistics.h"
#include "x86/engines/channels/slabs.h"
#include "x86/runtime/tuned.h"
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

/// Loads a vector, and prefetches `ahead` elements further on. That is later in the same run if
/// runs are long, and in a later run if they are short.
struct Reader {
  int64_t ahead = 0;

  template <class T, class At>
  HWY_INLINE Floats read(const T* run, At at) const {
    prefetch(run + at.i, ahead * sizeof(T));
    return load(run, at);
  }
};

/// The arithmetic of one direction, on one vector of the run at `offset`. `terms` is for the first
/// pass and `result` for the second, where `k(i)` gives coefficient i. `write_beside` writes any
/// second output.
template <class T>
struct ChannelForward : Reader {
  const T *src, *residual;
  Sink<T> output;
  bool has_relu;

  template <class At>
  HWY_INLINE SumPair::Terms terms(int64_t offset, At at, Floats center) const {
    const Floats gap = read(src + offset, at) - center;
    return {gap, gap * gap};
  }

  template <class At, class K>
  HWY_INLINE Floats result(int64_t offset, At at, const K& k) const {
    Floats y = fma(read(src + offset, at) - k(0), k(1), k(2));
    if (residual != nullptr) y = y + read(residual + offset, at);
    return has_relu ? relu(y) : y;
  }

  void write_beside(int64_t /*offset*/, int64_t /*count*/) const {}
};

template <class T>
struct ChannelBackward : Reader {
  const T *grad_dst, *src, *dst;
  Sink<T> output, grad_residual;
  bool training;

  template <class At>
  HWY_INLINE Floats gradient(int64_t offset, At at) const {
    const Floats grad = read(grad_dst + offset, at);
    return dst != nullptr ? relu_backward(grad, read(dst + offset, at)) : grad;
  }

  template <class At>
  HWY_INLINE SumPair::Terms terms(int64_t offset, At at, Floats center) const {
    const Floats grad = gradient(offset, at);
    return {grad, grad * (read(src + offset, at) - center)};
  }

  template <class At, class K>
  HWY_INLINE Floats result(int64_t offset, At at, const K& k) const {
    const Floats grad = gradient(offset, at);
    if (!training) return grad * k(1);
    return fma(grad, k(1), fma(read(src + offset, at) - k(0), k(2), k(3)));
  }

  /// grad_residual has a loop of its own. Streaming stores to two outputs in one loop would evict
  /// each other's half-written cache lines.
  HWY_INLINE void write_beside(int64_t offset, int64_t count) const {
    if (grad_residual.data == nullptr) return;
    const Sink<T> run = grad_residual + offset;
    run.for_lanes(count, [&](auto at) { run.put(at, gradient(offset, at)); });
  }
};

/// The loops over runs, for ChannelForward or ChannelBackward.
template <class Direction>
class PassOf final : public ChannelPass {
 public:
  explicit PassOf(const Direction& direction) : direction_(direction) {}

  HWY_FLATTEN void sum_along(const Runs& runs, float center, SumPair& sums) const override {
    SumPair local = sums;
    for_each_run(runs, [&](const Direction& direction, int64_t offset, int64_t count) {
      local.add(count, [&](auto at) { return direction.terms(offset, at, center); });
    });
    sums = local;
  }

  HWY_FLATTEN void sum_across(const Runs& runs, const float* centers, float* first,
                              float* second) const override {
    for_each_run(runs, [=](const Direction& direction, int64_t offset, int64_t count) {
      for_lanes(count, [&](auto at) {
        const SumPair::Terms terms = direction.terms(offset, at, load(centers, at));
        store(first, at, load(first, at) + terms.first);
        store(second, at, load(second, at) + terms.second);
      });
    });
  }

  HWY_FLATTEN void write_along(const Runs& runs, const Coefficients<float>& k) const override {
    write(runs, [k](int i, auto /*at*/) { return Floats(k[i]); });
  }

  HWY_FLATTEN void write_across(const Runs& runs,
                                const Coefficients<const float*>& k) const override {
    write(runs, [k](int i, auto at) { return load(k[i], at); });
  }

 private:
  /// Copies of the arguments can stay in registers, whatever the stores may alias.
  template <class F>
  HWY_INLINE void for_each_run(const Runs runs, const F& f) const {
    constexpr int64_t kAhead = 512;
    Direction direction = direction_;
    const bool is_short = runs.count > 0 && runs.count < kAhead && runs.repeats > 1;
    direction.ahead = is_short ? ceil_div(kAhead, runs.count) * runs.pitch : kAhead;
    for (int64_t i = 0; i < runs.repeats; ++i)
      f(direction, runs.offset + i * runs.pitch, runs.count);
  }

  template <class K>
  HWY_INLINE void write(const Runs& runs, const K& k) const {
    for_each_run(runs, [&](const Direction& direction, int64_t offset, int64_t count) {
      direction.write_beside(offset, count);
      const auto run = direction.output + offset;
      // What is too short to stream is read before it is written.
      for (int64_t i = 0; count < 8 * run.kPerLine && i < count + run.kPerLine; i += run.kPerLine) {
        prefetch(run.data, (direction.ahead + i) * sizeof(*run.data));
      }
      run.for_lanes(count, [&](auto at) {
        run.put(at, direction.result(offset, at, [&](int i) { return k(i, at); }));
      });
    });
  }

  Direction direction_;
};

void normalize_channels(const ChannelNorm& norm, const Tensors<BatchNorm>& tensors,
                        const Slabs& slabs) {
  const ForwardStatistics statistics(norm, tensors);
  const auto settle = [&](int64_t batch, int64_t group) {
    const int64_t first = group * norm.group_size;
    const int64_t set = batch * norm.groups + group;
    Moments moments;
    for (int64_t part = 0; part < slabs.parts() && norm.training; ++part) {
      for (int64_t channel = first; channel < first + norm.group_size; ++channel) {
        const Slabs::Partial& sums = slabs.partial(batch, part, channel);
        moments.merge(Moments::of_shifted(static_cast<double>(slabs.positions_in(part)),
                                          sums.center, sums.first, sums.second));
      }
    }
    const auto standard = statistics.standard(set, moments);
    statistics.store(set, moments);
    for (int64_t channel = first; channel < first + norm.group_size; ++channel) {
      const Affine<float> k = statistics.affine<float>(channel, standard);
      slabs.set_coefficients(batch, channel, {k.center, k.scale, k.shift});
    }
  };
  const InputsOf<BatchNorm>& in = tensors.in;
  visit_tuned_float(norm.dtype, [&]<class T>(T) {
    const PassOf<ChannelForward<T>> pass({{},
                                          in.src.as<T>(),
                                          data_of<T>(in.residual),
                                          sink_of<T>(tensors.out.dst, in.src.data),
                                          norm.relu});
    slabs.run(
        {pass, norm.training, [](int64_t /*set*/) { return std::optional<float>(); }, settle});
  });
}

void differentiate_channels(const ChannelNorm& norm, const Tensors<BatchNormBackward>& tensors,
                            const Slabs& slabs) {
  const InputsOf<BatchNormBackward>& in = tensors.in;
  const OutputsOf<BatchNormBackward>& out = tensors.out;
  const BackwardStatistics statistics(norm, tensors);
  const bool for_parameters = out.grad_weight || out.grad_bias;
  const bool measures = norm.training || for_parameters;
  const auto sums_of = [&](int64_t batch, int64_t channel) {
    GradientSums sums;
    for (int64_t part = 0; part < slabs.parts() && measures; ++part) {
      const Slabs::Partial& partial = slabs.partial(batch, part, channel);
      sums.merge({partial.first, partial.second});
    }
    return sums;
  };
  const auto settle = [&](int64_t batch, int64_t group) {
    const int64_t first = group * norm.group_size;
    GradientSums weighted;
    for (int64_t channel = first; channel < first + norm.group_size; ++channel) {
      weighted.merge(sums_of(batch, channel), statistics.weight.get(channel, 1));
    }
    for (int64_t channel = first; channel < first + norm.group_size; ++channel) {
      const auto k = statistics.slopes<float>(batch * norm.groups + group, channel, weighted);
      slabs.set_coefficients(batch, channel, {k.center, k.of_grad, k.of_src, k.shift});
    }
  };
  visit_tuned_float(norm.dtype, [&]<class T>(T) {
    const Sink<T> grad_src = sink_of<T>(out.grad_src, in.grad_dst.data);
    const PassOf<ChannelBackward<T>> pass({{},
                                           in.grad_dst.as<T>(),
                                           in.src.as<T>(),
                                           data_of<T>(in.dst),
                                           grad_src,
                                           sink_of<T>(out.grad_residual),
                                           norm.training});
    slabs.run({pass, measures,
               [&](int64_t set) { return std::optional(statistics.mean.get<float>(set)); },
               settle});
  });

  for (int64_t channel = 0; channel < norm.channels && for_parameters; ++channel) {
    GradientSums total;
    for (int64_t batch = 0; batch < norm.batches(); ++batch) {
      const GradientSums sums = sums_of(batch, channel);
      total.merge({sums.plain, sums.centered * statistics.rstd.get(batch * norm.groups +
                                                                   channel / norm.group_size)});
    }
    statistics.gradients.store(channel, total.centered, total.plain);
  }
}

template <class Op>
void channel_norm(const Call<Op>& call) {
  normalize_channels(call.problem, Tensors<BatchNorm>(call), call.template scratch<Slabs>());
}

template <class Op>
void channel_norm_backward(const Call<Op>& call) {
  differentiate_channels(call.problem, Tensors<BatchNormBackward>(call),
                         call.template scratch<Slabs>());
}

template <class Op>
constexpr Kernel<Op> kChannelKernels[] = {
    {"x86.slabs", kChannelNormPacking, unless_f32, reserve<Slabs>, channel_norm}};

template <class Op>
constexpr Kernel<Op> kChannelBackwardKernels[] = {
    {"x86.slabs", kChannelNormBackwardPacking, unless_f32, reserve<Slabs>, channel_norm_backward}};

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
