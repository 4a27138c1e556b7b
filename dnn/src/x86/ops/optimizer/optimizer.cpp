#include "common/ops/optimizer/optimizer.h"

#include "x86/runtime/list_tasks.h"
#include "x86/simd/casts.h"
#include "x86/simd/math.h"
#include "x86/simd/philox.h"

// A step reads and writes each tensor once, a block at a time. Tensors of another dtype than the
// arithmetic's pass through buffers in the first-level cache, unless all of them are bf16.
//
// Lamb first reads a tensor for its norms, and is then AdamW with a learning rate for each. It
// takes a few tensors at a time, so that the second reading finds them in the last cache.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

struct OptimizerScratch : ListTasks {
  using Squares = std::array<double, 2>;  ///< Of the weights, and of the updates.

  /// For Lamb. The number of a task plus that of a tensor is unique to the stretch that they share.
  Squares* of_stretches;
  double* ratios;

  OptimizerScratch(const Optimizer& optimizer, const Device& /*device*/, Arena& arena)
      : ListTasks(optimizer.weights, arena),
        of_stretches(
            arena.take<Squares>(optimizer.is_lamb ? count() + std::ssize(optimizer.weights) : 0)),
        ratios(arena.take<double>(optimizer.is_lamb ? std::ssize(optimizer.weights) : 0)) {}
};

/// A stretch of one weight and its companions, as elements of W. State that the optimiser lacks is
/// null.
template <class W>
struct Stretch {
  const W *grad, *w, *m, *v;
  W *new_w, *new_m, *new_v;
};

template <class W, bool kAdam>
HWY_FLATTEN void step_stretch(const Coefficients<W> k, const Stretch<W> s, int64_t count) {
  for_lanes<W>(count, [&](auto at) {
    Lanes<W> w = load(s.w, at);
    Lanes<W> m = kAdam || s.m != nullptr ? load(s.m, at) : Lanes<W>();
    if constexpr (kAdam) {
      Lanes<W> v = load(s.v, at);
      adamw_step(k, load(s.grad, at), w, m, v);
      store(s.new_v, at, v);
    } else {
      sgd_step(k, load(s.grad, at), w, m);
    }
    if (kAdam || s.m != nullptr) store(s.new_m, at, m);
    store(s.new_w, at, w);
  });
}

/// As Dither::round.
HWY_INLINE Floats dithered(Floats x, Lanes<uint32_t> word, Dither::Role role) {
  using Words = Lanes<uint32_t>;
  const Words high = role != Dither::kMomentum ? hn::ShiftRight<16>(word.v) : Words(0);
  const Words noise =
      role != Dither::kWeight ? hn::And(hn::Xor(high.v, word.v), Words(0xffff).v) : high;
  const Words rounded = hn::And((x.as<uint32_t>() + noise).v, Words(0xffff0000).v);
  return select(is_nan(x), x, rounded.as<float>());
}

/// AdamW where every tensor is bf16. `words` is null, or has the draws, and room for whole vectors.
HWY_FLATTEN void step_in_bfloat16(const Coefficients<float> k, const Stretch<bfloat16> s,
                                  const uint32_t* words, int64_t count) {
  for_lanes(count, [&](auto at) {
    for (const bfloat16* const input : {s.grad, s.w, s.m, s.v}) prefetch_ahead(input + at.i, 1);
    Floats w = load(s.w, at);
    Floats m = load(s.m, at);
    Floats v = load(s.v, at);
    adamw_step(k, load(s.grad, at), w, m, v);
    if (words != nullptr) {
      const Lanes<uint32_t> word = load(words, Whole{at.i});
      w = dithered(w, word, Dither::kWeight);
      m = dithered(m, word, Dither::kMomentum);
      v = dithered(v, word, Dither::kVariance);
    }
    store(s.new_w, at, w);
    store(s.new_m, at, m);
    store(s.new_v, at, v);
  });
}

