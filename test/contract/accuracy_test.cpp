#include <bit>
#include <cmath>
#include <cstdio>
#include <numbers>

#include "support/backends.h"
#include "support/literals.h"

// The error of the x86 vector math, over f32 bit patterns that lie TENON_ULP_STEP apart. It prints
// the rows of the table in docs/accuracy.md.

namespace tenon::test::accuracy {
namespace {

using Mode = Elemwise::Mode;

struct Function {
  Mode mode;
  double (*exact)(double);
  double ulps;
  double floor = 0;  ///< Smaller results are measured in the ULP of this.
  std::optional<Scalar> b{};
};

double logistic(double x) { return 1 / (1 + std::exp(-x)); }
double area(double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }
double cubic(double x) { return std::sqrt(8 / std::numbers::pi) * (x + 0.044715 * x * x * x); }

double gelu_slope(double x) {
  return area(x) + x * std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi);
}

double gelu_tanh_slope(double x) {
  const double slope = std::sqrt(8 / std::numbers::pi) * (1 + 3 * 0.044715 * x * x);
  return logistic(cubic(x)) * (1 + x * slope * logistic(-cubic(x)));
}

const Function kFunctions[] = {
    {Mode::rsqrt, [](double x) { return 1 / std::sqrt(x); }, 1.5},
    {Mode::exp, std::exp, 1.5},
    {Mode::log, std::log, 1.5},
    {Mode::pow, [](double x) { return std::pow(x, 3); }, 0.6, 0, 3},
    {Mode::pow, [](double x) { return std::pow(x, -77.25); }, 0.6, 0, -77.25},
    {Mode::sin, std::sin, 2.5},
    {Mode::cos, std::cos, 2.5},
    {Mode::tanh, std::tanh, 2},
    {Mode::erf, std::erf, 2.5},
    {Mode::sigmoid, logistic, 3},
    {Mode::silu, [](double x) { return x * logistic(x); }, 4, 0x1p-118},
    {Mode::gelu, [](double x) { return x * area(x); }, 8, 0x1p-100},
    {Mode::gelu_tanh, [](double x) { return x * logistic(cubic(x)); }, 8, 0x1p-3},
    {Mode::silu_backward, [](double x) { return logistic(x) * (1 + x * logistic(-x)); }, 3, 1},
    {Mode::gelu_backward, gelu_slope, 3, 1},
    {Mode::gelu_tanh_backward, gelu_tanh_slope, 3, 1}};

double ulps_between(float got, double exact, double floor) {
  if (got == static_cast<float>(exact) && !std::isfinite(got)) return 0;
  if (std::isnan(got) || std::isnan(exact)) return std::isnan(got) == std::isnan(exact) ? 0 : kInf;
  const int exponent = std::ilogb(std::max({std::abs(exact), floor, 0x1p-126}));
  return std::ldexp(std::abs(got - exact), 23 - exponent);
}

std::vector<float> evaluate(const Handle& handle, const Function& f, const std::vector<float>& xs) {
  const TensorLayout layout({std::ssize(xs)}, DType::f32);
  const float one = 1;
  InputsOf<Elemwise> in{{xs.data(), layout}};
  if (f.mode >= Mode::relu_backward) in = {{&one, {}}, in.a};
  std::vector<float> results(xs.size());
  handle.create_operator<Elemwise>({f.mode, f.b}).exec(in, {{results.data(), layout}});
  return results;
}

class Accuracy : public WithHandle {
  void SetUp() override { open(Backend::x86); }
};

TEST_F(Accuracy, IsAsDocumentedOverTheWholeRange) {
  const char* const setting = std::getenv("TENON_ULP_STEP");
  const uint64_t step = setting != nullptr ? std::stoull(setting) : 40009;
  std::vector<float> xs;
  for (uint64_t bits = 0; bits >> 32 == 0; bits += step) {
    const auto x = std::bit_cast<float>(static_cast<uint32_t>(bits));
    if (!std::isinf(x)) xs.push_back(x);  // The specs have those, whose results are limits.
  }
  for (const Function& f : kFunctions) {
    std::vector<double> exact(xs.size());
    std::transform(xs.begin(), xs.end(), exact.begin(), f.exact);
    std::printf("| `%s` |", to_string(f.mode).c_str());
    for (const Handle& each : detail::on_each_isa(handle())) {
      const std::vector<float> got = evaluate(each, f, xs);
      std::pair<double, float> worst;
      for (size_t i = 0; i < xs.size(); ++i) {
        const double error = ulps_between(got[i], exact[i], f.floor);
        if (error > worst.first) worst = {error, xs[i]};
      }
      std::printf(" %.2f |", worst.first);
      EXPECT_LE(worst.first, f.ulps) << to_string(f.mode) << " of " << worst.second;
    }
    std::printf("\n");
  }
}

}  // namespace
}  // namespace tenon::test::accuracy
