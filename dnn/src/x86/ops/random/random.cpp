#include "common/ops/random/random.h"

#include "x86/runtime/tuned.h"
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

/// Philox with a block in each 64-bit lane. A multiplication reads only the low half of a lane, so
/// the high halves are left to hold anything until the end.
class VectorPhilox {
 public:
  static constexpr int kChains = 2;  // Independent ones hide a multiplication's latency.
  static constexpr int64_t kWordsAtOnce = 4 * kChains * kLanes<uint64_t>;

  explicit VectorPhilox(const Philox& philox) : offset_(philox.offset) {
    for (uint32_t round = 0; round < Philox::kRounds; ++round) {
      keys_[round] = {hn::Set(kTag, Philox::low(philox.seed) + round * Philox::kKeyStep0),
                      hn::Set(kTag, Philox::high(philox.seed) + round * Philox::kKeyStep1)};
    }
  }

  /// Writes at least `count` words from that of `block` on, in multiples of kWordsAtOnce.
  HWY_NOINLINE void generate(int64_t block, int64_t count, void* words) const {
    auto* pairs = static_cast<uint64_t*>(words);
    Words counter = hn::Iota(kTag, block);
    for (int64_t done = 0; done < count; done += kWordsAtOnce) {
      std::array<std::array<Words, 4>, kChains> chains;
      for (auto& x : chains) {
        x = {counter, hn::ShiftRight<32>(counter), hn::Set(kTag, offset_),
             hn::Set(kTag, offset_ >> 32)};
        counter = hn::Add(counter, hn::Set(kTag, kLanes<uint64_t>));
      }
      for (const auto& [key0, key1] : keys_) {
        for (auto& x : chains) {
          const Words first = product(x[0], Philox::kMultiplier0);
          const Words second = product(x[2], Philox::kMultiplier1);
          x = {hn::Xor(hn::ShiftRight<32>(second), hn::Xor(x[1], key0)), second,
               hn::Xor(hn::ShiftRight<32>(first), hn::Xor(x[3], key1)), first};
        }
      }
      for (const auto& x : chains) {
        hn::StoreInterleaved2(join(x[0], x[1]), join(x[2], x[3]), kTag, pairs);
        pairs += 2 * kLanes<uint64_t>;
      }
    }
  }

 private:
  using Words = Vec<uint64_t>;
  static constexpr Tag<uint64_t> kTag{};
  static constexpr Tag<uint32_t> kHalves{};

  HWY_INLINE static Words product(Words x, uint32_t multiplier) {
    return hn::MulEven(hn::BitCast(kHalves, x), hn::Set(kHalves, multiplier));
  }

  HWY_INLINE static Words join(Words low, Words high) {
    return hn::BitCast(kTag, hn::OddEven(hn::BitCast(kHalves, hn::ShiftLeft<32>(high)),
                                         hn::BitCast(kHalves, low)));
  }

  std::array<std::array<Words, 2>, Philox::kRounds> keys_;
  uint64_t offset_;
};

constexpr int64_t kDrawBlock = 512;

/// Calls `use(first, count, draws)` for stretches of dst, with a Draw for each element. After the
/// first, a stretch starts on a cache line, so that it can stream.
template <class Draw, class Use>
HWY_INLINE void for_each_draws(const Device& device, const PhiloxSource& source,
                               const TensorND& dst, const Use& use) {
  constexpr int64_t kPerBlock = sizeof(Philox::Block) / sizeof(Draw);
  constexpr int64_t kPerWord = kPerBlock / std::extent_v<decltype(Philox::Block::words)>;
  const Philox stream = source.open();
  const int64_t head = bytes_to_alignment(dst.data, kLine) / dst.layout.element_size();
  parallel_for(device, dst.layout.numel(), kTaskBytes / 8, [&](int64_t begin, int64_t end) {
    const VectorPhilox philox(stream);
    alignas(kLine) std::array<Draw, kDrawBlock + 2 * kPerWord * VectorPhilox::kWordsAtOnce> draws;
    for (int64_t first = begin, last = begin + head; first < end;
         first = last, last += kDrawBlock) {
      const int64_t count = std::min(last, end) - first;
      const int64_t skipped = first % kPerBlock;
      philox.generate(first / kPerBlock, ceil_div(skipped + count, kPerWord), draws.data());
      use(first, count, draws.data(), skipped);
    }
    hwy::FlushStream();
  });
}

