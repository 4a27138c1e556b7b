#include <bit>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <regex>

#include "contract/ulp_meter.h"
#include "support/backends.h"

// The error of the x86 vector math. These tests print the rows of the tables in docs/accuracy.md.
//
// TENON_ULP_STEP makes them coarser or finer, and at 1 every f32 is tried. TENON_ULP_MODES is a
// regular expression for the names of the modes to try.

namespace tenon::test::accuracy {
namespace {

int64_t step() {
  const char* const setting = std::getenv("TENON_ULP_STEP");
  return setting != nullptr ? std::max(std::stoll(setting), 1LL) : 997;
}

bool is_chosen(Mode mode) {
  const char* const setting = std::getenv("TENON_ULP_MODES");
  return setting == nullptr || std::regex_match(to_string(mode), std::regex(setting));
}

std::string label_of(const Function& f) {
  return "`" + to_string(f.mode) + "`" + (f.b ? " to the " + to_string(*f.b) : "");
}

template <class T>
void evaluate(const Handle& handle, const Function& f, const void* xs, std::vector<T>& results) {
  const TensorLayout layout({std::ssize(results)}, dtype_of<T>);
  const T one = 1;
  InputsOf<Elemwise> in{{xs, layout}};
  if (detail::kind_of(f.mode) == detail::ModeKind::gradient) in = {{&one, {{}, dtype_of<T>}}, in.a};
  handle.create_operator<Elemwise>({f.mode, f.b}).exec(in, {{results.data(), layout}});
}

/// The largest error over every `stride`th run of f32 inputs. `twin` must give the same results.
double measure_runs(const Function& f, int64_t stride, const Handle& handle, const Handle* twin) {
  constexpr int64_t kRun = 1 << 15;
  std::vector<uint32_t> inputs(kRun);
  std::vector<float> got(kRun), again(kRun);
  UlpMeter meter(f);
  for (int64_t start = 0; start >> 32 == 0; start += stride * kRun) {
    const auto first = static_cast<uint32_t>(start);
    count_from(first, inputs.data(), kRun);
    evaluate(handle, f, inputs.data(), got);
    meter.measure(first, got);
    if (twin == nullptr) continue;
    evaluate(*twin, f, inputs.data(), again);
    if (are_alike(got.data(), again.data(), kRun)) continue;
    ADD_FAILURE() << label_of(f) << " differs on AVX2, after " << std::bit_cast<float>(first);
    twin = nullptr;
  }
  EXPECT_LE(meter.ulps(), f.ulps) << label_of(f) << " near " << meter.worst_input();
  return meter.ulps();
}

/// Finite numbers: a quarter of any bits, a quarter from -1 to 1, and the rest of moderate size.
template <class T>
std::vector<T> draw_numbers(uint64_t seed) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  Generator random(seed);
  std::vector<T> xs(std::max<int64_t>(4'000'000 / step(), 12'000));
  for (T& x : xs) {
    const int64_t kind = random.between(0, 3);
    const auto any = std::bit_cast<T>(static_cast<Bits>(random.bits()));
    const int exponent = kind == 1 ? 0 : random.between(kind == 2 ? 0 : -30, kind == 2 ? 10 : 30);
    x = kind == 0 && std::isfinite(any) ? any : std::ldexp(2 * random.unit() - 1, exponent);
  }
  return xs;
}

class Accuracy : public WithHandle {
 protected:
  void SetUp() override { open(Backend::x86); }

  /// Prints the largest error on each instruction set. `compute(handle, results)` fills those.
  template <class T, class Compute>
  void print_row(const std::string& label, const std::vector<T>& xs,
                 const std::vector<Exact>& exact, double ulps, double floor,
                 const Compute& compute) const {
    std::printf("| %s | %s |", label.c_str(), to_string(dtype_of<T>).c_str());
    std::vector<T> got(xs.size());
    for (const Handle& each : detail::on_each_isa(handle())) {
      compute(each, got);
      std::pair<double, T> worst;
      for (size_t i = 0; i < xs.size(); ++i) {
        const double error = ulps_between(got[i], exact[i], floor);
        if (error > worst.first) worst = {error, xs[i]};
      }
      std::printf(" %.2f |", worst.first);
      EXPECT_LE(worst.first, ulps) << label << " of " << worst.second;
    }
    std::printf("\n");
  }

  template <class T>
  void measure_drawn() const {
    const std::vector<T> xs = draw_numbers<T>(1);
    std::vector<Exact> exact(xs.size());
    for (const Function& f : kFunctions) {
      if (!is_chosen(f.mode)) continue;
      std::transform(xs.begin(), xs.end(), exact.begin(), f.exact);
      print_row(label_of(f), xs, exact, sizeof(T) == 4 ? f.ulps : f.ulps_in_f64, f.floor,
                [&](const Handle& on, std::vector<T>& got) { evaluate(on, f, xs.data(), got); });
    }
  }

  template <class T>
  void measure_pairs() const {
    const std::vector<T> as = draw_numbers<T>(2), bs = draw_numbers<T>(3);
    const TensorLayout layout({std::ssize(as)}, dtype_of<T>);
    std::vector<Exact> exact(as.size());
    for (const BinaryFunction& f : kBinaryFunctions) {
      if (!is_chosen(f.mode)) continue;
      std::transform(as.begin(), as.end(), bs.begin(), exact.begin(), f.exact);
      print_row("`" + to_string(f.mode) + "`", as, exact, f.ulps, f.floor,
                [&](const Handle& on, std::vector<T>& got) {
                  on.create_operator<Elemwise>({f.mode}).exec(
                      {{as.data(), layout}, ConstTensorND{bs.data(), layout}},
                      {{got.data(), layout}});
                });
    }
  }
};

TEST_F(Accuracy, IsAsDocumentedOverTheWholeRange) {
  // One thread is the fastest for runs that fit the cache.
  const auto up_to = [](Isa isa) { return Handle::x86({.threads = 1, .max_isa = isa}); };
  const std::vector<Handle> each = detail::on_each_isa(up_to(Isa::avx512));
  const bool has_twin = each.size() > 1 && each[1].info().isa == Isa::avx2;
  for (const Function& f : kFunctions) {
    if (!is_chosen(f.mode)) continue;
    const double best = measure_runs(f, step(), each.front(), has_twin ? &each[1] : nullptr);
    const double oldest = measure_runs(f, std::max<int64_t>(step(), 31), each.back(), nullptr);
    std::printf("| %s | %.2f | %.2f |\n", label_of(f).c_str(), best, oldest);
    std::fflush(stdout);
  }
}

TEST_F(Accuracy, IsAsDocumentedForDrawnInputs) { measure_drawn<float>(); }
TEST_F(Accuracy, IsAsDocumentedInF64) { measure_drawn<double>(); }

TEST_F(Accuracy, IsAsDocumentedForDrawnPairs) {
  measure_pairs<float>();
  measure_pairs<double>();
}

TEST(UlpMeter, FindsOneWrongResultInARun) {
  const Function f{Mode::exp, std::exp, 100};
  const auto first = std::bit_cast<uint32_t>(3.0F);
  std::vector<float> got(4096);
  for (uint32_t i = 0; i < got.size(); ++i) got[i] = f.exact(std::bit_cast<float>(first + i));
  const auto measured = [&] {
    UlpMeter meter(f);
    meter.measure(first, got);
    return meter.ulps();
  };
  EXPECT_NEAR(measured(), 0.5, 0.002);
  got[1234] = std::bit_cast<float>(std::bit_cast<uint32_t>(got[1234]) + 3);
  EXPECT_NEAR(measured(), ulps_between(got[1234], f.exact(std::bit_cast<float>(first + 1234)), 0),
              0.002);
  got[77] = NAN;
  EXPECT_TRUE(std::isinf(measured()));
}

}  // namespace
}  // namespace tenon::test::accuracy