template <class W>
class Step {
 public:
  Step(const Optimizer& optimizer, const Tensors<AdamW>& tensors, const StepScalars& scalars)
      : in_(tensors.in),
        out_(tensors.out),
        k_(scalars.coefficients<W>()),
        unit_(scalars.coefficients<W>(1)),
        advance_(optimizer.is_adam ? step_stretch<W, true> : step_stretch<W, false>),
        skips_(scalars.skips()) {
    if (optimizer.seed) philox_.emplace(scalars.philox());
  }

  HWY_FLATTEN OptimizerScratch::Squares measure(size_t item, int64_t first, int64_t count) const {
    Buffers buffers;
    SumPair<W> squares;
    for (const int64_t end = first + count; first < end; first += kBlock) {
      const int64_t n = std::min(kBlock, end - first);
      squares.add(n, [k = unit_, s = open(item, first, n, buffers)](auto at) {
        const Lanes<W> w = load(s.w, at);
        Lanes<W> m = load(s.m, at);
        Lanes<W> v = load(s.v, at);
        const Lanes<W> update = adamw_update(k, load(s.grad, at), w, m, v);
        return Terms<W>{w * w, update * update};
      });
    }
    return squares.totals();
  }

  /// `ratio` multiplies the learning rate.
  void update(size_t item, int64_t first, int64_t count, double ratio) const {
    Buffers buffers;
    std::array<uint32_t, kBlock + 2 * VectorPhilox::kWordsAtOnce> words;
    Coefficients<W> k = k_;
    if (ratio != 1) k.scale_rate(static_cast<W>(ratio));
    for (const int64_t end = first + count; first < end; first += kBlock) {
      const int64_t n = std::min(kBlock, end - first);
      if (philox_) philox_->generate(Dither::block_of(item, first), first % 4 + n, words.data());
      const uint32_t* const draws = philox_ ? words.data() + first % 4 : nullptr;
      if constexpr (std::is_same_v<W, float>) {
        if (is_all_bfloat16(item)) {
          step_in_bfloat16(k, as_they_lie(item, first), draws, n);
          continue;
        }
      }
      const Stretch<W> stretch = open(item, first, n, buffers);
      skips_ ? keep(stretch, n) : advance_(k, stretch, n);
      const auto close = [&](List<TensorND> list, W* values, Dither::Role role) {
        if (list.empty() || list[item].layout.dtype() == dtype_of<W>) return;
        if constexpr (std::is_same_v<W, float>) {
          const bool dithers = philox_ && list[item].layout.dtype() == DType::bf16;
          for (Whole at{0}; dithers && at.i < n; at.i += kLanes<W>)
            store(values, at, dithered(load(values, at), load(draws, at), role));
        }
        store_run(values, n, run_of(list[item]).at(first), /*stream=*/false);
      };
      close(out_.new_weights, stretch.new_w, Dither::kWeight);
      close(out_.new_momenta, stretch.new_m, Dither::kMomentum);
      close(out_.new_variances, stretch.new_v, Dither::kVariance);
      if (out_.copies.empty()) continue;
      store_run(stretch.new_w, n, run_of(out_.copies[item]).at(first), /*stream=*/false);
    }
  }

 private:
  static constexpr int64_t kBlock = 512;

  struct Buffers {
    std::array<W, kBlock> grad, w, m, v;
  };

  bool is_all_bfloat16(size_t item) const {
    const auto holds = [&](List<ConstTensorND> list) {
      return !list.empty() && list[item].layout.dtype() == DType::bf16;
    };
    return !skips_ && out_.copies.empty() &&
           std::ranges::all_of(std::array{in_.variances, in_.momenta, in_.weights, in_.grads},
                               holds);
  }

  Stretch<bfloat16> as_they_lie(size_t item, int64_t first) const {
    const auto in = [&](const auto& list) { return list[item].template as<bfloat16>() + first; };
    return {in(in_.grads),        in(in_.weights),      in(in_.momenta),       in(in_.variances),
            in(out_.new_weights), in(out_.new_momenta), in(out_.new_variances)};
  }

