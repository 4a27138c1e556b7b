#include "tenon/checker/subject.h"

namespace tenon::detail {

AnyOperator Subject::on(const Target& target) const {
  const AnyOperator moved = op.on(target.handle);
  return target.kernel.empty() ? moved : moved.pinned(target.kernel);
}

bool Subject::has_exact_form() const {
  const std::optional<size_t> capacity = schema().capacity;
  return !stand_in && capacity && op.parameter(schema().parameters[*capacity].name).is_none();
}

std::vector<std::string_view> Subject::accepting(const Handle& handle, const Layouts& in,
                                                 const Layouts& out) const {
  if (stand_in) return {"your kernel"};
  std::vector<std::string_view> names;
  const Explanation choice = op.on(handle).explain(in, out);
  for (const Candidate& candidate : choice.candidates) {
    const bool own = candidate.backend == handle.info().backend;
    if (own && candidate.declined.empty()) names.push_back(candidate.name);
  }
  return names;
}

Layouts Subject::deduce(const Handle& handle, const Layouts& in, bool in_f64) const {
  const auto widened = map_items(hints, [&](LayoutHint hint) {
    if (in_f64 && hint.dtype && is_float(*hint.dtype)) hint.dtype = DType::f64;
    return hint;
  });
  return copy_items(op.on(handle).deduce_layout(in, widened));
}

size_t Subject::workspace(const Target& target, const Layouts& in, const Layouts& out) const {
  return stand_in ? stand_in_workspace(in, out) : on(target).get_workspace_in_bytes(in, out);
}

void Subject::exec(const Target& target, const OwnedFields<ConstTensorND>& in,
                   const OwnedFields<TensorND>& out, Workspace workspace) const {
  if (stand_in) return stand_in(in, out, workspace);
  on(target).exec(in, out, workspace);
}

}  // namespace tenon::detail
