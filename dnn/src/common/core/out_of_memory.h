#pragma once

#include <array>
#include <cstdio>
#include <new>

namespace tenon::detail {

/// A std::bad_alloc that says what the memory was for. It holds its message within itself, since
/// there may be no memory left for a string.
class OutOfMemory final : public std::bad_alloc {
 public:
  explicit OutOfMemory(const char* purpose) {
    std::snprintf(message_.data(), message_.size(), "out of memory for %s", purpose);
  }
  OutOfMemory(const char* purpose, size_t bytes) {
    std::snprintf(message_.data(), message_.size(), "out of memory: %zu bytes are needed for %s",
                  bytes, purpose);
  }

  const char* what() const noexcept override { return message_.data(); }

 private:
  std::array<char, 160> message_{};
};

}  // namespace tenon::detail
