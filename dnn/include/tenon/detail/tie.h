#pragma once

#include <cstddef>
#include <type_traits>
#include <utility>

// The members of a plain struct, by position.

namespace tenon {

/// The most parameters, inputs or outputs that an operator may have.
inline constexpr size_t kMaxFields = 20;

namespace detail {

/// Returns `use(members...)` for a plain struct with N members. A wrong N does not compile, which
/// keeps a Signature in step with the struct that it names.
template <size_t N, class Struct, class Use>
constexpr decltype(auto) with_members([[maybe_unused]] Struct& object, Use&& use) {
  static_assert(N <= kMaxFields, "a struct has more than kMaxFields members");
  if constexpr (N == 0) {
    static_assert(std::is_empty_v<Struct>, "the signature leaves out the members of a struct");
    return use();
  } else if constexpr (N == 1) {
    auto& [a] = object;
    return use(a);
  } else if constexpr (N == 2) {
    auto& [a, b] = object;
    return use(a, b);
  } else if constexpr (N == 3) {
    auto& [a, b, c] = object;
    return use(a, b, c);
  } else if constexpr (N == 4) {
    auto& [a, b, c, d] = object;
    return use(a, b, c, d);
  } else if constexpr (N == 5) {
    auto& [a, b, c, d, e] = object;
    return use(a, b, c, d, e);
  } else if constexpr (N == 6) {
    auto& [a, b, c, d, e, f] = object;
    return use(a, b, c, d, e, f);
  } else if constexpr (N == 7) {
    auto& [a, b, c, d, e, f, g] = object;
    return use(a, b, c, d, e, f, g);
  } else if constexpr (N == 8) {
    auto& [a, b, c, d, e, f, g, h] = object;
    return use(a, b, c, d, e, f, g, h);
  } else if constexpr (N == 9) {
    auto& [a, b, c, d, e, f, g, h, i] = object;
    return use(a, b, c, d, e, f, g, h, i);
  } else if constexpr (N == 10) {
    auto& [a, b, c, d, e, f, g, h, i, j] = object;
    return use(a, b, c, d, e, f, g, h, i, j);
  } else if constexpr (N == 11) {
    auto& [a, b, c, d, e, f, g, h, i, j, k] = object;
    return use(a, b, c, d, e, f, g, h, i, j, k);
  } else if constexpr (N == 12) {
    auto& [a, b, c, d, e, f, g, h, i, j, k, l] = object;
    return use(a, b, c, d, e, f, g, h, i, j, k, l);
  } else if constexpr (N == 13) {
    auto& [a, b, c, d, e, f, g, h, i, j, k, l, m] = object;
    return use(a, b, c, d, e, f, g, h, i, j, k, l, m);
  } else if constexpr (N == 14) {
    auto& [a, b, c, d, e, f, g, h, i, j, k, l, m, n] = object;
    return use(a, b, c, d, e, f, g, h, i, j, k, l, m, n);
  } else if constexpr (N == 15) {
    auto& [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o] = object;
    return use(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o);
  } else if constexpr (N == 16) {
    auto& [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p] = object;
    return use(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p);
  } else if constexpr (N == 17) {
    auto& [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q] = object;
    return use(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q);
  } else if constexpr (N == 18) {
    auto& [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r] = object;
    return use(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r);
  } else if constexpr (N == 19) {
    auto& [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s] = object;
    return use(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s);
  } else if constexpr (N == 20) {
    auto& [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t] = object;
    return use(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t);
  }
}

template <class... T>
struct Types {};

/// As the `use` of `with_members`, this gives the types of the members.
struct TypesOf {
  template <class... Member>
  constexpr Types<Member...> operator()(const Member&... /*members*/) const {
    return {};
  }
};

/// Calls `f(position, member)` for each of the N members of a plain struct.
template <size_t N, class Struct, class F>
constexpr void for_each_member(Struct& object, F&& f) {
  with_members<N>(object, [&](auto&... member) {
    [[maybe_unused]] size_t position = 0;
    (f(position++, member), ...);
  });
}

/// Calls `f(position, member of a, member of b)` for two structs with N members each.
template <size_t N, class A, class B, class F>
constexpr void for_each_pair(A& a, B& b, F&& f) {
  with_members<N>(a, [&](auto&... of_a) {
    with_members<N>(b, [&](auto&... of_b) {
      [[maybe_unused]] size_t position = 0;
      (f(position++, of_a, of_b), ...);
    });
  });
}

}  // namespace detail
}  // namespace tenon
