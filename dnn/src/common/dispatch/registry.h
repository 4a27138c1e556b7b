#pragma once

#include <array>
#include <span>
#include <string_view>

#include "tenon/detail/definition.h"

// The list of Tenon's operators. A program that finds one by name links them all, so this is apart
// from the rest of the pipeline.

namespace tenon::detail {

/// Making a Definition builds its Schema, so that waits until the operator is first asked for.
struct RegistryEntry {
  std::string_view name;
  const Definition& (*definition)();
};

/// The build generates this function, from the files under common/ops.
std::span<const RegistryEntry> builtin_operators();

template <class... Ops>
constexpr bool has_known_backward(const Signature& signature) {
  for (size_t i = 0; i < signature.backward.size(); ++i) {
    const std::string_view name = signature.backward[i];
    if (!(... || (name == Ops::signature.name))) return false;
  }
  return true;
}

template <class... Ops>
std::span<const RegistryEntry> registry_of() {
  static_assert((... && has_known_backward<Ops...>(Ops::signature)),
                "a signature's backward names an operator that does not exist");
  static constexpr std::array kEntries = {
      RegistryEntry{Ops::signature.name, Defined<Ops>::definition}...};
  return kEntries;
}

}  // namespace tenon::detail
