#pragma once

#include <string_view>
#include <vector>

#include "common/core/device.h"
#include "common/dispatch/arena.h"
#include "common/dispatch/field_store.h"
#include "tenon/packing.h"

namespace tenon::detail {

/// The tensors of a call as one kernel sees them. Those that lack the layout which its Packing asks
/// for are replaced with copies in the workspace.
class Repacked {
 public:
  Repacked(const AnyPacking& packing, const Signature& signature, Fields<ConstTensorND> in,
           Fields<TensorND> out, Arena& arena);

  Fields<ConstTensorND> in() const { return in_.fields(); }
  Fields<TensorND> out() const { return out_.fields(); }
  bool copies_inputs() const { return copies_inputs_; }
  bool copies_outputs() const { return copies_outputs_; }

  void copy_in(const Device& device) const;
  void copy_out(const Device& device) const;
  /// The fields that have a copy.
  std::vector<std::string_view> names() const;

 private:
  const Signature& signature_;
  Fields<ConstTensorND> given_in_;
  Fields<TensorND> given_out_;
  FieldStore<ConstTensorND> in_;
  FieldStore<TensorND> out_;
  bool copies_inputs_, copies_outputs_;
};

}  // namespace tenon::detail
