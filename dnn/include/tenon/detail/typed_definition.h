#pragma once

#include <limits>
#include <utility>

#include "tenon/detail/definition.h"

// Derives an operator's Definition from its struct, and refuses to compile one whose Signature is
// wrong.

namespace tenon::detail {

template <class T>
inline constexpr bool kIsOptional = false;
template <class T>
inline constexpr bool kIsOptional<std::optional<T>> = true;

template <class T>
constexpr ParameterType parameter_type() {
  using enum ParameterType;
  if constexpr (kIsOptional<T>) {
    return parameter_type<typename T::value_type>();
  } else if constexpr (std::is_enum_v<T>) {
    return std::is_same_v<T, DType> ? dtype : enumeration;
  } else if constexpr (std::is_arithmetic_v<T>) {
    return std::is_same_v<T, bool> ? boolean : std::is_integral_v<T> ? integer : real;
  } else {
    static_assert(std::is_same_v<T, Scalar> || std::is_same_v<T, Dims> || std::is_same_v<T, Axes>,
                  "a parameter is a number, an enum, a Scalar, Dims, Axes, or an optional one");
    return std::is_same_v<T, Scalar> ? scalar : std::is_same_v<T, Dims> ? dims : axes;
  }
}

template <class T>
std::vector<std::string_view> choices_of() {
  if constexpr (kIsOptional<T>) {
    return choices_of<typename T::value_type>();
  } else if constexpr (std::is_enum_v<T>) {
    const auto names = enum_names(T{});
    return {names.begin(), names.end()};
  } else {
    return {};
  }
}

// Each `convert` stores a value in a parameter, or returns false if the parameter cannot hold it.

TENON_API bool convert(const ParameterValue& value, bool& into);
TENON_API bool convert(const ParameterValue& value, double& into);
TENON_API bool convert(const ParameterValue& value, Scalar& into);
TENON_API bool convert(const ParameterValue& value, Dims& into);
TENON_API bool convert(const ParameterValue& value, Axes& into);

/// The position of a name among `choices`, or else their number.
TENON_API size_t find_choice(const ParameterValue& value,
                             std::span<const std::string_view> choices);

template <class T>
bool convert(const ParameterValue& value, T& into) {
  if constexpr (kIsOptional<T>) {
    into.reset();
    return value.is_none() || convert(value, into.emplace());
  } else if constexpr (std::is_enum_v<T>) {
    static constexpr auto kNames = enum_names(T{});
    const size_t position = find_choice(value, kNames);
    if (position < kNames.size()) into = static_cast<T>(position);
    return position < kNames.size();
  } else if constexpr (std::is_floating_point_v<T>) {
    double real = 0;
    const bool fits = convert(value, real);
    into = static_cast<T>(real);
    return fits;
  } else {
    const auto take = [&](const auto* integer) {
      if (integer == nullptr || !std::in_range<T>(*integer)) return false;
      into = static_cast<T>(*integer);
      return true;
    };
    return take(value.get_if<int64_t>()) || take(value.get_if<uint64_t>());
  }
}

template <class T>
ParameterSchema parameter_schema(const T& default_value) {
  return {{}, parameter_type<T>(), kIsOptional<T>, default_value, choices_of<T>()};
}

template <class Field>
constexpr TensorKind tensor_kind() {
  static_assert(std::is_same_v<Field, TensorND> || std::is_same_v<Field, std::optional<TensorND>> ||
                    kIsList<TensorND, Field>,
                "a field of Inputs<T> or Outputs<T> is a T, a std::optional<T> or a List<T>");
  if (kIsList<TensorND, Field>) return TensorKind::list;
  return kIsOptional<Field> ? TensorKind::optional : TensorKind::required;
}

template <size_t N, class Tensors>
constexpr std::array<TensorKind, N> tensor_kinds() {
  const Tensors tensors{};
  return with_members<N>(tensors, []<class... Field>(const Field&...) {
    return std::array<TensorKind, N>{tensor_kind<Field>()...};
  });
}

/// Fills in the names, and all else that the signature says.
TENON_API Schema make_schema(const Signature& signature, std::vector<ParameterSchema> parameters,
                             std::span<const TensorKind> inputs,
                             std::span<const TensorKind> outputs);

constexpr bool has_distinct_names(const Signature& signature) {
  for (const Names& names : {signature.parameters, signature.inputs, signature.outputs}) {
    for (size_t i = 0; i < names.size(); ++i) {
      if (names.find(names[i]) != i) return false;
    }
  }
  for (size_t i = 0; i < signature.outputs.size(); ++i) {
    if (signature.inputs.contains(signature.outputs[i])) return false;
  }
  return true;
}

constexpr bool has_known_partners(const Signature& signature) {
  for (size_t i = 0; i < signature.in_place.size(); ++i) {
    if (*signature.in_place[i] != '\0' && !signature.partner_of(i)) return false;
  }
  return signature.in_place.size() <= signature.outputs.size();
}

/// The member of `param` that its signature names as the capacity, or null if there is none such.
template <class Op>
constexpr std::optional<int64_t>* capacity_in(Op& param) {
  constexpr size_t kPosition = Op::signature.parameters.find(Op::signature.capacity);
  std::optional<int64_t>* found = nullptr;
  for_each_member<Op::signature.parameters.size()>(param, [&]<class T>(size_t i, T& member) {
    if constexpr (std::is_same_v<T, std::optional<int64_t>>) {
      if (i == kPosition) found = &member;
    }
  });
  return found;
}

template <class Op>
constexpr bool has_known_capacity() {
  Op param{};
  return !has_dynamic_outputs<Op> || capacity_in(param) != nullptr;
}

/// `Deducer` has the operator's static function `deduce`.
template <class Op, class Deducer>
class TypedDefinition : public Definition {
  static_assert(*Op::signature.name != '\0', "the signature has no name");
  static_assert(has_distinct_names(Op::signature), "the signature has one name twice");
  static_assert(has_known_partners(Op::signature),
                "in_place must give each leading output the name of an input, or \"\"");
  static_assert(has_known_capacity<Op>(), "capacity must name a std::optional<int64_t> parameter");