  Stretch<W> open(size_t item, int64_t first, int64_t count, Buffers& buffers) const {
    const auto source = [&](List<ConstTensorND> list, W* buffer) {
      return list.empty() ? nullptr : view_run(run_of(list[item]).at(first), count, buffer);
    };
    const auto target = [&](List<TensorND> list, W* buffer) {
      return list.empty()                               ? nullptr
             : list[item].layout.dtype() == dtype_of<W> ? list[item].as<W>() + first
                                                        : buffer;
    };
    return {source(in_.grads, buffers.grad.data()),      source(in_.weights, buffers.w.data()),
            source(in_.momenta, buffers.m.data()),       source(in_.variances, buffers.v.data()),
            target(out_.new_weights, buffers.w.data()),  target(out_.new_momenta, buffers.m.data()),
            target(out_.new_variances, buffers.v.data())};
  }

  static void keep(const Stretch<W>& s, int64_t count) {
    for (const auto& [from, to] : {std::pair{s.w, s.new_w}, {s.m, s.new_m}, {s.v, s.new_v}}) {
      if (from != to) std::copy_n(from, count, to);
    }
  }

  const InputsOf<AdamW>& in_;
  const OutputsOf<AdamW>& out_;
  Coefficients<W> k_, unit_;  // The second is for a learning rate of 1.
  void (*advance_)(Coefficients<W>, Stretch<W>, int64_t);
  bool skips_;
  std::optional<VectorPhilox> philox_;
};

/// Lamb's step for some tensors of the list, from number `first` on.
template <class W>
void take_trusted_step(const Device& device, const ListTasks& batch, size_t first,
                       const Step<W>& step, const OptimizerScratch& scratch) {
  batch.run(device, [&](int64_t task, size_t item, int64_t at, int64_t n) {
    scratch.of_stretches[task + item] = step.measure(first + item, at, n);
  });
  int64_t begin = 0;
  for (size_t item = 0; item < batch.list().size(); ++item) {
    const int64_t end = begin + batch.list()[item].layout.numel();
    OptimizerScratch::Squares total{};
    for (int64_t task = begin / ListTasks::kElements;
         begin < end && task * ListTasks::kElements < end; ++task) {
      for (size_t i = 0; i < total.size(); ++i) total[i] += scratch.of_stretches[task + item][i];
    }
    scratch.ratios[item] = trust_ratio(total[0], total[1]);
    begin = end;
  }
  batch.run(device, [&](int64_t /*task*/, size_t item, int64_t at, int64_t n) {
    step.update(first + item, at, n, scratch.ratios[item]);
  });
}

template <class W>
void take_step(const Device& device, const Optimizer& optimizer, const Tensors<AdamW>& tensors,
               const OptimizerScratch& scratch) {
  constexpr int64_t kCachedElements = 1 << 19;
  const StepScalars scalars(optimizer, tensors.in, tensors.out.new_step);
  const Step<W> step(optimizer, tensors, scalars);
  if (optimizer.is_lamb) {
    for (size_t first = 0; first < tensors.in.weights.size();) {
      const ListTasks batch = scratch.batch(first, kCachedElements);
      take_trusted_step(device, batch, std::exchange(first, first + batch.list().size()), step,
                        scratch);
    }
  } else {
    scratch.run(device, [&](int64_t /*task*/, size_t item, int64_t first, int64_t n) {
      step.update(item, first, n, 1);
    });
  }
  scalars.count_step();
}

template <class Op>
void optimize(const Call<Op>& call) {
  const auto run = call.problem.dtype == DType::f32 ? take_step<float> : take_step<double>;
  run(call.device, call.problem, Tensors<AdamW>(call), call.template scratch<OptimizerScratch>());
}

template <class Op>
constexpr Kernel<Op> kOptimizerKernels[] = {
    {"x86.lists", kOptimizerPacking, nullptr, reserve<OptimizerScratch>, optimize}};

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<Sgd> kernel_table<Sgd, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kOptimizerKernels<Sgd>;
}

template <>
KernelTable<AdamW> kernel_table<AdamW, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kOptimizerKernels<AdamW>;
}

template <>
KernelTable<Lamb> kernel_table<Lamb, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kOptimizerKernels<Lamb>;
}

}  // namespace tenon::detail
