#include <bit>
#include <cmath>
#include <cstdio>
#include <numbers>

#include "support/backends.h"
#include "support/literals.h"

// The error of the x86 vector math, over f32 bit patterns that lie TENON_ULP_STEP apart, and as
// many f64 values. It prints the rows of the table in docs/accuracy.md.

namespace tenon::test::accuracy {
namespace {

using Mode = Elemwise::Mode;
using Exact = long double;

struct Function {
  Mode mode;
  Exact (*exact)(Exact);
  double ulps;
  double floor = 0;  ///< Smaller results are measured in the ULP of this.
  std::optional<Scalar> b{};
  double ulps_in_f64 = ulps;
};

constexpr Exact kPi = std::numbers::pi_v<Exact>;

Exact logistic(Exact x) { return 1 / (1 + std::exp(-x)); }
Exact area(Exact x) { return std::erfc(-x / std::numbers::sqrt2_v<Exact>) / 2; }
Exact cubic(Exact x) { return std::sqrt(8 / kPi) * (x + 0.044715L * x * x * x); }

Exact gelu_slope(Exact x) { return area(x) + x * std::exp(-x * x / 2) / std::sqrt(2 * kPi); }

Exact gelu_tanh_slope(Exact x) {
  const Exact slope = std::sqrt(8 / kPi) * (1 + 3 * 0.044715L * x * x);
  return logistic(cubic(x)) * (1 + x * slope * logistic(-cubic(x)));
}

const Function kFunctions[] = {
    {Mode::rsqrt, [](Exact x) { return 1 / std::sqrt(x); }, 1.5},
    {Mode::exp, std::exp, 1.5},
    {Mode::log, std::log, 1.5},
    {Mode::pow, [](Exact x) { return x * x * x; }, 0.6, 0, 3, 1.5},
    {Mode::pow, [](Exact x) { return std::sqrt(x); }, 0.6, 0, 0.5},
    {Mode::pow, [](Exact x) { return x == 0 ? kInf : 1 / std::sqrt(x); }, 1.5, 0, -0.5},
    {Mode::pow, [](Exact x) { return std::pow(x, -77.25L); }, 0.6, 0, -77.25},
    {Mode::sin, std::sin, 2.5},
    {Mode::cos, std::cos, 2.5},
    {Mode::tanh, std::tanh, 2},
    {Mode::erf, std::erf, 2.5},
    {Mode::sigmoid, logistic, 3},
    {Mode::silu, [](Exact x) { return x * logistic(x); }, 4, 0x1p-118},
    {Mode::gelu, [](Exact x) { return x * area(x); }, 8, 0x1p-100},
    {Mode::gelu_tanh, [](Exact x) { return x * logistic(cubic(x)); }, 8, 0x1p-3},
    {Mode::silu_backward, [](Exact x) { return logistic(x) * (1 + x * logistic(-x)); }, 3, 1},
    {Mode::gelu_backward, gelu_slope, 3, 1},
    {Mode::gelu_tanh_backward, gelu_tanh_slope, 3, 1}};

template <class T>
double ulps_between(T got, Exact exact, double floor) {
  using Limits = std::numeric_limits<T>;
  if (got == static_cast<T>(exact) && !std::isfinite(got)) return 0;
  if (std::isnan(got) || std::isnan(exact)) return std::isnan(got) == std::isnan(exact) ? 0 : kInf;
  const int exponent = std::ilogb(std::max<Exact>({std::abs(exact), floor, Limits::min()}));
  return static_cast<double>(std::ldexp(std::abs(got - exact), Limits::digits - 1 - exponent));
}

template <class T>
std::vector<T> evaluate(const Handle& handle, const Function& f, const std::vector<T>& xs) {
  const TensorLayout layout({std::ssize(xs)}, dtype_of<T>);
  const T one = 1;
  InputsOf<Elemwise> in{{xs.data(), layout}};
  if (f.mode >= Mode::relu_backward) in = {{&one, {{}, dtype_of<T>}}, in.a};
  std::vector<T> results(xs.size());
  handle.create_operator<Elemwise>({f.mode, f.b}).exec(in, {{results.data(), layout}});
  return results;
}

class Accuracy : public WithHandle {
 protected:
  void SetUp() override { open(Backend::x86); }

  static std::vector<float> spaced_floats() {
    const char* const setting = std::getenv("TENON_ULP_STEP");
    const uint64_t step = setting != nullptr ? std::stoull(setting) : 40009;
    std::vector<float> xs;
    for (uint64_t bits = 0; bits >> 32 == 0; bits += step) {
      const auto x = std::bit_cast<float>(static_cast<uint32_t>(bits));
      if (!std::isinf(x)) xs.push_back(x);  // The specs have those, whose results are limits.
    }
    return xs;
  }

  template <class T>
  void measure(const std::vector<T>& xs) const {
    for (const Function& f : kFunctions) {
      std::vector<Exact> exact(xs.size());
      std::transform(xs.begin(), xs.end(), exact.begin(), f.exact);
      std::printf("| `%s` |", to_string(f.mode).c_str());
      for (const Handle& each : detail::on_each_isa(handle())) {
        const std::vector<T> got = evaluate(each, f, xs);
        std::pair<double, T> worst;
        for (size_t i = 0; i < xs.size(); ++i) {
          const double error = ulps_between(got[i], exact[i], f.floor);
          if (error > worst.first) worst = {error, xs[i]};
        }
        std::printf(" %.2f |", worst.first);
        EXPECT_LE(worst.first, sizeof(T) == 4 ? f.ulps : f.ulps_in_f64)
            << to_string(f.mode) << " of " << worst.second;
      }
      std::printf("\n");
    }
  }
};

TEST_F(Accuracy, IsAsDocumentedOverTheWholeRange) { measure(spaced_floats()); }

TEST_F(Accuracy, IsAsDocumentedInF64) {
  // The same values with random low bits, and one in eight is any finite f64.
  Generator random(1);
  std::vector<double> xs;
  for (const double near : spaced_floats()) {
    const uint64_t bits =
        xs.size() % 8 == 0 ? random.bits() : std::bit_cast<uint64_t>(near) | random.bits() >> 35;
    xs.push_back(std::isinf(std::bit_cast<double>(bits)) ? 0 : std::bit_cast<double>(bits));
  }
  measure(xs);
}

}  // namespace
}  // namespace tenon::test::accuracy
