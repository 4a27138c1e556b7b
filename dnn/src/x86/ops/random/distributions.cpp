#include <numeric>

#include "x86/ops/random/draws.h"
#include "x86/ops/random/variates.h"
#include "x86/simd/casts.h"

// The distributions of Random beyond the uniform and the normal. Each works on a stretch of a few
// hundred elements in the cache, with an element in each lane.
//
// Under rejection, a vector would have to go on until its unluckiest lane had passed. So all the
// elements of a stretch make their first attempt, and the few that fail are moved together, to make
// their next in full vectors.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// A value for each element of a stretch, with room for the rest of the last vectors.
template <class T>
struct alignas(kLine) DrawBuffer : std::array<T, kDrawBlock + 2 * kLine / sizeof(T)> {};

/// Writes a parameter's values for `count` elements from `first` on, and pads the last vector.
template <class W>
void read_parameter(const DrawParameter& parameter, int64_t first, int64_t count, W* values) {
  const Lanes<W> number = static_cast<W>(parameter.number);
  if (!parameter.tensor) {
    for (Whole at{0}; at.i < count; at.i += kLanes<W>) store(values, at, number);
    return;
  }
  const ConstRun all{parameter.tensor.data, parameter.tensor.dtype, parameter.space.inner_stride()};
  Cursor cursor(parameter.space, first);
  for (int64_t done = 0; done < count;) {
    const int64_t n = std::min(cursor.run(), count - done);
    load_run(all.at(cursor.offset()), n, values + done);
    cursor.advance(n);
    done += n;
  }
  store(values, Whole{count}, number);
}

/// The top 31 bits of a word for each lane.
template <class W>
HWY_INLINE Lanes<W> load_top_bits(const uint32_t* words) {
  const auto bits = top_bits<W>(hn::LoadU(WordsFor<W>(), words), 31);
  if constexpr (std::is_same_v<W, float>) {
    return hn::ConvertTo(Tag<W>(), bits);
  } else {
    return hn::PromoteTo(Tag<W>(), bits);
  }
}

void to_integers(const UniformIntegers plan, const Philox& philox, int64_t first,
                 const uint32_t* words, int64_t count, int64_t* values) {
  const Tag<uint32_t> halves;
  const auto factor = hn::Set(halves, static_cast<uint32_t>(plan.count));
  for (Whole at{0}; at.i < count; at.i += kLanes<int64_t>) {
    const auto product =
        hn::MulEven(hn::BitCast(halves, load_widened<uint64_t>(words + at.i)), factor);
    const Lanes<uint64_t> whole = hn::ShiftRight<32>(product);
    store(values, at, (whole + plan.lowest).as<int64_t>());
    const Lanes<uint64_t> fraction = hn::And(product, Lanes<uint64_t>(UINT32_MAX).v);
    if (HWY_LIKELY(!variates::any(fraction.as<int64_t>() < Philox::high(plan.threshold)))) continue;
    for (int64_t i = at.i; i < std::min(at.i + kLanes<int64_t>, count); ++i)
      values[i] = plan.settle(philox, first + i, uint64_t{words[i]} << 32);
  }
}

/// Up to half of these draws may be rejected, so those are moved together, without a branch. The
/// products are scalar, since no vector has the high half of a 64-bit one.
void to_integers(const UniformIntegers plan, const Philox& philox, int64_t first,
                 const uint64_t* draws, int64_t count, int64_t* values) {
  DrawBuffer<uint64_t> pending;
  int64_t left = 0;
  const auto take = [&](uint64_t i, uint64_t draw) {
    values[i] = plan.value_of(draw);
    pending[left] = i;
    left += plan.rejects(draw) ? 1 : 0;
  };
  for (int64_t i = 0; i < count; ++i) take(i, draws[i]);
  for (int attempt = 1; left > 0 && attempt < kMostAttempts; ++attempt) {
    const int64_t retries = std::exchange(left, 0);
    DrawBuffer<uint64_t> blocks;
    for (int64_t k = 0; k < retries; ++k) blocks[k] = (first + pending[k]) / 2;
    std::fill_n(&blocks[retries], VectorPhilox::kBlocksAtOnce, 0);
    std::array<DrawBuffer<uint64_t>, 4> words;
    VectorPhilox(philox).for_each_word(
        attempt * kPageBlocks, blocks.data(), retries,
        [&](int64_t k, int w, Lanes<uint64_t> word) { store(words[w].data(), Whole{k}, word); });
    for (int64_t k = 0; k < retries; ++k) {
      const uint64_t low = (first + pending[k]) % 2 * 2;
      take(pending[k], words[low + 1][k] << 32 | words[low][k]);
    }
  }
}

