#include <cmath>

#include "common/math/philox.h"
#include "drivers/floats.h"

namespace tenon::test::random_numbers {
namespace {

using detail::Philox;
using Distribution = Random::Distribution;

constexpr bool is_block(const Philox::Block& block, const std::array<uint32_t, 4>& words) {
  return std::equal(words.begin(), words.end(), block.words);
}

// The known answers of Random123.
static_assert(is_block(Philox{0, 0}[0], {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
static_assert(is_block(Philox{UINT64_MAX, UINT64_MAX}[UINT64_MAX],
                       {0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}));
static_assert(is_block(Philox{0x299f31d0a4093822, 0x0370734413198a2e}[0x85a308d3243f6a88],
                       {0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));

constexpr uint64_t kSeed = 0xfedcba9876543210;

Input any_offset() { return in_dtype(DType::i64, data({})); }

/// The hint gives the dtype. A case names it only if x86 must skip it.
Case<Random> draw(const Random& param, const Shape& shape, DType dtype) {
  if (param.distribution == Distribution::bits) dtype = DType::i32;
  Case<Random> made{
      to_string(param) + " in " + to_string(TensorLayout(shape, dtype)), param, {any_offset()}};
  made.hints = {LayoutHint{dtype, shape}};
  if (dtype == DType::f64) made.dtypes = {dtype};
  if (param.distribution == Distribution::normal) made.tolerance = rounded_once(8);
  return made;
}

Random integers(int64_t lowest, int64_t highest) {
  return {
      .distribution = Distribution::integer, .seed = kSeed, .lowest = lowest, .highest = highest};
}

Random truncated(double low, double high) {
  return {Distribution::truncated_normal, kSeed, low, high, 1, 2};
}

/// From e^lowest to e^highest, with each order of magnitude as likely as any other.
Rng magnitudes(double lowest, double highest) {
  return {[=](HostTensor& x, Generator& random) {
    for (int64_t i = 0; i < x.numel(); ++i)
      x.set(i, std::exp(lowest + (highest - lowest) * random.unit()));
  }};
}

/// With a tensor for each parameter of a distribution that takes them.
Case<Random> draw_each(Distribution kind, const Shape& shape, DType dtype, const Input& values) {
  Case<Random> made = draw({kind, kSeed}, shape, dtype);
  made.name += " from tensors";
  if (kind == Distribution::bernoulli) made.inputs.probabilities = values;
  if (kind == Distribution::beta) made.inputs.betas = values;
  if (kind == Distribution::beta || kind == Distribution::gamma) made.inputs.alphas = values;
  if (kind != Distribution::beta && kind != Distribution::bernoulli) made.inputs.rates = values;
  return made;
}

const std::vector<Distribution> kWithTensors = {Distribution::bernoulli, Distribution::exponential,
                                                Distribution::gamma, Distribution::beta,
                                                Distribution::poisson};

/// No case has a tolerance: the backends agree on every bit, and so on every rejection.
std::vector<Case<Random>> draws_of_more_distributions() {
  constexpr int64_t kQuarter = int64_t{1} << 62;
  std::vector<Case<Random>> all = {
      draw(integers(INT64_MIN, INT64_MAX), {131}, DType::i64),
      draw(integers(INT64_MIN, kQuarter - 1), {1031}, DType::i64),
      draw(integers(INT32_MIN, INT32_MAX), {131}, DType::i32),
      draw(integers(0, 66'100'000), {1031}, DType::i32),  // One word in 66 is rejected.
      draw(integers(-128, 127), {131}, DType::i8),
      draw(integers(-300, 5), {131}, DType::i16),
      draw(integers(7, 7), {3}, DType::u8),
      draw(integers(0, 9), {20001}, DType::i64),
      draw({.distribution = Distribution::gamma, .alpha = 3}, {5001}, DType::f32),
      draw({.distribution = Distribution::gamma, .alpha = 1e-300}, {37}, DType::f64),
      draw({.distribution = Distribution::poisson, .rate = 1e19}, {37}, DType::i64),
      draw({.distribution = Distribution::poisson, .rate = 16}, {131}, DType::i32)};
  for (const DType dtype : kAllDTypes)
    all.push_back(
        draw({.distribution = Distribution::bernoulli, .probability = 0.3}, {131}, dtype));
  for (const auto& [low, high] :
       {std::pair{-3.0, 5.0}, {0, 2}, {9, kInf}, {-kInf, -1e6}, {40, 40.1}})
    all.push_back(draw(truncated(low, high), {531}, low == 9 ? DType::bf16 : DType::f64));
  for (const Distribution kind : kWithTensors) {
    all.push_back(draw({kind, kSeed}, {0, 3}, DType::f32));
    all.push_back(draw_each(kind, {3, 347}, DType::f32, data({3, 347}, magnitudes(-5, 5))));
    all.push_back(draw_each(kind, {40, 3}, DType::f16, data({3}, magnitudes(-5, 5))));
    all.push_back(draw_each(kind, {3, 40}, DType::bf16, data({3, 1}, magnitudes(-5, 5))));
    all.push_back(draw_each(kind, {531}, DType::f64, data({531}, magnitudes(-690, 690))));
  }
  return all;
}

std::vector<Case<Random>> draws() {
  std::vector<Case<Random>> all = draws_of_more_distributions();
  for (const Distribution kind :
       {Distribution::uniform, Distribution::normal, Distribution::bits}) {
    for (const Shape& shape : {Shape{}, Shape{3, 0}, Shape{64}, Shape{70001}}) {
      all.push_back(draw({kind, kSeed}, shape, DType::f32));
    }
  }
  for (const DType dtype : kFloats) {
    all.push_back(draw({.seed = 1, .low = -0.3, .high = 7.1}, {3, 347}, dtype));
    all.push_back(draw({.seed = 2, .low = 100, .high = 101}, {5, 8}, dtype));
    all.push_back(
        draw({.distribution = Distribution::normal, .mean = 3, .std = 0.25}, {3, 347}, dtype));
  }
  return all;
}

Case<Random> generate_draw(Generator& random) {
  const auto kind = static_cast<Distribution>(random.between(0, 9));
  Random param{kind, random.bits()};
  if (kind == Distribution::integer) param.highest = INT64_MAX >> random.between(0, 62);
  const Shape shape = random_shape(random, 1, 4);
  const DType dtype = kind == Distribution::integer ? DType::i64 : one_of(random, kFloats);
  Case<Random> made = draw(param, shape, dtype);
  if (std::ranges::count(kWithTensors, kind) > 0 && random.chance(0.7)) {
    const Shape own(shape.from(static_cast<int>(random.between(0, shape.size()))));
    made = draw_each(kind, shape, dtype, data(own, magnitudes(-3, 4)));
  }
  if (random.chance(0.3)) made.inputs.offset.reset();
  return made;
}

HostTensor drawn(const Handle& handle, const Random& param, int64_t count, DType dtype) {
  return run(handle, param, {}, {LayoutHint{dtype, Shape{count}}}).dst;
}

void bits_are_philox(const Handle& handle, Generator& random) {
  const Philox philox{random.bits(), random.bits()};
  const HostTensor bits =
      run(handle, Random{Distribution::bits, philox.seed},
          {i64({}, {static_cast<int64_t>(philox.offset)})}, {LayoutHint{{}, Shape{7, 43}}})
          .dst;
  for (int64_t i = 0; i < bits.numel(); ++i) {
    expect_that(bits.bits(i) == philox[i / 4].words[i % 4], "element i is word i of the stream");
  }
}

/// The ranges hold few 16-bit values, and their ends are not among them.
void uniform_stays_in_range(const Handle& handle, Generator& random) {
  const double low = random.chance(0.3) ? 0 : 8 * random.unit() - 4;
  const double high = low + (random.chance(0.5) ? 1 : 0.07);
  for (const DType dtype : kFloats) {
    const HostTensor x =
        drawn(handle, {.seed = random.bits(), .low = low, .high = high}, 2000, dtype);
    for (int64_t i = 0; i < x.numel(); ++i) {
      expect_that(x.get(i) >= low && x.get(i) < high, "a uniform value is in [low, high)");
    }
  }
}

/// Holds the mean of `term` within 5 standard errors, given the variance of one term.
void expect_mean(const std::string& what, int64_t count, const std::function<double(int64_t)>& term,
                 double mean, double variance) {
  const auto n = static_cast<double>(count);
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += term(i);
  expect_that(std::abs(sum / n - mean) <= 5 * std::sqrt(variance / n), what + " is as expected");
}

void moments(const Handle& handle, Generator& random) {
  constexpr int64_t kCount = 4000;
  const HostTensor u =
      drawn(handle, {.seed = random.bits(), .low = 2, .high = 4}, kCount, DType::f32);
  const HostTensor n = drawn(
      handle, {.distribution = Distribution::normal, .seed = random.bits(), .mean = 3, .std = 2},
      kCount, DType::f32);
  const auto centered = [&](int64_t i) { return u.get(i) - 3; };
  const auto z = [&](int64_t i) { return (n.get(i) - 3) / 2; };
  expect_mean("the uniform mean", kCount, centered, 0, 1.0 / 3);
  expect_mean(
      "the uniform variance", kCount, [&](int64_t i) { return std::pow(centered(i), 2); }, 1.0 / 3,
      4.0 / 45);
  expect_mean("the normal mean", kCount, z, 0, 1);
  expect_mean(
      "the normal variance", kCount, [&](int64_t i) { return std::pow(z(i), 2); }, 1, 2);
  expect_mean(
      "the normal kurtosis", kCount, [&](int64_t i) { return std::pow(z(i), 4); }, 3, 96);
  expect_mean(
      "the covariance of neighbours", kCount - 1, [&](int64_t i) { return z(i) * z(i + 1); }, 0, 1);
}

/// python/tests/test_distributions.py holds whole distributions against SciPy's.
void means_of_more_distributions(const Handle& handle, Generator& random) {
  const auto expect = [&](Random param, DType dtype, double mean, double variance) {
    param.seed = random.bits();
    const HostTensor x = drawn(handle, param, 500, dtype);
    expect_mean(
        "the mean of " + to_string(param), x.numel(), [&](int64_t i) { return x.get(i); }, mean,
        variance);
  };
  expect(integers(1, 6), DType::u8, 3.5, 35.0 / 12);
  expect({.distribution = Distribution::bernoulli, .probability = 0.2}, DType::boolean, 0.2, 0.16);
  expect({.distribution = Distribution::exponential, .rate = 4}, DType::f32, 0.25, 1.0 / 16);
  expect(truncated(1, kInf), DType::f32, 2.595769, 1.453521);
  expect({.distribution = Distribution::gamma, .rate = 2, .alpha = 0.5}, DType::f32, 0.25, 0.125);
  expect({.distribution = Distribution::beta, .alpha = 2, .beta = 6}, DType::f32, 0.25, 1.0 / 48);
  expect({.distribution = Distribution::poisson, .rate = 3}, DType::i32, 3, 3);
  expect({.distribution = Distribution::poisson, .rate = 1e14}, DType::i64, 1e14, 1e14);
}

void refuses_results(const Handle& handle, Generator& /*random*/) {
  expect_refusal("Random: dst i32[2] must be a float", [&] { drawn(handle, {}, 2, DType::i32); });
  expect_refusal("Random: the range from 0 to 70000 is too wide for f16",
                 [&] { drawn(handle, {.high = 70000}, 2, DType::f16); });
  expect_refusal("Random: no bf16 lies from 257 up to 258",
                 [&] { drawn(handle, {.low = 257, .high = 258}, 2, DType::bf16); });
  expect_refusal("Random: no bf16 lies from 256.5 to 257",
                 [&] { drawn(handle, truncated(256.5, 257), 2, DType::bf16); });
  expect_refusal("Random: dst of u8 must be of an integer dtype that holds 0 and 256",
                 [&] { drawn(handle, integers(0, 256), 2, DType::u8); });
  expect_refusal("Random: rates f32[2] does not broadcast to [3]", [&] {
    run(handle, Random{Distribution::gamma}, {.rates = zeros({2}), .alphas = zeros({3})});
  });
  expect_refusal("Random: dst u8[2] must be a float, i32 or i64",
                 [&] { drawn(handle, {Distribution::poisson}, 2, DType::u8); });
}

const HintsOf<Random> kOneBlock = {LayoutHint{{}, Shape{4}}};

// The answers follow from the first known answer above.
const bool kRandomRegistered = register_spec<Random>({
    .dtypes = {DType::f32},
    .cases = draws(),
    .generate = generate_draw,
    .answers = {{"bits",
                 {Distribution::bits},
                 {},
                 {HostTensor::of<uint32_t>({4}, {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8},
                                           DType::i32)},
                 kOneBlock},
                {"uniform",
                 {},
                 {},
                 {f32({4}, {0x0.6627e8p0, 0x0.e169c5p0, 0x0.bc57acp0, 0x0.9b00dbp0})},
                 kOneBlock},
                {"normal",
                 {Distribution::normal},
                 {},
                 {precisely({4}, {0.991137489, -0.924662793, -0.617609112, -0.482068392})},
                 kOneBlock,
                 rounded_once(8)},
                {"integer",
                 {.distribution = Distribution::integer, .low = -50, .high = 50},
                 {},
                 {i64({4}, {-11, 38, 23, 10})},
                 kOneBlock},
                {"bernoulli",
                 {.distribution = Distribution::bernoulli, .probability = 0.7},
                 {},
                 {f32({4}, {1, 0, 0, 1})},
                 kOneBlock},
                {"probabilities out of range",
                 {Distribution::bernoulli},
                 {.probabilities = f32({4}, {kNaN, 2, -1, 1})},
                 {f32({4}, {0, 1, 0, 1})}},
                {"exponential",
                 {.distribution = Distribution::exponential, .rate = 2},
                 {},
                 {precisely({4}, {0.459338701, 0.0636212062, 0.153457737, 0.250865343})},
                 kOneBlock,
                 rounded_once(4)},
                {"rates out of range",
                 {Distribution::poisson},
                 {.rates = f32({4}, {kNaN, kInf, -1, 0})},
                 {f32({4}, {kNaN, kNaN, kNaN, 0})},
                 {},
                 kEqual},
                {"alphas out of range",
                 {Distribution::gamma},
                 {.alphas = f32({4}, {kNaN, kInf, -1, 0})},
                 {filled({4}, kNaN)},
                 {},
                 kEqual}},
    .layout_errors = {{{}, {zeros({}, DType::i32)}, "offset i32[] must be i64[]"},
                      {{.low = 1}, {}, "low = 1 must be less than high = 1"},
                      {{.high = kInf}, {}, "the range from 0 to inf is too wide for f32"},
                      {{.distribution = Distribution::normal, .mean = kInf},
                       {},
                       "mean = inf must be finite"},
                      {{.distribution = Distribution::normal, .std = -1},
                       {},
                       "std = -1 must be finite and at least 0"},
                      {integers(1, 0), {}, "there is no integer from 1 to 0"},
                      {{.distribution = Distribution::integer, .high = 2.5},
                       {},
                       "high = 2.5 must be a whole number within 2^53 of 0"},
                      {truncated(1, 1), {}, "low = 1 must be less than high = 1"},
                      {{.distribution = Distribution::truncated_normal, .std = 0},
                       {},
                       "std = 0 must be above 0"},
                      {{.distribution = Distribution::bernoulli, .probability = 2},
                       {},
                       "probability = 2 must be from 0 to 1"},
                      {{.distribution = Distribution::beta, .beta = 0},
                       {},
                       "beta = 0 must be from 1e-300 to 1e+300"},
                      {{}, {.rates = zeros({2})}, "the distribution uniform takes no rates"},
                      {{Distribution::poisson},
                       {.rates = zeros({2}, DType::i32)},
                       "rates i32[2] must be a float"}},
    .laws = {{"bits are those of Philox", bits_are_philox},
             {"uniform values stay in range", uniform_stays_in_range},
             {"moments", moments},
             {"the means of more distributions", means_of_more_distributions},
             {"results that are refused", refuses_results}},
});

/// No value is near zero, so any difference between masks shows.
template <class Op>
Case<Op> drop(const Op& param, const Shape& shape, const DTypes& dtypes = {}) {
  return {to_string(param) + " of " + to_string(shape),
          param,
          {data(shape, uniform(1, 2)), any_offset()},
          dtypes};
}

void follows_the_bits(const Handle& handle, Generator& random) {
  const Dropout param{random.unit(), random.bits()};
  const HostTensor offset = i64({}, {random.between(0, 9)});
  const HostTensor ones = filled({5, 61}, 1, one_of(random, kFloats));
  const HostTensor dst = run(handle, param, {ones, offset}).dst;
  const Philox philox{param.seed, offset.bits(0)};
  for (int64_t i = 0; i < dst.numel(); ++i) {
    const uint32_t half = philox[i / 8].words[i / 2 % 4] >> (i % 2 * 16) & 0xffff;
    expect_that((dst.get(i) == 0) == (half < std::round(param.probability * 65536)),
                "an element is dropped if its 16 bits are below the probability");
  }
  expect_same("the mask that is made again",
              run(handle, DropoutBackward{param.probability, param.seed}, {ones, offset}).grad_src,
              dst);
}

void dropout_gradient(const Handle& handle, Generator& random) {
  const uint64_t seed = random.bits();
  InputsOf<Dropout, HostTensor> in{sample({3, 7}, random), i64({}, {5})};
  check_gradient_by(
      in.src,
      [&] {
        return run(handle, Dropout{0.3, seed}, in).dst;
      },
      [&](const HostTensor& grad) {
        return run(handle, DropoutBackward{0.3, seed}, {grad, in.offset}).grad_src;
      },
      random);
}

template <class Op>
bool register_dropout(const std::vector<Law>& laws, const std::vector<Law>& gradients) {
  const std::string src = Op::signature.inputs[0];
  return register_spec<Op>({
      .dtypes = kFloats,
      .tolerance = relative(1),  // The scale rounds, and then the product.
      .cases = {drop<Op>({}, {}),
                drop<Op>({}, {3, 0}),
                drop<Op>({0}, {37}),
                drop<Op>({1}, {37}),
                drop<Op>({0.1, kSeed}, {3, 347}),
                drop<Op>({0.9, kSeed}, {2, 8, 4, 8}),
                drop<Op>({0.1, kSeed}, {70001}, {DType::f32}),
                {"specials", {}, {specials({8 * kSpecials})}, {}, kEqual}},
      .generate =
          [](Generator& random) {
            const Op param{random.unit(), random.bits()};
            return drop(param, random_shape(random, 0, 4));
          },
      // The halves are e8d5, 6627, c58d, e169, ac4c, bc57, dbd8 and 9b00.
      .answers =
          {{"the first block", {0.75}, {filled({8}, -1)}, {f32({8}, {-4, 0, -4, -4, 0, 0, -4, 0})}},
           {"NaN is not hidden", {1}, {f32({2}, {kNaN, 3})}, {f32({2}, {kNaN, 0})}}},
      .layout_errors = {{{1.5}, {zeros({2})}, "probability = 1.5 must be from 0 to 1"},
                        {{}, {zeros({2}, DType::i32)}, src + " i32[2] must be a float"},
                        {{}, {zeros({2}), i64({1}, {0})}, "offset i64[1] must be i64[]"}},
      .laws = laws,
      .gradients = gradients,
  });
}

const bool kDropoutRegistered =
    register_dropout<Dropout>({{"the mask follows the bits", follows_the_bits}}, {}) &&
    register_dropout<DropoutBackward>({}, {{"src", dropout_gradient}});

}  // namespace
}  // namespace tenon::test::random_numbers
