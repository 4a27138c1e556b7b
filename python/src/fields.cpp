#include "fields.h"

namespace tenon::python {

void Fields::set_input(size_t i, ConstTensorND& tensor, TensorLayout& layout) const {
  const Arguments::Slots given = arguments_.input(i);
  if (given.empty()) refuse(signature_.name, signature_.inputs[i] + std::string(" is None"));
  tensor = given[0].tensor;
  layout = tensor.layout;
}

void Fields::set_input(size_t i, std::optional<ConstTensorND>& tensor,
                       std::optional<TensorLayout>& layout) const {
  for (const Arguments::Slot& given : arguments_.input(i)) {
    tensor = given.tensor;
    layout = given.tensor.layout;
  }
}

void Fields::set_input(size_t i, List<ConstTensorND>& tensors, List<TensorLayout>& layouts) {
  const Arguments::Slots given = arguments_.input(i);
  std::vector<ConstTensorND>& list = input_lists_.emplace_back();
  list.reserve(given.size());
  layouts.reserve(given.size());
  for (const Arguments::Slot& item : given) {
    list.emplace_back(item.tensor);
    layouts.push_back(item.tensor.layout);
  }
  tensors = list;
}

void Fields::check_hint(size_t i, std::span<const LayoutHint> hint) const {
  if (hint.empty()) return;
  for (const Arguments::Slot& given : arguments_.output(i)) {
    const TensorLayout& layout = given.tensor.layout;
    const bool wrong_dtype = hint[0].dtype && *hint[0].dtype != layout.dtype();
    if (!wrong_dtype && (!hint[0].shape || *hint[0].shape == layout.shape())) continue;
    refuse(signature_.name, given.name() + " " + to_string(layout) + " does not have the " +
                                (wrong_dtype ? "dtype" : "shape") + " that was asked for");
  }
}

TensorND Fields::place(size_t i, const Arguments::Slot* given, TensorLayout& layout,
                       nb::object& array) const {
  if (given != nullptr) layout = given->tensor.layout;
  arguments_.check_untracked(layout.dtype());
  if (given == nullptr) return {arguments_.allocate(signature_.outputs[i], layout, array), layout};
  array = given->array;
  return given->tensor;
}

void Fields::set_output(size_t i, TensorND& tensor, TensorLayout& layout) {
  const Arguments::Slots given = arguments_.output(i);
  tensor = place(i, given.empty() ? nullptr : given.data(), layout, results_[i]);
}

void Fields::set_output(size_t i, std::optional<TensorND>& tensor,
                        std::optional<TensorLayout>& layout) {
  if (layout) return set_output(i, tensor.emplace(), *layout);
  if (arguments_.output(i).empty()) return;
  refuse(signature_.name, std::string("out has an array for ") + signature_.outputs[i] +
                              ", which was not asked for");
}

void Fields::set_output(size_t i, List<TensorND>& tensors, List<TensorLayout>& layouts) {
  const Arguments::Slots given = arguments_.output(i);
  if (!given.empty()) layouts.resize(given.size());  // The library checks their number.
  std::vector<TensorND>& list = output_lists_.emplace_back();
  list.reserve(layouts.size());
  nb::list arrays;
  for (size_t item = 0; item < layouts.size(); ++item) {
    nb::object array;
    list.push_back(place(i, given.empty() ? nullptr : &given[item], layouts[item], array));
    arrays.append(array);
  }
  tensors = list;
  results_[i] = std::move(arrays);
}

void* Fields::allocate(std::string_view name, const TensorLayout& layout) {
  arguments_.check_untracked(layout.dtype());
  return arguments_.allocate(name, layout, results_[signature_.outputs.find(name)]);
}

nb::object Fields::result() const {
  if (result_count_ == 1) return results_[0];
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(static_cast<Py_ssize_t>(result_count_)));
  if (!tuple.is_valid()) throw nb::python_error();
  for (size_t i = 0; i < result_count_; ++i) {
    nb::object item = results_.at(i).is_valid() ? results_[i] : nb::none();
    PyTuple_SetItem(tuple.ptr(), static_cast<Py_ssize_t>(i), item.release().ptr());
  }
  return tuple;
}

}  // namespace tenon::python