/// Writes the bits `one` for each success, and 0 for each failure.
void to_successes(const DrawParameter& probability, int64_t first, const uint32_t* words,
                  int64_t count, int32_t one, int32_t* values) {
  if (!probability.tensor) {
    const Ints last = Bernoulli::last_success(probability.number);
    for (Whole at{0}; at.i < count; at.i += kLanes<int32_t>) {
      const Ints bits = top_bits<float>(hn::LoadU(Tag<uint32_t>(), words + at.i), 31);
      store(values, at, select(last < bits, Ints(0), Ints(one)));
    }
    return;
  }
  DrawBuffer<double> chances;
  read_parameter(probability, first, count, chances.data());
  const hn::Rebind<int32_t, Tag<double>> narrow;
  for (Whole at{0}; at.i < count; at.i += kLanes<double>) {
    const auto succeeds =
        load_top_bits<double>(words + at.i) + 0.5 < load(chances.data(), at) * 0x1p31;
    hn::StoreU(hn::DemoteTo(narrow, select(succeeds, Doubles(one), Doubles(0)).v), narrow,
               values + at.i);
  }
}

/// The elements of a stretch that have not passed yet, side by side.
struct PendingDraws {
  /// The elements that make an attempt together. Their failures fill a 64-bit mask.
  static constexpr int64_t kBatch = 64;

  int64_t count = 0;
  DrawBuffer<uint64_t> positions{};
  std::array<DrawBuffer<double>, 2> parameters{};

  /// Moves the failures of the batch at `from` to `to`, and returns where they end.
  int64_t keep(uint64_t failures, int64_t from, int64_t to) {
    for (; failures != 0; failures &= failures - 1, ++to) {
      const int64_t i = from + std::countr_zero(failures);
      positions[to] = positions[i];
      for (auto& values : parameters) values[to] = values[i];
    }
    return to;
  }
};

/// The Uniforms of a block for each element of a batch.
using BatchOfUniforms = std::array<std::array<double, PendingDraws::kBatch>, 4>;

HWY_NOINLINE void draw_uniforms(const VectorPhilox& philox, uint64_t page,
                                const uint64_t* positions, int64_t count, BatchOfUniforms& u) {
  philox.for_each_word(page * kPageBlocks, positions, count, [&](int64_t i, int w, auto words) {
    // The last bit of 2^20 is worth 2^-32.
    const Doubles raised = hn::Or(hn::BitCast(Tag<double>(), words), Doubles(0x1p20).v);
    store(u[w].data(), Whole{i}, raised - (0x1p20 - 0x1p-33));
  });
}

/// Makes an attempt for the batch that starts at `first`. Returns the mask of those that fail.
template <Random::Distribution kKind>
HWY_FLATTEN uint64_t attempt_batch(const Problem<Random>& problem, const VectorPhilox& philox,
                                   int attempt, const PendingDraws& pending, int64_t first,
                                   double* values) {
  using R = variates::Strict<Doubles>;
  constexpr int kBlocks = kBlocksOfAttempt<kKind>;
  const int64_t count = std::min(PendingDraws::kBatch, pending.count - first);
  alignas(kLine) std::array<BatchOfUniforms, kBlocks> uniforms;
  for (int k = 0; k < kBlocks; ++k)
    draw_uniforms(philox, attempt * kBlocks + k, &pending.positions[first], count, uniforms[k]);

  uint64_t passed = 0;
  for (Whole at{0}; at.i < count; at.i += kLanes<double>) {
    const auto read = [&](const double* all) { return R::of(load(all, at)); };
    const auto block = [&](int k) {
      const BatchOfUniforms& u = uniforms[k];
      return variates::Uniforms<R>{read(u[0].data()), read(u[1].data()), read(u[2].data()),
                                   read(u[3].data())};
    };
    const auto result = variates::attempt_of<kKind>(read(&pending.parameters[0][first]),
                                                    read(&pending.parameters[1][first]),
                                                    problem.support, problem.truncation, block);
    store(values, at, result.value.v);
    passed |= bits_of(Tag<double>(), result.passes.mask) << at.i;
  }
  return ~passed & ~uint64_t{0} >> (PendingDraws::kBatch - count);
}

using AttemptBatch = decltype(&attempt_batch<Random::Distribution::gamma>);

