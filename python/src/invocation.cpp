#include "invocation.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>

#include "arguments.h"
#include "gil.h"

namespace tenon::python {
namespace {

/// The tensors, layouts or hints of a call, field after field. Those of an ordinary call fit in
/// this object, so that it allocates nothing.
template <class T>
class Flattened {
 public:
  /// There will be at most `room` items.
  explicit Flattened(size_t room) { items_.reserve(room); }

  void start_field() { fields_[size_++] = {items_.data() + items_.size(), size_t{0}}; }
  void add(const T& item) {
    items_.push_back(item);
    fields_[size_ - 1] = {fields_[size_ - 1].data(), fields_[size_ - 1].size() + 1};
  }
  std::span<const std::span<const T>> fields() const { return {fields_.data(), size_}; }

 private:
  alignas(T) std::array<std::byte, 12 * sizeof(T)> memory_;
  std::pmr::monotonic_buffer_resource resource_{memory_.data(), memory_.size()};
  std::pmr::vector<T> items_{&resource_};
  std::array<std::span<const T>, kMaxFields> fields_;
  size_t size_ = 0;
};

nb::object python_layout(const TensorLayout& layout) {
  return layout_type()(tuple_of(layout.shape()), kDTypeNames[static_cast<size_t>(layout.dtype())],
                       tuple_of(layout.strides()));
}

nb::object python_explanation(const Explanation& explanation) {
  nb::list candidates;
  for (const Candidate& each : explanation.candidates) {
    const auto repacked = [&](size_t i) { return nb::cast(each.repacked[i]); };
    candidates.append(nb::make_tuple(each.name, to_string(each.backend), each.declined,
                                     each.workspace_bytes,
                                     tuple_of(each.repacked.size(), repacked)));
  }
  return nb::make_tuple(explanation.kernel.empty() ? nb::none() : nb::cast(explanation.kernel),
                        candidates, to_string(explanation));
}

class Invocation {
 public:
  Invocation(const Request& request, OperatorMaker& maker)
      : request_(request),
        schema_(request.schema),
        results_(request),
        arguments_(request, results_),
        op_(maker.make(arguments_.handle(), request.parameters)),
        inputs_(arguments_.inputs().size()),
        input_layouts_(arguments_.inputs().size()),
        hints_(schema_.outputs.size()) {
    if (request.kernel) op_ = op_.pinned(*request.kernel);
    if (request.workspace_limit) op_ = op_.with_workspace_limit(*request.workspace_limit);
    for (size_t field = 0; field < schema_.inputs.size(); ++field) {
      inputs_.start_field();
      input_layouts_.start_field();
      for (const Arguments::Slot& slot : arguments_.input(field)) {
        inputs_.add(slot.tensor);
        input_layouts_.add(slot.tensor.layout);
      }
    }
    for (size_t field = 0; field < schema_.outputs.size(); ++field) {
      hints_.start_field();
      if (const std::optional<LayoutHint> hint = hint_for(field)) hints_.add(*hint);
    }
  }

  nb::object run() {
    if (request_.is_exact()) return run_exact();
    // Where `out` is the only output, it is also the hint, which the library checks below.
    const bool is_given = schema_.outputs.size() == 1 && !arguments_.outputs().empty();
    const auto deduced = is_given ? std::vector<TensorArgument<TensorLayout>>(1)
                                  : op_.deduce_layout(input_layouts_.fields(), hints_.fields());
    if (request_.query == "deduce_layout") return pack_layouts(deduced);

    size_t room = arguments_.outputs().size();
    for (const TensorArgument<TensorLayout>& layouts : deduced) room += layouts.size();
    Flattened<TensorND> outputs(room);
    Flattened<TensorLayout> layouts(room);
    for (size_t field = 0; field < deduced.size(); ++field) {
      if (!is_given) check_wanted(field, deduced[field]);
      outputs.start_field();
      layouts.start_field();
      place(field, deduced[field], outputs);
      for (const TensorND& tensor : outputs.fields()[field]) layouts.add(tensor.layout);
    }
    if (request_.query)
      return python_explanation(op_.explain(input_layouts_.fields(), layouts.fields()));

    const Workspace workspace =
        arguments_.workspace(op_.get_workspace_in_bytes(input_layouts_.fields(), layouts.fields()));
    arguments_.announce_writes();
    {
      const WithoutGil released;
      op_.exec(inputs_.fields(), outputs.fields(), workspace);
    }
    return results_.pack(arrays_);
  }

 private:
  bool is_list(size_t output) const { return schema_.outputs[output].kind == TensorKind::list; }

