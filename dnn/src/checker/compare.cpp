#include "tenon/checker/compare.h"

#include <cmath>

#include "common/core/text.h"
#include "common/plans/strided.h"

namespace tenon {

using detail::fail;
using detail::text;

namespace {

struct Precision {
  double epsilon, smallest;
};

Precision precision_of(DType dtype) {
  switch (dtype) {
    case DType::f16: return {0x1p-10, 0x1p-24};
    case DType::bf16: return {0x1p-7, 0x1p-133};
    case DType::f32: return {0x1p-23, 0x1p-149};
    default: return {0x1p-52, 0x1p-1074};
  }
}

std::string value_text(const HostTensor& tensor, int64_t i) {
  if (tensor.dtype() == DType::i64) return std::to_string(static_cast<int64_t>(tensor.bits(i)));
  return text(
      "{}", tensor.dtype() == DType::boolean ? static_cast<double>(tensor.bits(i)) : tensor.get(i));
}

[[noreturn]] void fail_at(std::string_view name, const HostTensor& got, const HostTensor& want,
                          int64_t i, const std::string& note) {
  fail<CheckFailure>("{}{} is {}, not {}{}", name, detail::unravel(i, got.shape()),
                     value_text(got, i), value_text(want, i), note);
}

void expect_close(std::string_view name, const HostTensor& got, const HostTensor& want,
                  const Tolerance& tolerance) {
  double scale = 0;
  for (int64_t i = 0; i < want.numel(); ++i) {
    if (std::isfinite(want.get(i))) scale = std::max(scale, std::abs(want.get(i)));
  }
  const Precision own = precision_of(got.dtype());
  const Precision accumulator = precision_of(got.dtype() == DType::f64 ? DType::f64 : DType::f32);
  const double noise = accumulator.epsilon * std::sqrt(tolerance.terms) * scale;
  const HostTensor rounded = want.cast(got.dtype());  // It may overflow to infinity.
  for (int64_t i = 0; i < want.numel(); ++i) {
    const double actual = got.get(i);
    const double exact = want.get(i);
    if (actual == rounded.get(i) || (std::isnan(actual) && std::isnan(exact))) continue;
    if (!std::isfinite(exact)) fail_at(name, got, want, i, "");
    const double bound =
        tolerance.ulps * (std::max(own.epsilon * std::abs(exact), own.smallest) + noise);
    if (!(std::abs(actual - exact) <= bound)) fail_at(name, got, want, i, text(" +- {}", bound));
  }
}

}  // namespace

void expect_same(std::string_view name, const HostTensor& got, const HostTensor& want,
                 const std::optional<Tolerance>& tolerance) {
  const bool rounds = tolerance && is_float(got.dtype()) && is_float(want.dtype());
  detail::require<CheckFailure>(
      got.shape() == want.shape() && (rounds || got.dtype() == want.dtype()), "{} is {}, not {}",
      name, got.layout(), want.layout());
  if (tolerance && rounds) return expect_close(name, got, want, *tolerance);
  if (got == want) return;
  int64_t i = 0;
  while (got.bits(i) == want.bits(i)) ++i;
  const bool look_alike = value_text(got, i) == value_text(want, i);
  fail_at(name, got, want, i,
          look_alike ? text(" (bits {}, not {})", got.bits(i), want.bits(i)) : "");
}

}  // namespace tenon
