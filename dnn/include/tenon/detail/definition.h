#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "tenon/detail/fields.h"
#include "tenon/detail/function_ref.h"
#include "tenon/handle.h"
#include "tenon/schema.h"

namespace tenon::detail {

class AnyKernel;
class AddedKernel;
class Dispatcher;

/// The tensors of a call, seen in two ways: as the operator's own Inputs and Outputs structs, which
/// its kernels read, and as the items of their fields, which all shared code reads.
struct Operands {
  const void* inputs;
  const void* outputs;
  Fields<ConstTensorND> in;
  Fields<TensorND> out;
};

/// All that depends on the type of an operator's struct. The rest of Tenon holds that struct as a
/// `const void* param` and goes through this interface, so it is compiled once for all operators.
///
/// Results live on the stack and are lent to a callback, so that a call allocates nothing. There is
/// one Definition for each operator, and it is never destroyed.
class TENON_API Definition {
 public:
  Definition(const Signature& its_signature, Schema its_schema);
  Definition(const Definition&) = delete;
  Definition& operator=(const Definition&) = delete;
  virtual ~Definition();

  const Signature& signature;
  const Schema schema;
  /// The newest kernel that a program has registered, which links to the one before.
  mutable std::atomic<AddedKernel*> newest_added = nullptr;

  /// A copy of `param`, or the defaults if that is null.
  virtual std::shared_ptr<void> copy(const void* param) const = 0;
  virtual ParameterValue get(const void* param, size_t position) const = 0;
  /// Returns false if that parameter cannot hold the value.
  virtual bool set(void* param, size_t position, const ParameterValue& value) const = 0;
  /// Lends `use` the same parameters, with another capacity if they have one.
  virtual void with_capacity(const void* param, std::optional<int64_t> capacity,
                             FunctionRef<void(const void*)> use) const = 0;

  /// Copies tensors into the operator's structs. Fields that are left out keep their defaults.
  virtual void assemble(Fields<ConstTensorND> in, Fields<TensorND> out,
                        FunctionRef<void(const Operands&)> use) const = 0;
  /// Checks the parameters and the inputs, and lends `use` dense outputs. Without `hints`, the
  /// dtypes and shapes of `given` serve as the hints.
  virtual void deduce(const void* param, const void* inputs, Fields<LayoutHint> hints,
                      Fields<TensorND> given,
                      FunctionRef<void(Fields<TensorLayout>)> use) const = 0;

  /// Lends `use` the operator's Problem. A user's operator has none.
  virtual void analyse(const void* param, const Operands& operands,
                       FunctionRef<void(const void* problem)> use) const;
  /// Calls `f` on Tenon's own kernels for a backend, best first, until it returns true.
  virtual bool any_kernel(Backend backend, Isa isa, FunctionRef<bool(const AnyKernel&)> f) const;
};

/// Holds the Definition of Op. For Tenon's operators it is compiled in their files under
/// common/ops, and for a user's it is in tenon/extension.h.
template <class Op>
struct TENON_API Defined {
  static const Definition& definition();
};

}  // namespace tenon::detail
