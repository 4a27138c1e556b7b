#!/usr/bin/env python3
"""Prints dnn/src/x86/simd/fits.h, the polynomials of the vector functions. It needs mpmath.

Each is a least-squares fit at Chebyshev nodes, weighted so that what is made small is the relative
error of the function that uses it. It has the fewest terms that reach the type's goal. The
coefficients are rounded one at a time, and those that are left are fitted again to make up for it.
"""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass

from mpmath import mp, mpf

mp.dps = 90
NODES = 120
Function = Callable[[mpf], mpf]


@dataclass
class Type:
    name: str
    bits: int
    digits: int
    suffix: str
    goal: float


TYPES = [Type("float", 24, 9, "F", 2**-26), Type("double", 53, 17, "", 2**-55)]


@dataclass
class Fit:
    name: str
    text: str
    target: Function
    # The change in the result, relative to it, for a unit change in the polynomial.
    weight: Function | None
    low: float
    high: float
    in_f32: tuple[float, float] | None = None  # A narrower interval, if that is enough.


def odd(name: str, f: Function, reach: float) -> Fit:
    """f(x) = x + x^3 P(x^2), for x up to `reach`."""
    return Fit(
        f"k{name.title()}Fit",
        f"{name}(x) = x + x^3 P(x^2), for |x| <= {reach}.",
        lambda z: (f(z**0.5) - z**0.5) / z**1.5,
        lambda z: z**1.5 / f(z**0.5),
        0,
        reach**2,
    )


def erfc_slope(u: mpf) -> mpf:
    x = 3 * (1 + u) / (1 - u)
    return (mp.exp(-x * x) / mp.erfc(x) - 1) / x


def erfcinv_of_log(log_x: mpf) -> mpf:
    return mp.findroot(lambda y: mp.log(mp.erfc(y)) - log_x, mp.sqrt(-log_x))


def erfinv_ratio(w: mpf) -> mpf:
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x) / x


FITS = [
    Fit(
        "kExpm1Fit",
        "exp(x) = 1 + x + x^2 P(x), for |x| <= 0.35.",
        lambda x: (mp.expm1(x) - x) / x**2,
        lambda x: x**2 / mp.expm1(x),
        -0.35,
        0.35,
    ),
    Fit(
        "kExp2Fit",
        "2^x = 1 + x P(x), for |x| <= 0.5.",
        lambda x: (2**x - 1) / x,
        lambda x: x / 2**x,
        -0.5,
        0.5,
    ),
    Fit(
        "kLog1pFit",
        "log(1 + x) = x + x^2 P(x), for x from 0 to 1.",
        lambda x: (mp.log1p(x) - x) / x**2,
        lambda x: x**2 / mp.log1p(x),
        0,
        1,
    ),
    odd("sinh", mp.sinh, 1),
    odd("tan", mp.tan, 0.8),
    odd("asin", mp.asin, 0.5),
    odd("atan", mp.atan, 1),
    Fit(
        "kErfcFit",
        "erfc(x) = exp(-x^2) / (1 + x P((x - 3) / (x + 3))), from 0 until that underflows.",
        erfc_slope,
        lambda u: 1 / (erfc_slope(u) + (1 - u) / (3 + 3 * u)),
        -1,
        0.803,
        (-1, 0.545),
    ),
    Fit(
        "kErfinvFit",
        "erfinv(x) = x P(w), for w = -log(1 - x^2) up to 5.",
        erfinv_ratio,
        None,
        0,
        5,
    ),
    Fit(
        "kErfcinvFit",
        "erfcinv(x) = sqrt(d) P(d^(-1/4) - 0.4375), for d = -log(x) from there until x underflows.",
        lambda u: erfcinv_of_log(-((u + 0.4375) ** -4)) * (u + 0.4375) ** 2,
        None,
        -0.247,
        0.211,
        (-0.125, 0.211),
    ),
]


def coefficients(fit: Fit, kind: Type) -> list[mpf]:
    low, high = map(mpf, (kind.bits == 24 and fit.in_f32) or (fit.low, fit.high))
    xs = [low + (high - low) * mp.sinpi((i + 0.5) / (2 * NODES)) ** 2 for i in range(NODES)]
    ys = [fit.target(x) for x in xs]
    weights = [abs(fit.weight(x)) if fit.weight else 1 / y for x, y in zip(xs, ys, strict=True)]
    points = list(zip(xs, ys, weights, strict=True))
    moments = [mp.fsum(w * w * x**k for x, _, w in points) for k in range(80)]
    products = [mp.fsum(w * w * y * x**k for x, y, w in points) for k in range(40)]

    def completed(known: list[mpf], count: int) -> list[mpf]:
        free = range(len(known), count)
        sides = [products[i] - mp.fdot(known, moments[i : i + len(known)]) for i in free]
        return [*known, *mp.lu_solve([[moments[i + j] for j in free] for i in free], sides)]

    def error(terms: list[mpf]) -> mpf:
        return max(w * abs(mp.polyval(terms[::-1], x) - y) for x, y, w in points)

    count = next(n for n in range(2, 40) if error(completed([], n)) < kind.goal)
    rounded: list[mpf] = []
    for i in range(count):
        exact = completed(rounded, count)[i]
        with mp.workprec(kind.bits):
            rounded.append(+exact)
    return rounded


def declaration(fit: Fit) -> str:
    lines = [f"/// {fit.text}", f"inline constexpr FittedPolynomial {fit.name}{{"]
    for kind in TYPES:
        terms = [f"{float(c):#.{kind.digits}g}{kind.suffix}" for c in coefficients(fit, kind)]
        text = f"std::array{{{', '.join(terms)}}}" + ("," if kind is TYPES[0] else "};")
        lines += textwrap.wrap(text, 100, initial_indent=" " * 4, subsequent_indent=" " * 15)
    return "\n".join(lines)


print("""#pragma once

#include <array>
#include <cstddef>

// scripts/fit_polynomials.py writes this file, and says how the polynomials are fitted.

namespace tenon::detail::x86 {

/// The coefficients of a polynomial P for each type, from the constant term up.
template <size_t kInF32, size_t kInF64>
struct FittedPolynomial {
  constexpr FittedPolynomial(const std::array<float, kInF32>& narrow,
                             const std::array<double, kInF64>& wide)
      : f32(narrow), f64(wide) {}

  std::array<float, kInF32> f32;
  std::array<double, kInF64> f64;
};

// clang-format off""")
print("\n\n".join([declaration(fit) for fit in FITS]))
print("// clang-format on\n\n}  // namespace tenon::detail::x86")
