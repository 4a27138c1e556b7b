#include <algorithm>

#include "common/core/text.h"
#include "tenon/detail/typed_definition.h"

namespace tenon {
namespace detail {

Definition::Definition(const Signature& its_signature, Schema its_schema)
    : signature(its_signature), schema(std::move(its_schema)) {}

Definition::~Definition() = default;

void Definition::analyse(const void* /*param*/, const Operands& /*operands*/,
                         FunctionRef<void(const void*)> use) const {
  use(nullptr);
}

bool Definition::any_kernel(Backend /*backend*/, Isa /*isa*/,
                            FunctionRef<bool(const AnyKernel&)> /*f*/) const {
  return false;
}

Schema make_schema(const Signature& signature, std::vector<ParameterSchema> parameters,
                   std::span<const TensorKind> inputs, std::span<const TensorKind> outputs) {
  Schema schema{signature.name, signature.family, std::move(parameters), {}, {}};
  for (size_t i = 0; i < schema.parameters.size(); ++i)
    schema.parameters[i].name = signature.parameters[i];
  for (size_t i = 0; i < inputs.size(); ++i)
    schema.inputs.push_back({signature.inputs[i], inputs[i]});
  for (size_t i = 0; i < outputs.size(); ++i)
    schema.outputs.push_back({signature.outputs[i], outputs[i], signature.partner_of(i)});
  schema.has_dynamic_outputs = *signature.capacity != '\0';
  if (schema.has_dynamic_outputs) schema.capacity = signature.parameters.find(signature.capacity);
  for (size_t i = 0; i < signature.backward.size(); ++i)
    schema.backward.emplace_back(signature.backward[i]);
  return schema;
}

bool convert(const ParameterValue& value, bool& into) {
  const auto* const boolean = value.get_if<bool>();
  if (boolean != nullptr) into = *boolean;
  return boolean != nullptr;
}

bool convert(const ParameterValue& value, Scalar& into) {
  if (const auto* const boolean = value.get_if<bool>()) {
    into = *boolean;
  } else if (const auto* const integer = value.get_if<int64_t>()) {
    into = *integer;
  } else if (const auto* const real = value.get_if<double>()) {
    into = *real;
  } else {
    return false;
  }
  return true;
}

bool convert(const ParameterValue& value, double& into) {
  Scalar number;
  if (value.get_if<bool>() != nullptr || !convert(value, number)) return false;
  into = number.real();
  return true;
}

bool convert(const ParameterValue& value, Dims& into) {
  const auto* const list = value.get_if<Dims>();
  const auto* const one = value.get_if<int64_t>();
  if (list != nullptr) into = *list;
  if (one != nullptr) into = {*one};
  return list != nullptr || one != nullptr;
}

bool convert(const ParameterValue& value, Axes& into) {
  if (const auto* const name = value.get_if<std::string>()) {
    into = Axes::all();
    return *name == "all";
  }
  Dims list;
  if (!convert(value, list)) return false;
  into = Axes(list);
  return true;
}

size_t find_choice(const ParameterValue& value, std::span<const std::string_view> choices) {
  const auto* const name = value.get_if<std::string>();
  if (name == nullptr) return choices.size();
  return std::find(choices.begin(), choices.end(), *name) - choices.begin();
}

}  // namespace detail

std::string to_string(const ParameterValue& value) {
  const auto spell = []<class T>(const T& held) -> std::string {
    if constexpr (std::is_same_v<T, std::monostate>) {
      return "none";
    } else {
      return detail::text_of(held);
    }
  };
  return std::visit(spell, value.variant());
}

}  // namespace tenon
