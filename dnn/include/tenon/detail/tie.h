#pragma once

#include <cstddef>
#include <tuple>
#include <utility>

namespace tenon::detail {

/// References to the N members of a plain struct. A wrong N does not compile, which keeps a
/// Signature in step with the struct that it names.
template <size_t N, class Struct>
constexpr auto tie([[maybe_unused]] Struct& object) {
  if constexpr (N == 0) {
    static_assert(std::is_empty_v<Struct>);
    return std::tie();
  } else if constexpr (N == 1) {
    auto& [a] = object;
    return std::tie(a);
  } else if constexpr (N == 2) {
    auto& [a, b] = object;
    return std::tie(a, b);
  } else if constexpr (N == 3) {
    auto& [a, b, c] = object;
    return std::tie(a, b, c);
  } else if constexpr (N == 4) {
    auto& [a, b, c, d] = object;
    return std::tie(a, b, c, d);
  } else if constexpr (N == 5) {
    auto& [a, b, c, d, e] = object;
    return std::tie(a, b, c, d, e);
  } else if constexpr (N == 6) {
    auto& [a, b, c, d, e, f] = object;
    return std::tie(a, b, c, d, e, f);
  } else if constexpr (N == 7) {
    auto& [a, b, c, d, e, f, g] = object;
    return std::tie(a, b, c, d, e, f, g);
  } else if constexpr (N == 8) {
    auto& [a, b, c, d, e, f, g, h] = object;
    return std::tie(a, b, c, d, e, f, g, h);
  } else if constexpr (N == 9) {
    auto& [a, b, c, d, e, f, g, h, i] = object;
    return std::tie(a, b, c, d, e, f, g, h, i);
  } else if constexpr (N == 10) {
    auto& [a, b, c, d, e, f, g, h, i, j] = object;
    return std::tie(a, b, c, d, e, f, g, h, i, j);
  } else if constexpr (N == 11) {
    auto& [a, b, c, d, e, f, g, h, i, j, k] = object;
    return std::tie(a, b, c, d, e, f, g, h, i, j, k);
  } else if constexpr (N == 12) {
    auto& [a, b, c, d, e, f, g, h, i, j, k, l] = object;
    return std::tie(a, b, c, d, e, f, g, h, i, j, k, l);
  }
}

/// Calls `f(position, member)` for each of the N members of a plain struct.
template <size_t N, class Struct, class F>
constexpr void for_each_member(Struct& object, F&& f) {
  std::apply(
      [&](auto&... member) {
        [[maybe_unused]] size_t position = 0;
        (f(position++, member), ...);
      },
      tie<N>(object));
}

/// Calls `f(position, member of a, member of b)` for two structs with N members each.
template <size_t N, class A, class B, class F>
constexpr void for_each_pair(A& a, B& b, F&& f) {
  [&]<size_t... kI>(std::index_sequence<kI...>) {
    (f(kI, std::get<kI>(tie<N>(a)), std::get<kI>(tie<N>(b))), ...);
  }
  (std::make_index_sequence<N>());
}

}  // namespace tenon::detail
