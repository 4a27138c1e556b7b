#pragma once

#include <ATen/Parallel.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <tuple>
#include <type_traits>

#include "boxed.h"
#include "call.h"
#include "handles.h"
#include "policy.h"
#include "rules.h"
#include "survey.h"

// How a route gets into PyTorch's dispatcher.
//
// Each routed operator gets a kernel for the key BackendSelect, which is the last key before those
// of the devices, and which ordinary operators leave unused. Autograd, autocast, `vmap` and the
// dispatch modes have all done their work by then, so a route sees plain tensors. To decline, the
// kernel dispatches again with the remaining keys. That takes a few nanoseconds, and PyTorch's own
// kernels are never replaced.

namespace tenon::shim {

/// What a kernel knows of its operator, apart from its types.
struct KernelInfo {
  const RoutedOperator* op;
  Rule rule;
  Switches switches;
};

inline constexpr c10::DispatchKeySet kKeysAfterRoutes(c10::DispatchKeySet::FULL_AFTER,
                                                      c10::DispatchKey::BackendSelect);

/// How to treat a call that PyTorch would give to its kernel for `key`. Nothing if it is not to be
/// routed or counted.
inline std::optional<Policy> policy_on(c10::DispatchKey key, const RoutedOperator& op) {
  if (key != c10::DispatchKey::CPU && key != c10::DispatchKey::CUDA) return {};
  const std::optional<Policy> policy = policy_for(op);
  // Some of PyTorch's kernels call other operators from their threads, for a row at a time.
  return policy && !at::in_parallel_region() ? policy : std::nullopt;
}

/// The handle for a call, or the reason why there is none.
Result<const Handle*> handle_for(const KernelInfo& info, const Policy& policy,
                                 const Survey& survey);

/// Runs `route`, and drops the errors that leave the call to PyTorch.
void run_route(detail::FunctionRef<void()> route);

/// Routes take plain integers, and an undefined tensor for an absent one.
template <class T>
const T& plain(const T& argument) {
  return argument;
}
inline int64_t plain(const c10::SymInt& value) { return value.expect_int(); }
inline IntArrayRef plain(const c10::SymIntArrayRef& values) {
  return C10_AS_INTARRAYREF_SLOW(values);
}
inline const Tensor& plain(const std::optional<Tensor>& x) {
  static const Tensor kAbsent;
  return x ? *x : kAbsent;
}

/// From an overload's return type: the type of the route's result, and how many of the arguments
/// are its destinations. An overload returns its destinations by reference.
template <class Returned>
struct Returns {
  using Value = std::conditional_t<std::is_void_v<Returned>, Done, std::decay_t<Returned>>;
  static constexpr size_t kDestinations = std::is_reference_v<Returned> ? 1 : 0;
};
template <class... Tensors>
struct Returns<std::tuple<Tensors&...>> {
  using Value = std::tuple<Tensors...>;
  static constexpr size_t kDestinations = sizeof...(Tensors);
};

/// The kernel of all overloads with one C++ signature. They share it to save time in compiling,
/// which the user waits for.
template <class Signature>
class Kernel;

template <class Returned, class First, class... Rest>
class Kernel<Returned(First, Rest...)> final : public c10::OperatorKernel {
 public:
  using Value = typename Returns<Returned>::Value;
  using Stock = Returned (*)(c10::DispatchKeySet, First, Rest...);
  using Arguments = std::tuple<First&, Rest&...>;
  using Route = Result<Value> (*)(const Call&, const Arguments&);

  Kernel(const KernelInfo& info, Stock stock, Route route)
      : info_(info), stock_(stock), route_(route) {}

  /// Gives `kRoute` the arguments of the functional form.
  template <auto kRoute>
  static Result<Value> call_route(const Call& call, const Arguments& arguments) {
    return [&]<size_t... kI>(std::index_sequence<kI...>) {
      return kRoute(call, plain(std::get<kI>(arguments))...);
    }
    (std::make_index_sequence<kInputs>());
  }

  Returned operator()(c10::DispatchKeySet keys, First first, Rest... rest) {
    keys = keys & kKeysAfterRoutes;
    const c10::DispatchKey key = keys.highestPriorityTypeId();
    if (const std::optional<Policy> policy = policy_on(key, *info_.op)) {
      const Arguments arguments(first, rest...);
      Result<Value> result = attempt(*policy, key == c10::DispatchKey::CPU, arguments);
      count_call(*info_.op, *policy, result ? std::nullopt : std::optional(result.reason()));
      if (result) return returned(*result, arguments);
    }
    return stock_(keys, std::forward<First>(first), std::forward<Rest>(rest)...);
  }