  /// An output that is not returned gets no hint, and a list follows its inputs.
  std::optional<LayoutHint> hint_for(size_t output) const {
    if (!results_.position_of(output) || is_list(output)) return std::nullopt;
    const char* const op = request_.name();
    nb::handle dtype = output == 0 ? request_.dtype : nb::none();
    if (!request_.hints.is_none()) {
      const nb::handle entry =
          PyDict_GetItemString(request_.hints.ptr(), schema_.outputs[output].name.data());
      if (entry.is(Py_False)) return std::nullopt;
      if (entry.is_valid()) dtype = entry;
      if (!dtype.is_none() && nb::isinstance(dtype, layout_type())) {
        const TensorLayout layout = Parameter{op, "a hint", dtype}.layout();
        return LayoutHint{layout.dtype(), layout.shape()};
      }
    }
    LayoutHint hint;
    if (!dtype.is_none()) hint.dtype = Parameter{op, "dtype", dtype}.dtype();
    if (output == 0 && !request_.shape.is_none())
      hint.shape = Parameter{op, "shape", request_.shape}.dims();
    return hint;
  }

  void check_wanted(size_t field, const TensorArgument<TensorLayout>& deduced) const {
    if (!deduced.empty() || is_list(field) || arguments_.output(field).empty()) return;
    refuse(request_.name(), "out has an array for " + std::string(schema_.outputs[field].name) +
                                ", which was not asked for");
  }

  /// An array that was given for an output must be what its hint, if it has one, asks for.
  void check_hint(size_t field, const Arguments::Slot& given) const {
    for (const LayoutHint& hint : hints_.fields()[field]) {
      const TensorLayout& layout = given.tensor.layout;
      const bool wrong_dtype = hint.dtype && *hint.dtype != layout.dtype();
      if (!wrong_dtype && (!hint.shape || *hint.shape == layout.shape())) continue;
      refuse(request_.name(), given.name() + " " + to_string(layout) + " does not have the " +
                                  (wrong_dtype ? "dtype" : "shape") + " that was asked for");
    }
  }

  /// Takes the arrays that were given for an output, or else makes new ones. The library checks
  /// their number and their layouts.
  void place(size_t field, const TensorArgument<TensorLayout>& deduced,
             Flattened<TensorND>& outputs) {
    if (is_list(field)) arrays_[field] = nb::list();
    for (const Arguments::Slot& given : arguments_.output(field)) {
      check_hint(field, given);
      keep(field, given.array, given.tensor.layout);
      outputs.add(given.tensor);
    }
    if (!arguments_.output(field).empty()) return;
    for (const TensorLayout& layout : deduced)
      outputs.add({request_.query ? nullptr : allocate(field, layout), layout});
  }

  void* allocate(size_t field, const TensorLayout& layout) {
    nb::object array;
    void* const data = arguments_.allocate(schema_.outputs[field].name, layout, array);
    keep(field, array, layout);
    return data;
  }

  void keep(size_t field, const nb::object& array, const TensorLayout& layout) {
    if (!request_.query) arguments_.check_untracked(layout.dtype());
    if (is_list(field)) return nb::borrow<nb::list>(arrays_[field]).append(array);
    arrays_[field] = array;
  }

  nb::object run_exact() {
    const nb::handle out = request_.out;
    const auto is_none = [](nb::handle item) { return item.is_none(); };
    if (nb::isinstance<nb::tuple>(out) ? !std::all_of(out.begin(), out.end(), is_none)
                                       : !out.is_none())
      refuse(request_.name(), "out needs capacity: without it, the size is not known in advance");
    const Workspace workspace =
        arguments_.workspace(op_.get_workspace_in_bytes(input_layouts_.fields(), hints_.fields()));
    {
      const WithoutGil released;
      const auto request = [&](std::string_view name, const TensorLayout& layout) {
        const auto output = std::ranges::find(schema_.outputs, name, &TensorSchema::name);
        return released.with_gil(
            [&] { return allocate(output - schema_.outputs.begin(), layout); });
      };
      op_.exec(inputs_.fields(), request, workspace, hints_.fields());
    }
    return results_.pack(arrays_);
  }

  nb::object pack_layouts(const std::vector<TensorArgument<TensorLayout>>& deduced) {
    for (size_t field = 0; field < deduced.size(); ++field) {
      if (is_list(field)) arrays_[field] = nb::list();
      for (const TensorLayout& layout : deduced[field]) keep(field, python_layout(layout), layout);
    }
    return results_.pack(arrays_);
  }

  const Request& request_;
  const Schema& schema_;
  Results results_;
  Arguments arguments_;
  AnyOperator op_;
  Flattened<ConstTensorND> inputs_;
  Flattened<TensorLayout> input_layouts_;
  Flattened<LayoutHint> hints_;
  std::array<nb::object, kMaxFields> arrays_;  // What is returned for each output.
};

}  // namespace

nb::object invoke(const Request& request, OperatorMaker& maker) {
  return Invocation(request, maker).run();
}

}  // namespace tenon::python
