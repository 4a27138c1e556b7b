#include "common/ops/random/sample.h"
#include "common/math/float_array.h"
#include "x86/runtime/either_width.h"
#include "x86/simd/casts.h"
#include "x86/simd/math.h"

// A thread takes a row, and keeps a list of candidates: their gaps, weights and positions, as
// Sampling defines those. A filter's limit is found by bisecting the bits of a gap, where each step
// is one pass of vector comparisons and sums. Once at most half of the list can still be kept, the
// rest is squeezed out, so the passes soon become short. The list stays in the order of the row.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// The arrays are padded to whole vectors with candidates that no limit keeps.
class Candidates {
 public:
  using Words = Lanes<uint32_t>;

  static int64_t room_of(int64_t length) { return room_for(length + kLanes<float>); }

  Candidates(const Sampling& sampling, int32_t* room)
      : gaps_(room),
        weights_(as_bits(room + room_of(sampling.length))),
        positions_(room + 2 * room_of(sampling.length)),
        size_(sampling.length) {}

  /// Fills the list from a row. It returns false if there is nothing to draw.
  template <class W>
  HWY_FLATTEN bool read(const Sampling& sampling, const W* logits) {
    const Lanes<W> nothing = neutral<W>(Reduction::max);
    Lanes<W> top = nothing;
    auto has_nan = is_nan(top);
    for_lanes<W>(size_, [&](auto at) {
      const Lanes<W> x = within(at, load(logits, at), nothing);
      has_nan = has_nan || is_nan(x);
      top = at_least(top, x);
    });
    if (!(!has_nan).all() || (top == nothing).all()) return false;
    const W largest = max_of_lanes(top);
    auto* const gaps = reinterpret_cast<float*>(gaps_);
    for_lanes<W>(size_, [&](auto at) {
      const Lanes<W> x = load(logits, at);
      const Lanes<W> gap = select(x == largest, Lanes<W>(), Lanes<W>(largest) - x);
      if constexpr (std::is_same_v<W, float>) {
        store(gaps, Whole{at.i}, gap);
      } else {
        const hn::Rebind<float, Tag<W>> half;
        hn::StoreU(hn::DemoteTo(half, at_most(gap, Lanes<W>(kFarthest)).v), half, gaps + at.i);
      }
    });
    pad();
    narrow_to(bound_for(sampling.top_k));
    for (Whole at{0}; at.i < size_; at.i += kLanes<float>)
      store(weights_, at, weights_of(load(gaps, at), sampling.halvings_per_gap));
    return true;
  }

  struct Totals {
    uint64_t count, weight;
  };

  HWY_FLATTEN Totals totals_up_to(int32_t limit) const {
    const Tag<uint64_t> pairs;
    Ints counts{};
    // Each of these lanes sums two weights at a time, whose halves are told apart afterwards.
    Lanes<uint64_t> both{};
    Lanes<uint64_t> high{};
    for (Whole at{0}; at.i < size_; at.i += kLanes<float>) {
      const auto kept = load(gaps_, at) < limit + 1;
      counts = counts - hn::VecFromMask(Tag<int32_t>(), kept.mask);
      const auto weights =
          hn::BitCast(pairs, select(kept.as<uint32_t>(), load(weights_, at), Words()).v);
      both = both + weights;
      high = high + hn::ShiftRight<32>(weights);
    }
    const uint64_t of_high = sum_of_lanes(high);
    return {static_cast<uint64_t>(sum_of_lanes(counts)),
            sum_of_lanes(both) - (of_high << 32) + of_high};
  }

  /// The least limit, up to `highest`, at which one of the totals reaches `wanted`, or one that
  /// keeps the same candidates.
  int32_t least_limit(uint64_t Totals::*total, uint64_t wanted, int32_t highest) {
    for (int32_t lowest = 0; lowest < highest;) {
      const int32_t middle = lowest + (highest - lowest) / 2;
      const Totals found = totals_up_to(middle);
      if (found.*total < wanted) {
        lowest = middle + 1;
        continue;
      }
      highest = middle;
      if (found.count <= static_cast<uint64_t>(size_) / 2) keep_up_to(highest);
      if (total == &Totals::count && found.count == wanted) break;
    }
    return highest;
  }

  /// The position of the first candidate at which the running sum of the kept weights exceeds
  /// `draw`.
  int64_t pick(int32_t limit, uint64_t draw) const {
    Candidates block = *this;
    for (int64_t left = size_;; left -= kBlock, block.skip(kBlock)) {
      block.size_ = std::min(left, kBlock);
      const uint64_t weight = block.totals_up_to(limit).weight;
      if (weight > draw) break;
      draw -= weight;
    }
    for (;; block.skip(1)) {
      const uint32_t weight = *block.gaps_ <= limit ? *block.weights_ : 0;
      if (weight > draw) return *block.positions_;
      draw -= weight;
    }
  }

 private:
  static constexpr int64_t kBlock = 256;
  /// Any larger f64 becomes infinity as an f32.
  static constexpr double kFarthest = 0x1p128;

