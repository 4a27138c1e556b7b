#pragma once

#include <string_view>
#include <vector>

#include "tenon/detail/definition.h"
#include "tenon/explanation.h"

namespace tenon::detail {

/// Which kernels an operator may choose among.
struct Selection {
  std::string_view pinned;  ///< A kernel's own string, which lasts until the process ends.
  size_t workspace_limit = SIZE_MAX;
};

using Allocator = FunctionRef<void*(std::string_view name, const TensorLayout& layout)>;

/// Calls a user's allocator, which may or may not take the name of the output.
template <class Allocate>
void* allocate_with(Allocate& allocate, std::string_view name, const TensorLayout& layout) {
  if constexpr (std::is_invocable_v<Allocate&, std::string_view, const TensorLayout&>) {
    return allocate(name, layout);
  } else {
    return allocate(layout);
  }
}

/// The way from a call's arguments to a kernel, the same for every operator and backend: deduce,
/// check, select, repack, run. It borrows an operator's state for one call. Operator and
/// AnyOperator describe what its functions do.
///
/// Each field of an argument has as many items as its kind allows. Only in Operands must the
/// fields at the end be there when they are empty.
class TENON_API Pipeline {
 public:
  Pipeline(const Definition& definition, const void* param, const Handle& handle,
           const Selection& selection)
      : definition_(definition), param_(param), handle_(handle), selection_(selection) {}

  void deduce_layout(Fields<TensorLayout> in, Fields<LayoutHint> hints,
                     FunctionRef<void(Fields<TensorLayout>)> use) const;
  size_t workspace_bytes(Fields<TensorLayout> in, Fields<TensorLayout> out) const;
  size_t workspace_bytes(Fields<TensorLayout> in, Fields<LayoutHint> hints) const;
  void check_exec(Fields<TensorLayout> in, Fields<TensorLayout> out, size_t workspace_bytes) const;
  Explanation explain(Fields<TensorLayout> in, Fields<TensorLayout> out) const;

  struct Chosen {
    std::string_view kernel;
    size_t workspace_bytes = 0;
  };
  Chosen choose(Fields<TensorLayout> in, Fields<TensorLayout> out) const;

  void exec(const Operands& operands, Workspace workspace) const;
  /// The same for layouts that have passed `choose`.
  void exec_prepared(const Operands& operands, Workspace workspace) const;
  void exec_allocating(Fields<ConstTensorND> in, Fields<LayoutHint> hints, Allocator allocate,
                       Workspace workspace, FunctionRef<void(Fields<TensorND>)> use) const;

  std::vector<std::string_view> kernels() const;
  /// The kernel's own copy of a name. Throws UnsupportedError if there is no such candidate.
  std::string_view find_kernel(std::string_view name) const;
  /// Times the kernels, leaves the results of the fastest in the outputs, and returns its name.
  std::string_view run_fastest(const Operands& operands, Workspace workspace) const;

  static const Device& device_of(const Handle& handle) { return *handle.device_; }
  /// A handle that only borrows the device, for a kernel that calls other operators.
  static Handle handle_of(const Device& device) { return Handle(device); }

 private:
  friend class Dispatcher;

  const std::vector<CallHook>* hooks() const { return handle_.hooks_.get(); }
  /// The same pipeline with other parameters.
  Pipeline with(const void* param) const { return {definition_, param, handle_, selection_}; }
  /// Checks layouts, and lends them to `use` as tensors with null pointers.
  void query(Fields<TensorLayout> in, Fields<TensorLayout> out,
             FunctionRef<void(const Operands&)> use) const;
  void deduce(const Operands& operands, Fields<LayoutHint> hints,
              FunctionRef<void(Fields<TensorLayout>)> use) const;
  void check_layouts(const Operands& operands) const;
  void check_pointers(Fields<ConstTensorND> in, Fields<TensorND> out, Workspace workspace) const;
  void run_allocating(const Operands& operands, Fields<LayoutHint> hints, Allocator allocate,
                      Workspace workspace) const;

  const Definition& definition_;
  const void* param_;
  const Handle& handle_;
  const Selection& selection_;
};

/// Throws the LayoutError for an enum parameter that holds none of its enum's values.
[[noreturn]] TENON_API void throw_bad_enum(const Signature& signature, size_t parameter,
                                           size_t value);

}  // namespace tenon::detail
