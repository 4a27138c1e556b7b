#include "common/dispatch/registry.h"

#include <algorithm>
#include <mutex>

#include "common/core/text.h"
#include "common/dispatch/report.h"
#include "common/dispatch/validation.h"
#include "tenon/extension.h"

namespace tenon {
namespace detail {
namespace {

/// The operators that programs have registered. It is never destroyed, so that it can be used while
/// the process ends.
struct UsersOperators {
  std::mutex mutex;
  std::vector<const Definition*> definitions;
};

UsersOperators& users_operators() {
  static auto* const kAll = new UsersOperators;
  return *kAll;
}

const Definition* find_builtin(std::string_view name) {
  for (const RegistryEntry& entry : builtin_operators()) {
    if (entry.name == name) return &entry.definition();
  }
  return nullptr;
}

const Definition* find_among(const std::vector<const Definition*>& all, std::string_view name) {
  const auto found =
      std::ranges::find_if(all, [&](const Definition* each) { return each->schema.name == name; });
  return found == all.end() ? nullptr : *found;
}

const Definition* find_definition(std::string_view name) {
  if (const Definition* const builtin = find_builtin(name)) return builtin;
  UsersOperators& users = users_operators();
  const std::lock_guard lock(users.mutex);
  return find_among(users.definitions, name);
}

/// The name without case and underscores, under which "gather_nd" is "GatherND".
std::string loosely(std::string_view name) {
  std::string letters;
  for (const char c : name) {
    if (c != '_') letters += static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  }
  return letters;
}

[[noreturn]] void throw_unknown_operator(std::string_view name) {
  for (const Schema& schema : operators()) {
    require(loosely(schema.name) != loosely(name), "there is no operator '{}'; did you mean '{}'?",
            name, schema.name);
  }
  fail("there is no operator '{}'", name);
}

std::string wanted_by(const ParameterSchema& parameter) {
  switch (parameter.type) {
    case ParameterType::boolean: return "true or false";
    case ParameterType::integer: return "an integer";
    case ParameterType::real:
    case ParameterType::scalar: return "a number";
    case ParameterType::dims: return "a list of integers";
    case ParameterType::axes: return "a list of integers, or all";
    case ParameterType::dtype:
    case ParameterType::enumeration: break;
  }
  return "one of " + join(parameter.choices);
}

}  // namespace

void add_operator(const Definition& definition) {
  const std::string_view name = definition.schema.name;
  UsersOperators& users = users_operators();
  const std::lock_guard lock(users.mutex);
  const Definition* const earlier = find_among(users.definitions, name);
  if (earlier == &definition) return;
  require(earlier == nullptr && find_builtin(name) == nullptr,
          "register_operator: another operator is already called {}", name);
  users.definitions.push_back(&definition);
}

}  // namespace detail

std::vector<Schema> operators() {
  std::vector<Schema> all;
  for (const detail::RegistryEntry& entry : detail::builtin_operators())
    all.push_back(entry.definition().schema);
  detail::UsersOperators& users = detail::users_operators();
  const std::lock_guard lock(users.mutex);
  for (const detail::Definition* definition : users.definitions) all.push_back(definition->schema);
  std::ranges::sort(all, {}, &Schema::name);
  return all;
}

const Schema* find_operator(std::string_view name) {
  const detail::Definition* const definition = detail::find_definition(name);
  return definition == nullptr ? nullptr : &definition->schema;
}

AnyOperator Handle::create_operator(std::string_view name) const {
  return create_operator(name, {});
}

AnyOperator Handle::create_operator(std::string_view name,
                                    const std::vector<NamedParameter>& parameters) const {
  const detail::Definition* const definition = detail::find_definition(name);
  if (definition == nullptr) detail::throw_unknown_operator(name);
  std::shared_ptr<void> param = definition->copy(nullptr);
  std::array<bool, kMaxFields> is_given{};
  for (const NamedParameter& given : parameters) {
    const size_t position = detail::parameter_position(definition->schema, given.name);
    detail::require(!std::exchange(is_given[position], true), "{}: {} is given twice", name,
                    given.name);
    if (definition->set(param.get(), position, given.value)) continue;
    const ParameterSchema& parameter = definition->schema.parameters[position];
    const bool is_integer =
        given.value.get_if<int64_t>() != nullptr || given.value.get_if<uint64_t>() != nullptr;
    detail::require(!is_integer || parameter.type != ParameterType::integer,
                    "{}: {} = {} is out of range", name, given.name, given.value);
    detail::fail("{}: {} = {} must be {}{}", name, given.name, given.value,
                 detail::wanted_by(parameter), parameter.is_optional ? ", or none" : "");
  }
  return {*definition, std::move(param), *this, {}};
}

}  // namespace tenon