HWY_INLINE Floats top_bits(Vec<uint32_t> words, int bits) {
  return hn::ConvertTo(Tag<float>(),
                       hn::BitCast(Tag<int32_t>(), hn::ShiftRightSame(words, 32 - bits)));
}

void to_uniform(const Uniform<float> plan, const uint32_t* words, int64_t count, float* values) {
  for (Whole at{0}; at.i < count; at.i += kLanes<float>) {
    const Floats unit = top_bits(hn::LoadU(Tag<uint32_t>(), words + at.i), plan.kBits) * plan.kUnit;
    const Floats value = (unit + plan.shift) * plan.range;
    store(values, at, at_most(at_least(value, Floats(plan.lowest)), Floats(plan.highest)));
  }
}

/// BoxMuller, on vectors.
void to_normal(float mean, float deviation, const uint32_t* words, int64_t count, float* values) {
  for (int64_t i = 0; i < count; i += 2 * kLanes<float>) {
    Vec<uint32_t> first;
    Vec<uint32_t> second;
    hn::LoadInterleaved2(Tag<uint32_t>(), words + i, first, second);
    const Floats radius = sqrt(log((top_bits(first, 31) + 0.5F) * 0x1p-31F) * -2) * deviation;
    const Floats half_turns = top_bits(second, 24) * 0x1p-23F;
    hn::StoreInterleaved2(fma(sin_pi(Floats(0.5F) - half_turns), radius, mean).v,
                          fma(sin_pi(half_turns), radius, mean).v, Tag<float>(), values + i);
  }
}

void random(const Call<Random>& call) {
  const Random& param = call.param;
  const Run dst = run_of(call.out.dst);
  const bool stream = should_stream(call.out.dst);
  const auto use = [&](int64_t first, int64_t count, const uint32_t* words, int64_t skipped) {
    if (param.distribution == Random::Distribution::bits) {
      return copy_bytes(words + skipped, count * 4, dst.at(first).data, stream);
    }
    alignas(kLine) std::array<float, kDrawBlock + VectorPhilox::kWordsAtOnce> values;
    if (param.distribution == Random::Distribution::uniform) {
      to_uniform(call.problem.uniform<float>(), words, skipped + count, values.data());
    } else {
      to_normal(static_cast<float>(param.mean), static_cast<float>(param.std), words,
                skipped + count, values.data());
    }
    store_run(values.data() + skipped, count, dst.at(first), stream);
  };
  for_each_draws<uint32_t>(call.device, philox_of(call), call.out.dst, use);
}

template <class T>
HWY_FLATTEN void drop_run(const T* src, const uint16_t* draws, int64_t count, Sink<T> dst,
                          int32_t threshold, float scale) {
  dst.for_lanes(count, [=](auto at) {
    prefetch_ahead(src + at.i, 1);
    const auto dropped = Ints(load_widened<int32_t>(draws + at.i)) < threshold;
    dst.put(at, load(src, at) * select(dropped.template as<float>(), Floats(0), Floats(scale)));
  });
}

void drop(const Device& device, const Dropping& dropping, const PhiloxSource& source,
          const ConstTensorND& src, const TensorND& dst) {
  visit_tuned_float(dropping.dtype, [&]<class T>(T) {
    const Sink<T> sink = sink_of<T>(dst, src.data);
    const auto use = [&](int64_t first, int64_t count, const uint16_t* draws, int64_t skipped) {
      drop_run(src.as<T>() + first, draws + skipped, count, sink + first,
               static_cast<int32_t>(dropping.threshold), static_cast<float>(dropping.scale));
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
    {.name = "x86.philox",
     .packing = kRandomPacking,
     .declines = x86::unless_f32,
     .run = [](const Call<Op>& call) {
       x86::simd::drop(call.device, call.problem, philox_of(call), Problem<Op>::source(call.in),
                       Problem<Op>::result(call.out));
     }}};

}  // namespace

template <>
KernelTable<Random> kernel_table<Random, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<Random> kTable[] = {{.name = "x86.philox",
                                               .packing = kRandomPacking,
                                               .declines = x86::unless_f32,
                                               .run = x86::simd::random}};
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
