#pragma once

// An operator of your own, or a kernel of your own for any operator. docs/own-operator.md walks
// through both.

#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "tenon/detail/typed_definition.h"
#include "tenon/operator.h"
#include "tenon/packing.h"

namespace tenon {

namespace detail {
class UsersKernel;
}

/// What every kernel is given, whatever its operator.
class TENON_API KernelContext {
 public:
  /// The handle's options. A CUDA kernel finds its GPU current, and enqueues on their `stream`.
  const HandleInfo& handle_info() const;
  /// The bytes that the kernel asked for, aligned to 256.
  Workspace workspace() const { return workspace_; }

  /// Calls `body(begin, end)` for each chunk of 0..size-1, on the threads of an x86 handle, and
  /// otherwise on this one. The chunks do not depend on the number of threads, so a result need not
  /// either. If any call throws, one of the exceptions is thrown here once all have ended.
  void parallel_for(int64_t size, int64_t chunk,
                    const std::function<void(int64_t begin, int64_t end)>& body) const;

  /// For an operator whose signature has a `capacity`. Its kernels must call this once, before they
  /// touch an output. In the exact form, it allocates the outputs for `count()` results.
  void size_outputs(const std::function<int64_t()>& count) const;

 private:
  friend class detail::UsersKernel;

  KernelContext(const detail::Device& device, Workspace workspace,
                const detail::FunctionRef<void(int64_t)>* allocate)
      : device_(device), workspace_(workspace), allocate_(allocate) {}

  const detail::Device& device_;
  Workspace workspace_;
  const detail::FunctionRef<void(int64_t)>* allocate_;
};

/// A call that has passed every check. An output may be the same memory as its in-place partner.
/// Tensors may be empty, and their pointers are aligned only to an element.
template <class Op>
struct KernelCall : KernelContext {
  const Op& param;
  const InputsOf<Op>& in;
  const OutputsOf<Op>& out;
};

/// A kernel of your own. Only `name` and `run` are required.
template <class Op>
struct OwnKernel {
  std::string name;
  Packing<Op> packing{};
  /// Why it cannot run a call, as a string literal, or null if it can. This and `workspace` may
  /// read only parameters and layouts: in a query, the pointers are null.
  std::function<const char*(const KernelCall<Op>&)> declines{};
  /// The bytes of scratch memory that it needs.
  std::function<size_t(const KernelCall<Op>&)> workspace{};
  std::function<void(const KernelCall<Op>&)> run{};
};

/// An operator of your own is a struct like those in tenon/ops, with two static functions more:
///
///   static Outputs<TensorLayout> deduce(const Op&, const Inputs<ConstTensorND>&,
///                                       const Outputs<LayoutHint>&);
///   static void reference(const KernelCall<Op>&);
///
/// `deduce` checks the parameters and the inputs' layouts, throwing LayoutError, and gives dense
/// outputs. `reference` is the plain kernel that all others are checked against, and its tensors
/// are row-major.
template <class Op>
concept OwnOperator = (requires { &Op::deduce; }) || (requires { &Op::reference; });

namespace detail {

/// An OwnKernel without its operator's type.
struct ErasedKernel {
  template <class Result>
  using Function = std::function<Result(const KernelContext&, const void* param, const Operands&)>;

  std::string name;
  Names contiguous, dense, alike, images;
  Function<const char*> declines;
  Function<size_t> workspace;
  Function<void> run;
};

template <class Op, class Result>
ErasedKernel::Function<Result> erase_function(std::function<Result(const KernelCall<Op>&)> typed) {
  if (!typed) return {};
  return [f = std::move(typed)](const KernelContext& context, const void* param,
                                const Operands& operands) {
    return f({context, *static_cast<const Op*>(param),
              *static_cast<const InputsOf<Op>*>(operands.inputs),
              *static_cast<const OutputsOf<Op>*>(operands.outputs)});
  };
}

TENON_API void add_reference(const Definition& definition, ErasedKernel::Function<void> run);
TENON_API void add_kernel(const Definition& definition, Backend backend, ErasedKernel kernel);
TENON_API void remove_kernel(const Definition& definition, std::string_view name);
TENON_API void add_operator(const Definition& definition);

template <OwnOperator Op>
struct Defined<Op> {
  static const Definition& definition() {
    static const Definition* const kDefinition = [] {
      const auto* const made = new TypedDefinition<Op, Op>;
      add_reference(*made, erase_function<Op, void>(Op::reference));
      return made;
    }();
    return *kDefinition;
  }
};

}  // namespace detail

// Each of these holds for the whole process, and any thread may call it at any time.

/// Lets `create_operator` find an operator of your own by its name, and lists it in `operators()`.
/// A name with a dot, such as "acme.Cosine", will never be that of one of Tenon's own.
/// Doing so again changes nothing. A name that another operator has is a LayoutError.
template <OwnOperator Op>
void register_operator() {
  detail::add_operator(detail::Defined<Op>::definition());
}

/// Puts a kernel ahead of all that `Backend::x86` or `Backend::cuda` has so far for Op, which may
/// be one of Tenon's. A name that another of its kernels has is a LayoutError.
template <class Op>
void register_kernel(Backend backend, const OwnKernel<Op>& kernel) {
  const Packing<Op>& packing = kernel.packing;
  detail::add_kernel(
      detail::Defined<Op>::definition(), backend,
      {kernel.name, packing.contiguous, packing.dense, packing.alike, packing.images,
       detail::erase_function<Op>(kernel.declines), detail::erase_function<Op>(kernel.workspace),
       detail::erase_function<Op>(kernel.run)});
}

/// Withdraws such a kernel. Calls that are running finish, and an operator or a plan that is pinned
/// to it then throws UnsupportedError.
template <class Op>
void unregister_kernel(std::string_view name) {
  detail::remove_kernel(detail::Defined<Op>::definition(), name);
}

}  // namespace tenon
