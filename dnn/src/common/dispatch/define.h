#pragma once

#include <type_traits>

#include "common/core/isas.h"
#include "common/dispatch/any_kernel.h"
#include "common/dispatch/kernel.h"
#include "tenon/detail/typed_definition.h"

// The Definition of one of Tenon's operators. Its file under common/ops includes this, and ends
// with
//
//   template struct tenon::detail::Defined<tenon::Name>;
//
// The build finds that line, and adds the operator to `tenon::operators()`.

namespace tenon::detail {

/// A row of a kernel table.
template <class Op>
class TableKernel final : public AnyKernel {
 public:
  explicit TableKernel(const Kernel<Op>& row) : row_(row) {}

  std::string_view name() const override { return row_.name; }
  AnyPacking packing() const override { return AnyPacking::of(row_.packing); }

  const char* declines(const Offer& offer) const override {
    return row_.declines == nullptr ? nullptr : row_.declines(problem_of(offer), offer.device);
  }
  void reserve(const Offer& offer, Arena& arena) const override {
    if (row_.workspace != nullptr) row_.workspace(problem_of(offer), offer.device, arena);
  }
  bool yields(const Offer& offer) const override {
    return row_.yields != nullptr && row_.yields(problem_of(offer), offer.device);
  }
  void run(const Offer& offer, Arena arena, const AllocateOutputs* allocate) const override {
    row_.run(Call<Op>(*static_cast<const Op*>(offer.param),
                      *static_cast<const InputsOf<Op>*>(offer.operands.inputs),
                      *static_cast<const OutputsOf<Op>*>(offer.operands.outputs), problem_of(offer),
                      offer.device, arena, allocate));
  }

 private:
  static const Problem<Op>& problem_of(const Offer& offer) {
    return *static_cast<const Problem<Op>*>(offer.problem);
  }

  const Kernel<Op>& row_;
};

template <class Op>
class BuiltinDefinition final : public TypedDefinition<Op, Problem<Op>> {
 public:
  void analyse(const void* param, const Operands& operands,
               FunctionRef<void(const void*)> use) const override {
    const Problem<Op> problem(*static_cast<const Op*>(param),
                              *static_cast<const InputsOf<Op>*>(operands.inputs),
                              *static_cast<const OutputsOf<Op>*>(operands.outputs));
    use(&problem);
  }

  bool any_kernel(Backend backend, Isa isa, FunctionRef<bool(const AnyKernel&)> f) const override {
    for (const Kernel<Op>& row : table_of(backend, isa)) {
      if (f(TableKernel<Op>(row))) return true;
    }
    return false;
  }

 private:
  /// At Isa::baseline, x86 has a table whose kernels all decline, so that `explain` can say why.
  static KernelTable<Op> table_of(Backend backend, [[maybe_unused]] Isa isa) {
    if constexpr (TENON_WITH_X86) {
      if (backend == Backend::x86)
        return visit_isa(isa, [](auto known) { return kernel_table<Op, Backend::x86, known>(); });
    }
    if constexpr (TENON_WITH_CUDA) {
      if (backend == Backend::cuda) return kernel_table<Op, Backend::cuda>();
    }
    return backend == Backend::naive ? kernel_table<Op, Backend::naive>() : KernelTable<Op>();
  }
};

template <class Op>
const Definition& Defined<Op>::definition() {
  static const Definition* const kDefinition = new BuiltinDefinition<Op>;
  return *kDefinition;
}

}  // namespace tenon::detail
