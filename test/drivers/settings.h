#pragma once

#include <cstdint>
#include <cstdlib>
#include <string>

namespace tenon::test {

/// A number from the environment.
inline uint64_t setting(const char* name, uint64_t otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::stoull(value) : otherwise;
}

}  // namespace tenon::test