  /// As Sampling::weight.
  HWY_INLINE static Words weights_of(Floats gaps, float halvings_per_gap) {
    const Floats halvings = at_most(Floats(Sampling::kMostHalvings), gaps * halvings_per_gap);
    const Words fixed = Ints(hn::ConvertTo(Tag<int32_t>(), (halvings * 0x1p16F).v)).as<uint32_t>();
    const Words x = hn::And(fixed.v, Words(0xffff).v);
    Words lost{};
    for (int i = 3; i >= 0; --i)
      lost = hn::ShiftRight<16>((x * (Words(Sampling::kSeries[i]) - lost)).v);
    return hn::Shr(hn::ShiftLeft<15>((Words(0x10000) - lost).v), hn::ShiftRight<16>(fixed.v));
  }

  /// A limit that keeps at least k gaps. Cut into k groups, each has one within the greatest of
  /// their minima.
  int32_t bound_for(int64_t k) const {
    const int64_t group = size_ / k / kLanes<float> * kLanes<float>;
    if (group == 0) return INT32_MAX - 1;
    int32_t bound = 0;
    for (int64_t first = 0; first < k * group; first += group) {
      Ints least = INT32_MAX;
      for (Whole at{first}; at.i < first + group; at.i += kLanes<float>)
        least = at_most(least, load(gaps_, at));
      bound = std::max(bound, -max_of_lanes(negate(least)));
    }
    return bound;
  }

  /// The first squeeze, which also writes the positions.
  HWY_FLATTEN void narrow_to(int32_t limit) {
    squeeze(limit, [&](Whole at) {
      return std::array{
          std::pair{positions_, Ints(hn::Iota(Tag<int32_t>(), static_cast<int32_t>(at.i)))}};
    });
  }

  HWY_FLATTEN void keep_up_to(int32_t limit) {
    auto* const weights = reinterpret_cast<int32_t*>(weights_);
    squeeze(limit, [&](Whole at) {
      return std::array{std::pair{positions_, load(positions_, at)},
                        std::pair{weights, load(weights, at)}};
    });
  }

  /// `companions(at)` gives the arrays that go with the gaps, each with its values.
  template <class Companions>
  HWY_INLINE void squeeze(int32_t limit, const Companions& companions) {
    int64_t kept = 0;
    for (Whole at{0}; at.i < size_; at.i += kLanes<float>) {
      const auto keeps = load(gaps_, at) < limit + 1;
      if (hn::AllFalse(Tag<int32_t>(), keeps.mask)) continue;
      for (const auto& [array, values] : companions(at))
        store(array, Whole{kept}, Ints(hn::Compress(values.v, keeps.mask)));
      store(gaps_, Whole{kept}, Ints(hn::Compress(load(gaps_, at).v, keeps.mask)));
      kept += static_cast<int64_t>(hn::CountTrue(Tag<int32_t>(), keeps.mask));
    }
    size_ = kept;
    pad();
  }

  void pad() const { store(gaps_, Whole{size_}, Ints(INT32_MAX)); }

  void skip(int64_t count) {
    gaps_ += count;
    weights_ += count;
    positions_ += count;
  }

  int32_t* gaps_;
  uint32_t* weights_;
  int32_t* positions_;
  int64_t size_;
};

template <class W>
class Sampler {
 public:
  Sampler(const Sampling& sampling, const Device& device, Arena& arena)
      : chunk_(ceil_div(kTaskBytes / 32, sampling.length + 64)),
        room_(Candidates::room_of(sampling.length)),
        lists_(arena.take<int32_t>(workers_for(device, sampling.rows, chunk_), 3 * room_)),
        widened_(arena.take<W>(
            is_half(sampling.dtype) ? workers_for(device, sampling.rows, chunk_) : 0, room_)) {}

  void run(const Call<Sample>& call) const {
    const Sampling& sampling = call.problem;
    const Philox philox = PhiloxSource{call.param.seed, data_of<int64_t>(call.in.offset)}.open();
    parallel_work(call.device, sampling.rows, chunk_, [&](int worker, int64_t begin, int64_t end) {
      W* const buffer = is_half(sampling.dtype) ? widened_ + worker * room_ : nullptr;
      for (int64_t row = begin; row < end; ++row) {
        Candidates list(sampling, lists_ + 3 * worker * room_);
        const bool has_any =
            sampling.length > 0 &&
            list.read(sampling, view_run(run_of(call.in.logits).at(row * sampling.length),
                                         sampling.length, buffer));
        call.out.index.as<int64_t>()[row] = has_any ? draw(sampling, list, philox, row) : -1;
      }
    });
  }

 private:
  static int64_t draw(const Sampling& sampling, Candidates& list, const Philox& philox,
                      int64_t row) {
    using Totals = Candidates::Totals;
    auto limit = same_bits<int32_t>(kInfinity);
    if (sampling.top_k < sampling.length)
      limit = list.least_limit(&Totals::count, sampling.top_k, limit);
    if (sampling.top_p < 1)
      limit = list.least_limit(&Totals::weight, sampling.wanted_of(list.totals_up_to(limit).weight),
                               limit);
    limit = std::min(limit, sampling.last_limit);
    return list.pick(limit, sampling.draw(philox, row, list.totals_up_to(limit).weight));
  }

  int64_t chunk_, room_;
  int32_t* lists_;
  W* widened_;
};

void sample(const Call<Sample>& call) { call.scratch<EitherWidth<Sampler>>().run(call); }

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<Sample> kernel_table<Sample, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<Sample> kTable[] = {{"x86.bisection", kSamplePacking, nullptr,
                                               reserve<x86::EitherWidth<x86::simd::Sampler>>,
                                               x86::simd::sample}};
  return kTable;
}

}  // namespace tenon::detail
