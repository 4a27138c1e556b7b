#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

namespace tenon::shim {

/// Why a call was left to PyTorch.
enum class Decline : uint8_t { slower, tensor, dtype, arguments, switched_off, backend, refused };

/// The reasons as `print(routes)` shows them.
inline constexpr std::array<std::string_view, 7> kDeclineTexts = {
    "PyTorch is as fast",    "an empty or unusual tensor", "the dtype",
    "the arguments",         "a switch of torch.backends", "Tenon has no backend for the device",
    "Tenon refused the call"};

/// What the route of an operator that returns nothing gives.
struct Done {};

/// What a route gives: the operator's result, or the reason for declining. A reason is returned and
/// not thrown because an exception costs more than a small call does.
template <class T>
class Result {
 public:
  Result(Decline reason) : reason_(reason) {}
  template <std::convertible_to<T> Value>
  Result(Value value) : value_(std::move(value)) {}

  explicit operator bool() const { return value_.has_value(); }
  T& operator*() { return *value_; }  // NOLINT(bugprone-unchecked-optional-access)
  Decline reason() const { return reason_; }

 private:
  std::optional<T> value_;
  Decline reason_ = Decline::refused;
};

}  // namespace tenon::shim
