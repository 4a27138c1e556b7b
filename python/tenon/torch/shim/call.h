#pragma once

#include <tenon/layouts_of.h>
#include <tenon/operator.h>

#include <array>

#include "result.h"
#include "tensors.h"

namespace tenon::shim {

/// Asks the system for huge pages under a large tensor that is about to be written, as NumPy does.
/// The C library maps such memory afresh each time, and taking a fault for each 4 KiB of it costs
/// several times what an elementwise operator does.
void prefer_huge_pages(const Tensor& x);

/// One call of an ATen operator, as its route sees it.
///
/// A route is a function that takes a Call and then the arguments of the operator's functional
/// form. It asks the Call for its result tensors, so that one route also serves the `out` and the
/// in-place overloads. It gives what PyTorch would, with the same dtypes and strides.
///
/// A route may decline, or let an error of Tenon's or of PyTorch's escape. PyTorch's own kernel
/// then runs, and gives the result or its own error. So a route must not have changed an argument
/// by then, other than an `out` tensor.
class Call {
 public:
  /// The tensors that the caller gave for the results, if any.
  using Destinations = std::array<const Tensor*, 3>;

  Call(const Handle& handle, at::Device device, bool always, const Destinations& destinations,
       bool is_in_place)
      : handle_(handle),
        device_(device),
        destinations_(destinations),
        always_(always),
        is_in_place_(is_in_place) {}

  const Handle& handle() const { return handle_; }
  at::Device device() const { return device_; }
  /// Whether the rules of speed are turned off.
  bool always() const { return always_; }
  bool is_in_place() const { return is_in_place_; }
  /// The tensor that the caller gave for result `i`, or null.
  const Tensor* destination(size_t i = 0) const { return destinations_[i]; }

  /// The tensor for result `i`: the caller's if there is one, and otherwise a new one. A caller's
  /// tensor without elements is resized. One of another shape or dtype is a LayoutError.
  Tensor result(IntArrayRef shape, ScalarType dtype,
                at::MemoryFormat format = at::MemoryFormat::Contiguous, size_t i = 0) const;
  Tensor second_result(IntArrayRef shape, ScalarType dtype,
                       at::MemoryFormat format = at::MemoryFormat::Contiguous) const {
    return result(shape, dtype, format, 1);
  }
  /// A new tensor on the call's device.
  Tensor empty(IntArrayRef shape, ScalarType dtype,
               at::MemoryFormat format = at::MemoryFormat::Contiguous) const;

  /// Runs one of Tenon's operators, with the workspace that it needs.
  template <class Op>
  void run(const Op& parameters, const InputsOf<Op>& from, const OutputsOf<Op>& to) const {
    const Operator<Op> op = handle_.create_operator(parameters);
    Tensor memory;
    const size_t bytes = op.get_workspace_in_bytes(input_layouts<Op>(from), output_layouts<Op>(to));
    op.exec(from, to, workspace(bytes, memory));
  }

  /// Scratch memory, which lasts as long as `owner` does, and until the thread asks again.
  Workspace workspace(size_t bytes, Tensor& owner) const;

 private:
  const Handle& handle_;
  at::Device device_;
  Destinations destinations_;
  bool always_, is_in_place_;
};

}  // namespace tenon::shim
