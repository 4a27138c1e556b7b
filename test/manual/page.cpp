#include "manual/page.h"

#include <set>

#include "common/core/text.h"
#include "manual/header.h"

namespace tenon::test {
namespace {

using detail::text;

template <class Items, class Spell>
std::string listed(const Items& items, const char* separator, const Spell& spell) {
  std::string list;
  for (const auto& item : items) list += (list.empty() ? "" : separator) + spell(item);
  return list;
}

std::string code(std::string_view name) { return text("`{}`", name); }
std::string link(std::string_view op) { return text("[{}]({}.md)", op, op); }

std::string joined(const Header::Lines& lines) {
  std::string all;
  for (const std::string& line : lines) all += line + '\n';
  return all;
}

/// A paragraph that starts as "dst = ..." or "dst[i] = ..." does is a formula, and keeps its lines.
std::string markdown_of(const Header::Lines& comment) {
  std::string page;
  for (auto first = comment.begin(); first < comment.end();) {
    const auto last = std::find(first, comment.end(), "");
    const std::string after_word =
        first->substr(std::min(first->find_first_of(" ["), first->size()));
    const bool is_formula = first->starts_with(' ') || after_word.starts_with(" = ") ||
                            after_word.starts_with(" += ") || after_word.starts_with('[');
    page += text(is_formula ? "```text\n{}```\n\n" : "{}\n", joined({first, last}));
    first = last == comment.end() ? last : last + 1;
  }
  return page;
}

std::string parameters_section(const Schema& schema, const Header& header) {
  if (schema.parameters.empty()) return "";
  std::string table = "## Parameters\n\n| Name | Type | Default | |\n|---|---|---|---|\n";
  std::string enums;
  for (const ParameterSchema& parameter : schema.parameters) {
    const Header::Member member = header.member_of(schema.name, parameter.name);
    const std::string type = member.type.substr(member.type.rfind(':') + 1);
    Header::Lines declaration = header.commented_enum(type);
    if (declaration.empty()) declaration = Header("tenon/parameters.h").commented_enum(type);
    if (!declaration.empty()) enums += text("```c++\n{}```\n\n", joined(declaration));
    const bool lists_choices = parameter.type == ParameterType::enumeration && declaration.empty();
    table += text("| `{}` | `{}`{} | `{}` | {} |\n", parameter.name, member.type,
                  lists_choices ? ": " + listed(parameter.choices, ", ", code) : "",
                  parameter.default_value, member.comment);
  }
  return table + '\n' + enums;
}

detail::HostTensors inputs_of(const AnyCase& given, DType dtype, Generator& random) {
  return detail::map_items(given.inputs, [&](const Input& input) { return input(dtype, random); });
}

/// The same shape with its axes in the opposite order in memory.
TensorLayout column_major(const HostTensor& tensor) {
  Dims order;
  Shape reversed;
  for (int axis = tensor.shape().size() - 1; axis >= 0; --axis) {
    order.push_back(axis);
    reversed.push_back(tensor.shape()[axis]);
  }
  return TensorLayout(reversed, tensor.dtype()).permute(order);
}

/// The outputs that follow an input's order of axes, as far as the spec's random cases show.
std::set<size_t> outputs_that_keep_order(const AnySpec& spec) {
  std::set<size_t> found;
  Generator random(1);
  for (int round = 0; round < 40; ++round) {
    const AnyCase given = spec.generate(random);
    const DType dtype = (given.dtypes.empty() ? spec.dtypes : given.dtypes).back();
    const auto in = detail::map_items(inputs_of(given, dtype, random), column_major);
    const detail::Layouts out = given.subject->deduce(Handle::naive(), in, /*in_f64=*/false);
    for (size_t field = 0; field < out.size(); ++field) {
      if (!std::ranges::all_of(out[field], &TensorLayout::is_contiguous)) found.insert(field);
    }
  }
  return found;
}

std::string tensors_section(const Schema& schema, const AnySpec& spec) {
  const auto input = [](const TensorSchema& tensor) {
    return code(tensor.name) +
           (tensor.kind == TensorKind::required ? "" : text(" ({})", tensor.kind));
  };
  std::string section = text("## Tensors\n\nInputs: {}.\n\n",
                             schema.inputs.empty() ? "none" : listed(schema.inputs, ", ", input));
  section += "| Output | Kind | May replace | Deduced order of axes |\n|---|---|---|---|\n";
  const std::set<size_t> keeping = outputs_that_keep_order(spec);
  for (size_t i = 0; i < schema.outputs.size(); ++i) {
    const TensorSchema& output = schema.outputs[i];
    section += text("| `{}` | {} | {} | {} |\n", output.name, output.kind,
                    output.in_place ? code(schema.inputs[*output.in_place].name) : "",
                    keeping.contains(i) ? "That of an input with the same axes" : "Row-major");
  }
  if (schema.has_dynamic_outputs) {
    section +=
        "\nThe size of the outputs depends on the data, so there is "
        "[a bounded and an exact form](../api.md#outputs-whose-size-depends-on-the-data).\n";
  }
  return section + '\n';
}

/// Those of the spec, which tests the dtypes of inputs. An operator that needs no input takes its
/// dtype from a hint, so it is asked which it can make.
std::vector<DType> dtypes_of(const Schema& schema, const AnySpec& spec) {
  const auto is_optional = [](const TensorSchema& input) {
    return input.kind == TensorKind::optional;
  };
  if (!std::ranges::all_of(schema.inputs, is_optional)) return spec.dtypes;
  std::vector<DType> accepted;
  for (const DType dtype : kAllDTypes) {
    try {
      Handle::naive().create_operator(schema.name).deduce_layout({}, {LayoutHint{dtype}});
      accepted.push_back(dtype);
    } catch (const LayoutError&) {
      continue;
    }
  }
  return accepted;
}

std::string kernels_section(const Schema& schema, const AnySpec& spec) {
  const auto kernels = [&](const Handle& handle) {
    return listed(handle.create_operator(schema.name).kernels(), ", ", code);
  };
  return text(
      "## Dtypes and kernels\n\n| | |\n|---|---|\n| Dtypes | {} |\n| x86 | {} |\n| CUDA | {} "
      "|\n\n",
      listed(dtypes_of(schema, spec), ", ", [](DType dtype) { return code(to_string(dtype)); }),
      kernels(Handle::x86()), kernels(Handle::cuda()));
}

/// As a C++ expression for a ParameterValue.
std::string literal_of(const ParameterValue& value) {
  if (value.is_none()) return "std::nullopt";
  if (value.get_if<std::string>() != nullptr) return text("\"{}\"", value);
  const auto* const list = value.get_if<Dims>();
  if (list == nullptr) return to_string(value);
  return "Dims{" + listed(*list, ", ", [](int64_t item) { return std::to_string(item); }) + "}";
}

std::string values_of(const HostTensor& tensor) {
  std::string values;
  for (int64_t i = 0; i < tensor.numel(); ++i) {
    std::array<char, 32> number{};
    std::snprintf(number.data(), number.size(), is_float(tensor.dtype()) ? "%.5g" : "%.0f",
                  tensor.get(i));
    values += text(i == 0 ? "{}" : ", {}", number.data());
  }
  return values;
}

std::string hints_note(const Schema& schema, const detail::OwnedFields<LayoutHint>& hints) {
  std::vector<std::string_view> hinted;
  for (size_t i = 0; i < hints.size(); ++i) {
    const bool is_optional = schema.outputs[i].kind == TensorKind::optional;
    if (!hints[i].empty() && (is_optional || hints[i][0].dtype || hints[i][0].shape))
      hinted.push_back(schema.outputs[i].name);
  }
  return hinted.empty()
             ? ""
             : text("\nIt has [a hint](../api.md#hints) for {}.\n", listed(hinted, ", ", code));
}

/// The spec's first small answer, which the tests hold every backend to.
std::string example_section(const Schema& schema, const AnySpec& spec) {
  Generator random(1);
  const auto elements = [&](const AnyCase& given) {
    int64_t most = 0;
    for (const auto& fields : {inputs_of(given, DType::f32, random), given.outputs})
      detail::map_items(fields,
                        [&](const HostTensor& x) { return most = std::max(most, x.numel()); });
    return std::max<int64_t>(most, 16);
  };
  const AnyCase& given = *std::ranges::min_element(spec.answers, {}, elements);

  std::vector<NamedParameter> parameters = given.subject->op.parameters();
  size_t position = 0;
  std::string changed;
  for (const auto& [name, value] : parameters) {
    if (value == schema.parameters[position++].default_value) continue;
    changed += (changed.empty() ? "{\"" : ", {\"") + name + "\", " + literal_of(value) + "}";
  }
  std::string section = text("## Example\n\n```c++\nhandle.create_operator(\"{}\"{})\n```\n\n",
                             schema.name, changed.empty() ? "" : ", {" + changed + "}");
  section += "| Tensor | Layout | Values, in row-major order |\n|---|---|---|\n";
  const auto add_rows = [&](const char* mark, const auto& tensors,
                            const detail::HostTensors& fields) {
    for (size_t field = 0; field < fields.size(); ++field) {
      for (const HostTensor& x : fields[field])
        section +=
            text("| {}`{}` | `{}` | {} |\n", mark, tensors[field].name, x.layout(), values_of(x));
    }
  };
  const detail::HostTensors inputs = inputs_of(given, DType::f32, random);
  add_rows("", schema.inputs, inputs);
  add_rows("gives ", schema.outputs, detail::run(*given.subject, Handle::naive(), inputs));
  return section + hints_note(schema, given.subject->hints);
}

constexpr const char* kGenerated =
    "<!-- Generated from the headers, schemas and specs by `TENON_RECORD=1 scripts/test`. -->\n";

}  // namespace

std::string reference_page(const Schema& schema, const AnySpec& spec) {
  const Header header = Header::of_operator(schema.name);
  std::string page = text("{}# {}\n\nIn `<{}>`, of [the {} family](README.md).", kGenerated,
                          schema.name, header.path(), schema.family);
  if (!schema.backward.empty())
    page += " Its gradients come from " + listed(schema.backward, " and ", link) + ".";
  return page + "\n\n" + markdown_of(header.comment_on(schema.name)) +
         markdown_of(header.shared_comment()) + parameters_section(schema, header) +
         tensors_section(schema, spec) + kernels_section(schema, spec) +
         example_section(schema, spec);
}

std::string reference_index(const std::vector<Schema>& schemas) {
  std::map<std::string_view, std::vector<std::string_view>> families;
  for (const Schema& schema : schemas) families[schema.family].push_back(schema.name);
  std::string page =
      kGenerated +
      std::string(
          "# Operator reference\n\nEvery operator keeps [the contract](../contract.md), and "
          "follows "
          "[the shared conventions](../operators.md).\n\n| Family | Operators |\n|---|---|\n");
  for (const auto& [family, names] : families)
    page += text("| {} | {} |\n", family, listed(names, ", ", link));
  return page;
}

}  // namespace tenon::test
