#pragma once

/// Marks what a shared build exports. Every other symbol is hidden.
#define TENON_API __attribute__((visibility("default")))

/// Older versions of Clang can crash on a consteval constructor. With them, a mistake that is not
/// in a constant expression is thrown at run time.
#if defined(__clang__) && __clang_major__ < 17
#define TENON_CONSTEVAL constexpr
#else
#define TENON_CONSTEVAL consteval
#endif
