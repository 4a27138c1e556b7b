#pragma once

#include "arguments.h"
#include "tenon/detail/fields.h"

namespace tenon::python {

/// Fills an operator's Inputs and Outputs from the arguments, a field at a time, and collects the
/// results. A field is a tensor, an optional one or a list.
class Fields {
 public:
  Fields(const Signature& signature, const Arguments& arguments, size_t results)
      : signature_(signature), arguments_(arguments), result_count_(results) {}

  void set_input(size_t i, ConstTensorND& tensor, TensorLayout& layout) const;
  void set_input(size_t i, std::optional<ConstTensorND>& tensor,
                 std::optional<TensorLayout>& layout) const;
  void set_input(size_t i, List<ConstTensorND>& tensors, List<TensorLayout>& layouts);

  /// An array that was given for an output must be what its hint, if it has one, asks for.
  void check_hint(size_t i, std::span<const LayoutHint> hint) const;

  /// Takes the array that was given, whose layout replaces the deduced one, or else a new one.
  void set_output(size_t i, TensorND& tensor, TensorLayout& layout);
  void set_output(size_t i, std::optional<TensorND>& tensor, std::optional<TensorLayout>& layout);
  void set_output(size_t i, List<TensorND>& tensors, List<TensorLayout>& layouts);
  /// Makes the output of that name, for the exact form.
  void* allocate(std::string_view name, const TensorLayout& layout);

  /// The one result, or a tuple of them all, with None for an optional one that is absent.
  nb::object result() const;

 private:
  TensorND place(size_t i, const Arguments::Slot* given, TensorLayout& layout,
                 nb::object& array) const;

  const Signature& signature_;
  const Arguments& arguments_;
  size_t result_count_;
  std::array<nb::object, 12> results_;
  detail::OwnedFields<ConstTensorND> input_lists_;
  detail::OwnedFields<TensorND> output_lists_;
};

}  // namespace tenon::python
