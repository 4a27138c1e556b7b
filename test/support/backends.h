#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <optional>
#include <ostream>
#include <string>

#include "tenon/checker.h"

namespace tenon {

// How GoogleTest prints these.
inline void PrintTo(const HostTensor& tensor, std::ostream* out) { *out << to_string(tensor); }
inline void PrintTo(const TensorLayout& layout, std::ostream* out) { *out << to_string(layout); }
inline void PrintTo(const Dims& dims, std::ostream* out) { *out << to_string(dims); }
inline void PrintTo(Backend backend, std::ostream* out) { *out << to_string(backend); }

namespace test {

/// A fixture that has a handle, or is skipped with the reason why there is none. With
/// TENON_REQUIRE_GPU set, a missing GPU is a failure instead.
class WithHandle : public testing::Test {
 protected:
  void open(Backend backend);
  const Handle& handle() const { return handle_; }

 private:
  Handle handle_ = Handle::naive();
};

/// The base of a suite that runs on every backend.
class OnEachBackend : public WithHandle, public testing::WithParamInterface<Backend> {
 protected:
  void SetUp() override { open(GetParam()); }
};

inline auto all_backends() { return testing::Values(Backend::naive, Backend::x86, Backend::cuda); }

/// A tensor on a handle's device.
class DeviceTensor {
 public:
  DeviceTensor(const Handle& handle, const HostTensor& values);

  TensorND tensor() const { return buffer_.tensor(layout_); }
  const TensorLayout& layout() const { return layout_; }
  void write(const HostTensor& values) const;
  HostTensor read() const;

 private:
  TensorLayout layout_;
  Buffer buffer_;
};

/// Matches a callable that throws an `Exception` with `part` in its message.
template <class Exception>
auto throws(const std::string& part) {
  return testing::ThrowsMessage<Exception>(testing::HasSubstr(part));
}

}  // namespace test
}  // namespace tenon
