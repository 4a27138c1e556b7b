#include "common/ops/random/random.h"

#include "x86/ops/random/draws.h"
#include "x86/simd/casts.h"
#include "x86/simd/math.h"

// Random and Dropout. Philox computes each block of four random words from the seed and a counter
// alone, with no state to pass on. So any thread can start at any element, a vector can compute a
// block in each lane, and the result does not depend on how the work is cut. The words for a few
// hundred elements are generated into a buffer in the cache, and then turned into outputs. The
// gradient of Dropout generates the same words again, so no mask is stored.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

template <class W>
void to_uniform(const Uniform<W> plan, const uint32_t* words, int64_t count, W* values) {
  for (Whole at{0}; at.i < count; at.i += kLanes<W>) {
    const auto word = hn::LoadU(WordsFor<W>(), words + at.i);
    Lanes<W> drawn;
    if constexpr (std::is_same_v<W, float>) {
      drawn = hn::ConvertTo(Tag<W>(), top_bits<W>(word, plan.kBits));
    } else {
      // Only signed integers convert, so the word is moved down by 2^31 and back.
      const auto moved = top_bits<W>(hn::Xor(word, hn::Set(WordsFor<W>(), 1U << 31)), 32);
      drawn = Doubles(hn::PromoteTo(Tag<W>(), moved)) + 0x1p31;
    }
    const Lanes<W> value = (drawn * plan.kUnit + plan.shift) * plan.range;
    store(values, at, at_most(at_least(value, Lanes<W>(plan.lowest)), Lanes<W>(plan.highest)));
  }
}

/// BoxMuller, on vectors.
template <class W>
void to_normal(W mean, W deviation, const uint32_t* words, int64_t count, W* values) {
  const hn::Rebind<float, Tag<W>> floats;
  for (int64_t i = 0; i < count; i += 2 * kLanes<W>) {
    hn::Vec<WordsFor<W>> first;
    hn::Vec<WordsFor<W>> second;
    hn::LoadInterleaved2(WordsFor<W>(), words + i, first, second);
    const auto u = hn::Add(hn::ConvertTo(floats, top_bits<W>(first, 31)), hn::Set(floats, 0.5F));
    const auto put = [&](Lanes<W> scaled_u, Lanes<W> cosine, Lanes<W> sine) {
      const Lanes<W> radius = sqrt(log(scaled_u * 0x1p-31F) * -2) * deviation;
      hn::StoreInterleaved2(fma(cosine, radius, mean).v, fma(sine, radius, mean).v, Tag<W>(),
                            values + i);
    };
    if constexpr (std::is_same_v<W, float>) {
      const Floats half_turns = Floats(hn::ConvertTo(floats, top_bits<W>(second, 24))) * 0x1p-23F;
      put(u, sin_pi(Floats(0.5F) - half_turns), sin_pi(half_turns));
    } else {
      const Doubles angle =
          Doubles(hn::PromoteTo(Tag<W>(), top_bits<W>(second, 24))) * (0x1p-23 * std::numbers::pi);
      put(hn::PromoteTo(Tag<W>(), u), cos(angle), sin(angle));
    }
  }
}

void draw_plainly(const Call<Random>& call) {
  const Random& param = call.param;
  const Run dst = run_of(call.out.dst);
  const bool stream = should_stream(call.out.dst);
  const auto use = [&](int64_t first, int64_t count, const uint32_t* words, int64_t skipped) {
    if (param.distribution == Random::Distribution::bits) {
      return copy_bytes(words + skipped, count * 4, dst.at(first).data, stream);
    }
    visit_wide(dst.dtype, [&]<class W>(W) {
      alignas(kLine) std::array<W, kDrawBlock + VectorPhilox::kWordsAtOnce> values;
      if (param.distribution == Random::Distribution::uniform) {
        to_uniform(call.problem.uniform<W>(), words, skipped + count, values.data());
      } else {
        to_normal(static_cast<W>(param.mean), static_cast<W>(param.std), words, skipped + count,
                  values.data());
      }
      store_run(values.data() + skipped, count, dst.at(first), stream);
    });
  };
  for_each_draws<uint32_t>(call.device, philox_of(call), call.out.dst, use);
}

void random(const Call<Random>& call) {
  switch (call.param.distribution) {
    case Random::Distribution::uniform:
    case Random::Distribution::normal:
    case Random::Distribution::bits: return draw_plainly(call);
    case Random::Distribution::integer: return draw_integers(call);
    case Random::Distribution::bernoulli: return draw_bernoulli(call);
    case Random::Distribution::exponential: return draw_exponential(call);
    default: return draw_by_rejection(call);
  }
}

template <class T, class W = Wide<T>>
HWY_FLATTEN void drop_run(const T* src, const uint16_t* draws, int64_t count, Sink<T> dst,
                          uint32_t threshold, W scale) {
  dst.for_lanes(count, [=](auto at) {
    prefetch_ahead(src + at.i, 1);
    dst.put(at, load(src, at) * dropout_factors(draws + at.i, threshold, scale));
  });
}

void drop(const Device& device, const Dropping& dropping, const PhiloxSource& source,
          const ConstTensorND& src, const TensorND& dst) {
  visit_float(dropping.dtype, [&]<class T>(T) {
    const Sink<T> sink = sink_of<T>(dst, src.data);
    const auto use = [&](int64_t first, int64_t count, const uint16_t* draws, int64_t skipped) {
      drop_run(src.as<T>() + first, draws + skipped, count, sink + first, dropping.threshold,
               static_cast<Wide<T>>(dropping.scale));
    };
    for_each_draws<uint16_t>(device, source, dst, use);
  });
}

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {
namespace {

template <class Op>
constexpr Kernel<Op> kDropoutKernels[] = {
    {.name = "x86.philox", .packing = kRandomPacking, .run = [](const Call<Op>& call) {
       x86::simd::drop(call.device, call.problem, philox_of(call), Problem<Op>::source(call.in),
                       Problem<Op>::result(call.out));
     }}};

}  // namespace

template <>
KernelTable<Random> kernel_table<Random, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<Random> kTable[] = {
      {.name = "x86.philox", .packing = kRandomPacking, .run = x86::simd::random}};
  return kTable;
}

template <>
KernelTable<Dropout> kernel_table<Dropout, Backend::x86, x86::simd::kIsa>() {
  return kDropoutKernels<Dropout>;
}

template <>
KernelTable<DropoutBackward> kernel_table<DropoutBackward, Backend::x86, x86::simd::kIsa>() {
  return kDropoutKernels<DropoutBackward>;
}

}  // namespace tenon::detail