 public:
  TypedDefinition() : Definition(Op::signature, describe()) {}

  std::shared_ptr<void> copy(const void* param) const final {
    return std::make_shared<Op>(param == nullptr ? Op{} : typed(param));
  }

  ParameterValue get(const void* param, size_t position) const final {
    ParameterValue value;
    for_each_member<kParameters>(typed(param), [&](size_t i, const auto& member) {
      if (i == position) value = ParameterValue(member);
    });
    return value;
  }

  bool set(void* param, size_t position, const ParameterValue& value) const final {
    bool fits = false;
    for_each_member<kParameters>(*static_cast<Op*>(param), [&](size_t i, auto& member) {
      if (i == position) fits = detail::convert(value, member);
    });
    return fits;
  }

  void with_capacity(const void* param, [[maybe_unused]] std::optional<int64_t> capacity,
                     FunctionRef<void(const void*)> use) const final {
    if constexpr (has_dynamic_outputs<Op>) {
      Op changed = typed(param);
      *capacity_in(changed) = capacity;
      use(&changed);
    } else {
      use(param);
    }
  }

  void assemble(Fields<ConstTensorND> in, Fields<TensorND> out,
                FunctionRef<void(const Operands&)> use) const final {
    // They are not const: the exact form replaces the outputs once it knows their size.
    auto inputs = detail::assemble<InputsOf<Op>, kInputs, ConstTensorND>(in);
    auto outputs = detail::assemble<OutputsOf<Op>, kOutputs, TensorND>(out);
    use({&inputs, &outputs, input_fields<Op>(inputs), output_fields<Op>(outputs)});
  }

  void deduce(const void* param, const void* inputs, Fields<LayoutHint> hints,
              Fields<TensorND> given, FunctionRef<void(Fields<TensorLayout>)> use) const final {
    HintsOf<Op> wanted;
    for_each_member<kOutputs>(wanted, [&]<class Field>(size_t i, Field& hint) {
      if (i < hints.size()) return assign_items<LayoutHint>(hint, hints[i]);
      // A given list follows its inputs and makes no hints: a vector of them would allocate.
      if constexpr (!kIsList<LayoutHint, Field>) {
        if (i < given.size() && !given[i].empty())
          hint = LayoutHint{given[i][0].layout.dtype(), given[i][0].layout.shape()};
      }
    });
    const OutputsOf<Op, TensorLayout> deduced =
        Deducer::deduce(typed(param), *static_cast<const InputsOf<Op>*>(inputs), wanted);
    use(output_fields<Op>(deduced));
  }

 private:
  static constexpr size_t kParameters = Op::signature.parameters.size();
  static constexpr size_t kInputs = Op::signature.inputs.size();
  static constexpr size_t kOutputs = Op::signature.outputs.size();

  static const Op& typed(const void* param) { return *static_cast<const Op*>(param); }

  static Schema describe() {
    const Op defaults{};
    std::vector<ParameterSchema> parameters;
    for_each_member<kParameters>(defaults, [&](size_t /*position*/, const auto& member) {
      parameters.push_back(parameter_schema(member));
    });
    return make_schema(Op::signature, std::move(parameters),
                       tensor_kinds<kInputs, InputsOf<Op, TensorND>>(),
                       tensor_kinds<kOutputs, OutputsOf<Op>>());
  }
};

}  // namespace tenon::detail