/// Gives the pending elements, which are a whole stretch, their `values`.
void attempt_until_passed(AttemptBatch make_attempt, const Problem<Random>& problem,
                          const VectorPhilox& philox, PendingDraws& pending, double* values) {
  const uint64_t origin = pending.positions[0];
  alignas(kLine) std::array<double, PendingDraws::kBatch> retried;
  for (int attempt = 0; pending.count > 0 && attempt < kMostAttempts; ++attempt) {
    int64_t kept = 0;
    for (int64_t first = 0; first < pending.count; first += PendingDraws::kBatch) {
      double* const results = attempt == 0 ? values + first : retried.data();
      const uint64_t failures = make_attempt(problem, philox, attempt, pending, first, results);
      if (attempt > 0) {
        const int64_t count = std::min(PendingDraws::kBatch, pending.count - first);
        for (int64_t i = 0; i < count; ++i)
          values[pending.positions[first + i] - origin] = retried[i];
      }
      kept = pending.keep(failures, first, kept);
    }
    pending.count = kept;
  }
}

/// A 16-bit float is rounded from f32.
void store_variates(const double* values, int64_t count, const Run& dst) {
  if (!is_half(dst.dtype)) return store_run(values, count, dst, /*stream=*/false);
  DrawBuffer<float> rounded;
  store_run(values, count, {rounded.data(), DType::f32}, /*stream=*/false);
  store_run(rounded.data(), count, dst, /*stream=*/false);
}

}  // namespace

void draw_integers(const Call<Random>& call) {
  const Philox philox = philox_of(call).open();
  const bool stream = should_stream(call.out.dst);
  const auto use = [&](int64_t first, int64_t count, const auto* draws, int64_t skipped) {
    DrawBuffer<int64_t> values;
    to_integers(call.problem.integers, philox, first, draws + skipped, count, values.data());
    store_run(values.data(), count, run_of(call.out.dst).at(first), stream);
  };
  if (call.problem.integers.is_long) {
    for_each_draws<uint64_t>(call.device, philox_of(call), call.out.dst, use);
  } else {
    for_each_draws<uint32_t>(call.device, philox_of(call), call.out.dst, use);
  }
}

void draw_bernoulli(const Call<Random>& call) {
  const DrawParameter probability = parameters_of(call)[0];
  const bool stream = should_stream(call.out.dst);
  const bool as_floats = is_float(call.problem.dtype);
  const auto use = [&](int64_t first, int64_t count, const uint32_t* words, int64_t skipped) {
    DrawBuffer<int32_t> values;
    to_successes(probability, first, words + skipped, count,
                 as_floats ? std::bit_cast<int32_t>(1.0F) : 1, values.data());
    const Run dst = run_of(call.out.dst).at(first);
    as_floats ? store_run(reinterpret_cast<const float*>(values.data()), count, dst, stream)
              : store_run(values.data(), count, dst, stream);
  };
  for_each_draws<uint32_t>(call.device, philox_of(call), call.out.dst, use);
}

void draw_exponential(const Call<Random>& call) {
  const DrawParameter rate = parameters_of(call)[0];
  const bool stream = should_stream(call.out.dst);
  const auto use = [&](int64_t first, int64_t count, const uint32_t* words, int64_t skipped) {
    visit_wide(call.problem.dtype, [&]<class W>(W) {
      using R = variates::Strict<Lanes<W>>;
      const Support support = call.problem.support;
      DrawBuffer<W> values;
      read_parameter(rate, first, count, values.data());
      for (Whole at{0}; at.i < count; at.i += kLanes<W>) {
        const R bits = R::of(load_top_bits<W>(words + skipped + at.i));
        store(values.data(), at,
              variates::exponential(bits, R::of(load(values.data(), at)), support).v);
      }
      store_run(values.data(), count, run_of(call.out.dst).at(first), stream);
    });
  };
  for_each_draws<uint32_t>(call.device, philox_of(call), call.out.dst, use);
}

void draw_by_rejection(const Call<Random>& call) {
  constexpr int64_t kCostInBytes = 128;
  const std::array<DrawParameter, 2> parameters = parameters_of(call);
  const AttemptBatch make_attempt = visit_rejecting(
      call.param.distribution, [](auto kind) -> AttemptBatch { return attempt_batch<kind>; });
  const int64_t size = call.out.dst.layout.numel();
  const int64_t chunk = even_chunk(call.device, size, kCostInBytes, kDrawBlock);
  parallel_for(call.device, size, chunk, [&](int64_t begin, int64_t end) {
    const VectorPhilox philox(philox_of(call).open());
    PendingDraws pending;
    DrawBuffer<double> values;
    for (int64_t first = begin; first < end; first += kDrawBlock) {
      const int64_t count = pending.count = std::min(kDrawBlock, end - first);
      std::iota(pending.positions.data(), pending.positions.data() + count, first);
      for (int i = 0; i < 2; ++i)
        read_parameter(parameters[i], first, count, pending.parameters[i].data());
      attempt_until_passed(make_attempt, call.problem, philox, pending, values.data());
      store_variates(values.data(), count, run_of(call.out.dst).at(first));
    }
  });
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
