#pragma once

#include <ATen/core/ivalue.h>

#include <tuple>
#include <utility>
#include <vector>

#include "call.h"

// Routes for the operators of other libraries, such as torchvision.
//
// There are no headers for those, and a kernel whose C++ signature differed from the library's own
// would end the process when the library is loaded. So these kernels are boxed: they take their
// arguments as a list of values of any type. If a release of the library has other arguments or
// results than the route, the call is declined.

namespace tenon::shim {

using Boxes = std::vector<c10::IValue>;
/// It takes the arguments of a call, and the number of results that the operator has.
using BoxedFunction = Result<Boxes> (*)(const Call&, at::ArrayRef<c10::IValue>, size_t results);

template <class T>
bool box_holds(const c10::IValue& box) {
  if constexpr (std::same_as<T, Tensor>) {
    return box.isTensor();
  } else if constexpr (std::same_as<T, int64_t>) {
    return box.isInt();
  } else if constexpr (std::same_as<T, double>) {
    return box.isDouble();
  } else {
    static_assert(std::same_as<T, bool>);
    return box.isBool();
  }
}

/// Makes a BoxedFunction of a route, whose result is a tuple of tensors.
template <auto kRoute>
struct BoxedRoute;

template <class Tuple, class... Parameters, Result<Tuple> (*kRoute)(const Call&, Parameters...)>
struct BoxedRoute<kRoute> {
  static Result<Boxes> run(const Call& call, at::ArrayRef<c10::IValue> arguments, size_t results) {
    if (arguments.size() != sizeof...(Parameters) || results != std::tuple_size_v<Tuple>)
      return Decline::arguments;
    return unbox_and_run(call, arguments, std::index_sequence_for<Parameters...>());
  }

 private:
  template <size_t... kI>
  static Result<Boxes> unbox_and_run(const Call& call, at::ArrayRef<c10::IValue> arguments,
                                     std::index_sequence<kI...>) {
    if (!(box_holds<std::decay_t<Parameters>>(arguments[kI]) && ...)) return Decline::arguments;
    Result<Tuple> result = kRoute(call, arguments[kI].template to<std::decay_t<Parameters>>()...);
    if (!result) return result.reason();
    return std::apply([](const auto&... each) { return Boxes{each...}; }, *result);
  }
};

}  // namespace tenon::shim
