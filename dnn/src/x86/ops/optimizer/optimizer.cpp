#include "common/ops/optimizer/optimizer.h"

#include "x86/runtime/list_tasks.h"
#include "x86/runtime/tuned.h"
#include "x86/simd/casts.h"
#include "x86/simd/math.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

struct OptimizerScratch : ListTasks {
  OptimizerScratch(const Optimizer& optimizer, const Device& /*device*/, Arena& arena)
      : ListTasks(optimizer.weights, arena) {}
};

/// A stretch of one weight and its companions, in f32. State that the optimiser lacks is null.
struct Stretch {
  const float *grad, *w, *m, *v;
  float *new_w, *new_m, *new_v;
};

template <bool kAdam>
HWY_FLATTEN void step_stretch(const Coefficients<float> k, const Stretch s, int64_t count) {
  for_lanes(count, [&](auto at) {
    Floats w = load(s.w, at);
    Floats m = kAdam || s.m != nullptr ? load(s.m, at) : Floats();
    if constexpr (kAdam) {
      Floats v = load(s.v, at);
      adamw_step(k, load(s.grad, at), w, m, v);
      store(s.new_v, at, v);
    } else {
      sgd_step(k, load(s.grad, at), w, m);
    }
    if (kAdam || s.m != nullptr) store(s.new_m, at, m);
    store(s.new_w, at, w);
  });
}

class Step {
 public:
  Step(const Optimizer& optimizer, const Tensors<AdamW>& tensors, const StepScalars& scalars)
      : in_(tensors.in),
        out_(tensors.out),
        k_(scalars.coefficients<float>()),
        advance_(optimizer.is_adam ? step_stretch<true> : step_stretch<false>),
        skips_(scalars.skips()) {}

  void update(size_t item, int64_t first, int64_t count) const {
    std::array<float, kBlock> grads;
    std::array<float, kBlock> weights;
    for (const int64_t end = first + count; first < end; first += kBlock) {
      const int64_t n = std::min(kBlock, end - first);
      const auto state = [&](const auto& list) {
        return list.empty() ? nullptr : list[item].template as<float>() + first;
      };
      const Run new_weights = run_of(out_.new_weights[item]).at(first);
      float* const direct = new_weights.as<float>();
      const Stretch stretch{view_run(run_of(in_.grads[item]).at(first), n, grads.data()),
                            view_run(run_of(in_.weights[item]).at(first), n, weights.data()),
                            state(in_.momenta),
                            state(in_.variances),
                            direct != nullptr ? direct : weights.data(),
                            state(out_.new_momenta),
                            state(out_.new_variances)};
      skips_ ? keep(stretch, n) : advance_(k_, stretch, n);
      if (direct == nullptr) store_run(stretch.new_w, n, new_weights, /*stream=*/false);
      if (out_.copies.empty()) continue;
      store_run(stretch.new_w, n, run_of(out_.copies[item]).at(first), /*stream=*/false);
    }
  }

 private:
  static constexpr int64_t kBlock = 512;

  static void keep(const Stretch& s, int64_t count) {
    for (const auto& [from, to] : {std::pair{s.w, s.new_w}, {s.m, s.new_m}, {s.v, s.new_v}}) {
      if (from != to) std::copy_n(from, count, to);
    }
  }

  const InputsOf<AdamW>& in_;
  const OutputsOf<AdamW>& out_;
  Coefficients<float> k_;
  void (*advance_)(Coefficients<float>, Stretch, int64_t);
  bool skips_;
};

template <class Op>
void optimize(const Call<Op>& call) {
  const Tensors<AdamW> tensors(call);
  const StepScalars scalars(call.problem, tensors);
  const Step step(call.problem, tensors, scalars);
  call.template scratch<OptimizerScratch>().run(
      call.device, [&](int64_t /*task*/, size_t item, int64_t first, int64_t n) {
        step.update(item, first, n);
      });
  scalars.count_step();
}

template <class Op>
constexpr Kernel<Op> kOptimizerKernels[] = {
    {"x86.lists", kOptimizerPacking, unless_f32, reserve<OptimizerScratch>, optimize}};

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

}  // namespace tenon::detail