 private:
  static constexpr size_t kDestinations = Returns<Returned>::kDestinations;
  static constexpr bool kIsInPlace = kDestinations > 0 && std::is_same_v<First, Tensor&>;
  static constexpr size_t kInputs = 1 + sizeof...(Rest) - (kIsInPlace ? 0 : kDestinations);
  static constexpr size_t kFirstDestination = kIsInPlace ? 0 : kInputs;

  static auto destinations(const Arguments& arguments) {
    return [&]<size_t... kI>(std::index_sequence<kI...>) {
      return std::tie(std::get<kFirstDestination + kI>(arguments)...);
    }
    (std::make_index_sequence<kDestinations>());
  }

  static Returned returned(Value& value, const Arguments& arguments) {
    if constexpr (kDestinations == 1) {
      return std::get<kFirstDestination>(arguments);
    } else if constexpr (kDestinations > 1) {
      return destinations(arguments);
    } else if constexpr (!std::is_void_v<Returned>) {
      return std::move(value);
    }
  }

  Result<Value> attempt(const Policy& policy, bool is_on_cpu, const Arguments& arguments) const {
    const auto largest = [](const auto&... each) { return std::max({elements_of(each)...}); };
    const int64_t least = is_on_cpu ? info_.rule.cpu : info_.rule.gpu;
    if (!policy.always && std::apply(largest, arguments) < least) return Decline::slower;
    if (!std::is_same_v<First, const at::Scalar&> && elements_of(std::get<0>(arguments)) == 0)
      return Decline::tensor;

    Survey survey;
    std::apply([&](const auto&... each) { (survey.add(each), ...); }, arguments);
    Result<const Handle*> handle = handle_for(info_, policy, survey);
    if (!handle) return handle.reason();

    const auto addresses = [](const auto&... each) { return Call::Destinations{&each...}; };
    const Call call(**handle, survey.device(), policy.always,
                    std::apply(addresses, destinations(arguments)), kIsInPlace);
    Result<Value> result = Decline::refused;
    run_route([&] { result = route_(call, arguments); });
    return result;
  }

  KernelInfo info_;
  Stock stock_;
  Route route_;
};

/// Registers routes for as long as the process lasts. The dispatcher's tables must not change while
/// other threads read them, so a route that is not wanted stays there and passes its calls on.
class Table {
 public:
  /// Makes `kRoute` the route of some of the overloads in `at::_ops`.
  template <auto kRoute, class... Overloads>
  void add(Rule rule, Switches switches = Switches::general) {
    (add_overload(Overloads::name, Overloads::overload_name, rule, switches, Overloads::redispatch,
                  Kernel<typename Overloads::schema>::template call_route<kRoute>),
     ...);
  }

  /// Makes `kRoute` the route of another library's operator, such as "torchvision::nms". That
  /// library may be loaded later, or never.
  template <auto kRoute>
  void add_boxed(const char* name, Rule rule) {
    add_boxed_kernel(name, rule, BoxedRoute<kRoute>::run);
  }

 private:
  template <class Returned, class... Parameters>
  [[gnu::noinline]] void add_overload(const char* name, const char* overload, Rule rule,
                                      Switches switches,
                                      Returned (*stock)(c10::DispatchKeySet, Parameters...),
                                      typename Kernel<Returned(Parameters...)>::Route route) {
    using Functor = Kernel<Returned(Parameters...)>;
    const KernelInfo info{&operator_for(name), rule, switches};
    std::unique_ptr<c10::OperatorKernel> kernel(new Functor(info, stock, route));
    add_kernel(name, overload,
               c10::KernelFunction::makeFromUnboxedFunctor<false, Functor>(std::move(kernel)),
               c10::impl::CppSignature::make<Returned(Parameters...)>());
  }

  static const RoutedOperator& operator_for(std::string_view qualified_name);
  void add_kernel(const char* name, const char* overload, c10::KernelFunction kernel,
                  std::optional<c10::impl::CppSignature> signature);
  void add_boxed_kernel(const char* name, Rule rule, BoxedFunction route);

  std::vector<c10::RegistrationHandleRAII> registrations_;
};

}  // namespace tenon::shim
