#include "common/dispatch/validation.h"

#include "common/core/text.h"
#include "common/dispatch/overlap.h"
#include "common/dispatch/report.h"

namespace tenon::detail {
namespace {

/// One tensor of a call. It is named only when a message needs that.
struct Argument {
  const void* data;
  const TensorLayout& layout;
  const Names& names;
  size_t field, item, items;

  ByteRange range() const { return {data, layout}; }
};

std::string to_string(const Argument& argument) {
  return text("{} {}", item_name(argument.names[argument.field], argument.item, argument.items),
              argument.layout);
}

template <class Tensor, class F>
void for_each_argument(const Names& names, Fields<Tensor> fields, F&& f) {
  for (size_t field = 0; field < fields.size(); ++field) {
    const std::span<const Tensor> items = fields[field];
    for (size_t item = 0; item < items.size(); ++item) {
      f(Argument{items[item].data, items[item].layout, names, field, item, items.size()});
    }
  }
}

/// `is_reachable` says that the device has already accepted this pointer. Asking a GPU's runtime
/// takes time, and an optimiser has hundreds of outputs that are its inputs.
void check_pointer(const Device& device, const Argument& tensor, bool is_reachable) {
  if (tensor.layout.empty()) return;
  require(tensor.data != nullptr, "{} has a null pointer", tensor);
  require(bytes_to_alignment(tensor.data, tensor.layout.element_size()) == 0,
          "{} is not aligned to its element size", tensor);
  const ByteRange range = tensor.range();
  require(range.begin <= address_of(tensor.data) && range.begin < range.end,
          "{} reaches outside the address space", tensor);
  if (is_reachable) return;
  if (const char* reason = device.rejects(tensor.data)) fail("{} {}", tensor, reason);
}

void check_disjoint(const Argument& written, const Argument& other) {
  const Overlap overlap = find_overlap(written.data, written.layout, other.data, other.layout);
  require(overlap != Overlap::yes, "{} overlaps {}", written, other);
  require(overlap != Overlap::undecided,
          "{} may overlap {}: their strides interleave too intricately to tell", written, other);
}

/// An output and an input whose ranges of addresses meet.
void check_against_input(const Signature& signature, const Argument& output,
                         const Argument& input) {
  const bool may_replace = signature.may_replace(output.field, input.field);
  if (may_replace && output.data == input.data && output.item == input.item &&
      output.layout.is_equivalent(input.layout)) {
    return;
  }
  try {
    check_disjoint(output, input);
  } catch (const LayoutError& error) {
    const std::optional<size_t> partner =
        may_replace ? input.field : signature.partner_of(output.field);
    if (!partner)
      fail("{}; {} cannot be computed in place", error.what(), output.names[output.field]);
    fail("{}; in place, it may only be {} itself, with the same pointer, dtype, shape and strides",
         error.what(), item_name(signature.inputs[*partner], output.item, output.items));
  }
}

bool starts_at_its_partner(const Signature& signature, Fields<ConstTensorND> in,
                           const Argument& output) {
  const std::optional<size_t> field = signature.partner_of(output.field);
  if (!field || output.item >= in[*field].size()) return false;
  const ConstTensorND& partner = in[*field][output.item];
  return partner.data == output.data && !partner.layout.empty();
}

bool comes_before(const Argument& a, const Argument& b) {
  return std::tie(a.field, a.item) < std::tie(b.field, b.item);
}

/// Up to this many outputs, trying every pair is quickest, and allocates nothing.
constexpr size_t kFewOutputs = 16;

size_t count_items(Fields<TensorND> fields) {
  size_t count = 0;
  for (const auto& items : fields) count += items.size();
  return count;
}

/// For long lists. In the order of their addresses, a tensor meets only those that follow it
/// closely.
void check_overlaps_in_order(const Signature& signature, Fields<ConstTensorND> in,
                             Fields<TensorND> out) {
  std::vector<Argument> all;
  const auto add = [&](const Argument& tensor) { all.push_back(tensor); };
  for_each_argument(signature.outputs, out, add);
  const size_t outputs = all.size();
  for_each_argument(signature.inputs, in, add);

  std::vector<std::pair<uintptr_t, size_t>> starts;
  starts.reserve(all.size());
  for (size_t i = 0; i < all.size(); ++i) starts.emplace_back(all[i].range().begin, i);
  std::sort(starts.begin(), starts.end());
  for (auto one = starts.begin(); one != starts.end(); ++one) {
    const uintptr_t end = all[one->second].range().end;
    for (auto other = one + 1; other != starts.end() && other->first < end; ++other) {
      const auto [first, second] = std::minmax(one->second, other->second);
      if (second < outputs) {
        check_disjoint(all[second], all[first]);
      } else if (first < outputs) {
        check_against_input(signature, all[first], all[second]);
      }
    }
  }
}

void check_workspace_pointer(const Device& device, Workspace workspace) {
  if (workspace.size == 0) return;
  require(workspace.data != nullptr, "the workspace of {} bytes has a null pointer",
          workspace.size);
  const ByteRange range(workspace.data, workspace.size);
  require(range.begin < range.end && workspace.size <= size_t{INT64_MAX},
          "the workspace of {} bytes reaches outside the address space", workspace.size);
  if (const char* reason = device.rejects(workspace.data)) fail("the workspace {}", reason);
}

/// The workspace may lie in a gap of a strided tensor, so this too is a search.
void check_outside_workspace(const Argument& tensor, Workspace workspace) {
  static constexpr Names kName = {"the workspace"};
  const TensorLayout bytes({static_cast<int64_t>(workspace.size)}, DType::u8);
  check_disjoint({workspace.data, bytes, kName, 0, 0, 1}, tensor);
}

void check_item_count(const Signature& signature, size_t field, size_t deduced, size_t given) {
  require(deduced == given, "{} must hold {} tensors, not {}", signature.outputs[field], deduced,
          given);
}

}  // namespace

std::string item_name(std::string_view field, size_t item, size_t items) {
  return items == 1 ? std::string(field) : text("{}[{}]", field, item);
}

size_t parameter_position(const Schema& schema, std::string_view name) {
  for (size_t i = 0; i < schema.parameters.size(); ++i) {
    if (schema.parameters[i].name == name) return i;
  }
  std::vector<std::string_view> known;
  for (const ParameterSchema& parameter : schema.parameters) known.push_back(parameter.name);
  fail("{}: it has no parameter '{}'; it has {}", schema.name, name,
       known.empty() ? "none" : join(known));
}

void check_present(const Signature& signature, Fields<ConstTensorND> in, Fields<TensorND> out) {
  const auto check = [&](const Argument& tensor) {
    if (tensor.data != nullptr || !is_forgotten({tensor.data, tensor.layout})) return;
    fail("{}: {} is missing", signature.name,
         item_name(tensor.names[tensor.field], tensor.item, tensor.items));
  };
  for_each_argument(signature.inputs, in, check);
  for_each_argument(signature.outputs, out, check);
}

void check_hints(const Signature& signature, Fields<TensorLayout> deduced,
                 Fields<LayoutHint> hints) {
  for (size_t field = 0; field < hints.size(); ++field) {
    const size_t items = hints[field].size();
    if (items > 0) check_item_count(signature, field, deduced[field].size(), items);
    for (size_t item = 0; item < items; ++item) {
      const TensorLayout& layout = deduced[field][item];
      const DType dtype = hints[field][item].dtype.value_or(layout.dtype());
      const Shape shape = hints[field][item].shape.value_or(layout.shape());
      if (dtype == layout.dtype() && shape == layout.shape()) continue;
      fail("{} must be {}{}, not the hinted {}{}", item_name(signature.outputs[field], item, items),
           layout.dtype(), layout.shape(), dtype, shape);
    }
  }
}

void check_outputs(const Signature& signature, Fields<TensorLayout> deduced, Fields<TensorND> out) {
  for (size_t field = 0; field < out.size(); ++field) {
    check_item_count(signature, field, deduced[field].size(), out[field].size());
  }
  for_each_argument(signature.outputs, out, [&](const Argument& output) {
    const TensorLayout& wanted = deduced[output.field][output.item];
    if (output.layout.dtype() != wanted.dtype() || output.layout.shape() != wanted.shape()) {
      // Among layouts alone, a forgotten output cannot be told from an f32 scalar.
      const bool may_be_missing = output.data == nullptr && output.layout == TensorLayout();
      fail("{} must be {}{}{}", output, wanted.dtype(), wanted.shape(),
           may_be_missing ? text("; {} is missing, if it was left out", output.names[output.field])
                          : "");
    }
    const Overlap overlap = find_self_overlap(output.layout);
    require(overlap != Overlap::yes, "{} is an output, but its elements are not distinct", output);
    require(overlap != Overlap::undecided,
            "{} is an output, but its strides are too intricate to show its elements distinct",
            output);
  });
}

bool is_plainly_usable(const Device& device, Fields<ConstTensorND> in, Fields<TensorND> out,
                       Workspace workspace) {
  if (device.info.backend == Backend::cuda) return false;  // Each pointer must be looked up.
  struct Range {
    uintptr_t begin, end;
  };
  std::array<Range, kFewOutputs + 1> written;
  size_t count = 0;
  if (workspace.size > 0) {
    const ByteRange range(workspace.data, workspace.size);
    if (range.begin == 0 || range.end <= range.begin || workspace.size > size_t{INT64_MAX})
      return false;
    written[count++] = {range.begin, range.end};
  }
  const auto is_apart = [&](const void* data, const TensorLayout& layout, bool is_written) {
    if (layout.empty()) return true;
    const ByteRange range(data, layout);
    const uintptr_t address = address_of(data);
    bool holds = address != 0 && (address & (layout.element_size() - 1)) == 0 &&
                 range.begin <= address && range.begin < range.end;
    for (size_t i = 0; i < count; ++i)
      holds &= range.end <= written[i].begin || written[i].end <= range.begin;
    if (!is_written) return holds;
    if (count == written.size()) return false;
    written[count++] = {range.begin, range.end};
    return holds;
  };
  for (const std::span<const TensorND> items : out) {
    for (const TensorND& tensor : items) {
      if (!is_apart(tensor.data, tensor.layout, true)) return false;
    }
  }
  for (const std::span<const ConstTensorND> items : in) {
    for (const ConstTensorND& tensor : items) {
      if (!is_apart(tensor.data, tensor.layout, false)) return false;
    }
  }
  return true;
}

void check_memory(const Signature& signature, const Device& device, Fields<ConstTensorND> in,
                  Fields<TensorND> out, Workspace workspace) {
  check_workspace_pointer(device, workspace);
  const ByteRange scratch(workspace.data, workspace.size);
  const auto check_alone = [&](const Argument& tensor, bool is_reachable) {
    check_pointer(device, tensor, is_reachable);
    if (tensor.range().intersects(scratch)) check_outside_workspace(tensor, workspace);
  };
  for_each_argument(signature.inputs, in,
                    [&](const Argument& input) { check_alone(input, false); });
  for_each_argument(signature.outputs, out, [&](const Argument& output) {
    check_alone(output, starts_at_its_partner(signature, in, output));
  });

  if (count_items(out) > kFewOutputs) return check_overlaps_in_order(signature, in, out);
  for_each_argument(signature.outputs, out, [&](const Argument& output) {
    const ByteRange range = output.range();
    for_each_argument(signature.inputs, in, [&](const Argument& input) {
      if (range.intersects(input.range())) check_against_input(signature, output, input);
    });
    for_each_argument(signature.outputs, out, [&](const Argument& other) {
      if (comes_before(other, output) && range.intersects(other.range())) {
        check_disjoint(output, other);
      }
    });
  });
}

}  // namespace tenon::detail
