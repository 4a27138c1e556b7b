#include "x86/engines/map/map.h"
#include "x86/engines/tiles/pairs.h"
#include "x86/ops/recurrent/layers.h"
#include "x86/runtime/either_width.h"

// The kernels differ only in how they multiply. All keep to our own products, whose bits do not
// depend on the number of threads.

namespace tenon::detail {
namespace x86::HWY_NAMESPACE {
namespace {

/// Why a method cannot take a layer, or null if it can.
const char* declined_by(StepMethod method, const RecurrentLayer& layer, const Device& device) {
  switch (method) {
    case StepMethod::amx: return unless_pairs<PairUnit::amx>(layer, device);
    case StepMethod::pairs: return unless_pairs<PairUnit::vectors>(layer, device);
    case StepMethod::thin:
    case StepMethod::tiles: break;
  }
  return nullptr;
}

/// `method` is that of the large products. Few rows take others, unless the weights are tiny.
RecurrentMethods methods_for(StepMethod method, const RecurrentLayer& layer) {
  constexpr int64_t kFewRows = 8, kLeastSide = 16, kStretchBytes = 2 << 20;
  const std::string_view kernel = method == StepMethod::amx     ? "x86.pairs.amx"
                                  : method == StepMethod::pairs ? "x86.pairs"
                                                                : "x86.tiles";
  if (layer.positions() > 0 && layer.positions() <= kFewRows &&
      std::min(layer.inputs, layer.timeline.hidden) >= kLeastSide) {
    return {StepMethod::thin, {map, kStretchBytes, "x86.thin", kernel}};
  }
  // AMX always multiplies 32 rows.
  const bool wastes_rows = method == StepMethod::amx && layer.timeline.batch < 3;
  return {wastes_rows ? StepMethod::pairs : method, {map, kStretchBytes, kernel, kernel}};
}

template <template <class, class> class Cells, class Op, StepMethod kMethod>
struct RecurrentKernel {
  template <class W>
  struct Engine : Cells<CellOf<Op>, W> {
    Engine(const Problem<Op>& problem, const Device& device, Arena& arena)
        : Cells<CellOf<Op>, W>(problem, device, arena, methods_for(kMethod, problem)) {}
  };

  static constexpr Kernel<Op> named(std::string_view name) {
    return {.name = name,
            .packing = kRecurrentPacking<Op>,
            .declines = [](const Problem<Op>& problem,
                           const Device& device) { return declined_by(kMethod, problem, device); },
            .workspace = reserve<EitherWidth<Engine>>,
            .run =
                [](const Call<Op>& call) {
                  const Timeline& timeline = call.problem.timeline;
                  call.template scratch<EitherWidth<Engine>>().run();
                  if (call.in.lengths)
                    check_indices(call.problem.rule, timeline.lengths, 0, timeline.batch);
                },
            .yields =
                [](const Problem<Op>& /*problem*/, const Device& /*device*/) {
                  return kMethod == StepMethod::pairs && !pair_vectors_are_fast();
                }};
  }
};

template <template <class, class> class Cells, class Op>
constexpr Kernel<Op> kRecurrentKernels[] = {
    RecurrentKernel<Cells, Op, StepMethod::amx>::named("x86.pairs.amx"),
    RecurrentKernel<Cells, Op, StepMethod::pairs>::named("x86.pairs"),
    RecurrentKernel<Cells, Op, StepMethod::tiles>::named("x86.tiles")};

}  // namespace
}  // namespace x86::HWY_NAMESPACE

template <>
KernelTable<Lstm> kernel_table<Lstm, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kRecurrentKernels<x86::simd::RecurrentCells, Lstm>;
}

template <>
KernelTable<Gru> kernel_table<Gru, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kRecurrentKernels<x86::simd::RecurrentCells, Gru>;
}

template <>
KernelTable<LstmBackward> kernel_table<LstmBackward, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kRecurrentKernels<x86::simd::RecurrentCellGradients, LstmBackward>;
}

template <>
KernelTable<GruBackward> kernel_table<GruBackward, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kRecurrentKernels<x86::simd::RecurrentCellGradients, GruBackward>;
}

}  // namespace tenon::detail
