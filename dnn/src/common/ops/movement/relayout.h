#pragma once

#include "common/dispatch/kernel.h"
#include "common/plans/mapping.h"
#include "tenon/ops/relayout.h"

namespace tenon::detail {

template <>
struct Problem<Relayout> {
  using Op = Relayout;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);

  bool casts;
  bool transposes;  ///< Whether src and dst differ in which axis is innermost.
};

template <>
struct Problem<Concat> {
  using Op = Concat;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);

  int axis;
};

// A backend's repacking step is its kernel for these two.

/// For a Relayout within one dtype.
void copy_by_repacking(const Call<Relayout>& call);
void concat_by_repacking(const Call<Concat>& call);

/// A Relayout between dtypes, computed in one that makes it round only once.
Mapping mapping_of(const Call<Relayout>& call);

/// A tuned backend's kernels, given its elementwise engine. Unless that engine can also transpose
/// quickly, a cast that changes the innermost axis is repacked first.
template <void (*kMap)(const Device&, const Mapping&), bool kMapTransposes = false>
constexpr std::array<Kernel<Relayout>, 3> relayout_kernels(
    const std::array<std::string_view, 3>& names) {
  using Reason = const char*;
  constexpr auto kCast = [](const Call<Relayout>& call) { kMap(call.device, mapping_of(call)); };
  return {{{.name = names[0],
            .declines = [](const Problem<Relayout>& problem, const Device&) -> Reason {
              return problem.casts ? "the dtypes differ" : nullptr;
            },
            .run = copy_by_repacking},
           {.name = names[1],
            .declines = [](const Problem<Relayout>& problem, const Device&) -> Reason {
              if (!problem.casts) return "the dtypes are the same";
              return problem.transposes && !kMapTransposes ? "the innermost axes differ" : nullptr;
            },
            .run = kCast},
           {.name = names[2],
            .packing = {.alike = {"dst", "src"}},
            .declines = [](const Problem<Relayout>& problem, const Device&) -> Reason {
              return problem.casts ? nullptr : "the dtypes are the same";
            },
            .run = kCast}}};
}

}  // namespace tenon::detail
