#include "common/ops/random/sample.h"
#include "cuda/device/teams.cuh"
#include "cuda/device/vectors.cuh"

// A block takes a row, and reads it a few times, mostly from the second-level cache. A filter's
// limit (see Sampling) is found a digit at a time, from the top. A pass adds each logit that
// matches the digits so far to the bin of its next digit, and a prefix sum over the bins then gives
// that digit. The sums are integers, so the order in which the atomics arrive does not matter.

namespace tenon::detail {
namespace cuda {
namespace {

struct SampleJob {
  Sampling sampling;
  ConstArray logits;
  PhiloxSource source;
  int64_t* index;
};

constexpr int kSampleThreads = 512;

/// Every thread of the block calls every function of this, and gets the same results.
template <class W>
class SampledRow {
 public:
  __device__ SampledRow(const SampleJob& job, int64_t row) : job_(job), row_(row) {
    Largest own;
    for_each_logit([&](int64_t /*position*/, W logit) { own.merge({logit}); });
    largest_ =
        team_merge(own, Team{block_threads()}, shared<Largest[kSampleThreads / kWarp], Largest>())
            .value;
  }

  __device__ int64_t draw() const {
    const Sampling& sampling = job_.sampling;
    if (!(largest_ > neutral<W>(Reduction::max))) return -1;
    auto limit = same_bits<int32_t>(neutral<float>(Reduction::min));
    if (sampling.top_k < sampling.length) limit = least_limit(/*by_weight=*/false, sampling.top_k);
    if (sampling.top_p < 1)
      limit = least_limit(/*by_weight=*/true, sampling.wanted_of(block_sum(weight_up_to(limit))));
    limit = std::min(limit, sampling.last_limit);
    return pick(limit);
  }

 private:
  using F = Format<W, 4>;
  static constexpr int kDigitBits = 11, kBins = 1 << kDigitBits;

  struct Largest {
    W value = neutral<W>(Reduction::max);
    __device__ void merge(const Largest& other) {
      value = combine(Reduction::max, value, other.value);
    }
  };

  /// Calls `f(position, logit)` for this thread's share of the row.
  template <class Use>
  __device__ void for_each_logit(const Use& f) const {
    const int64_t end = job_.sampling.length;
#pragma unroll 2
    for (int64_t at = int64_t{thread_in_block()} * F::kLanes; at < end;
         at += block_threads() * F::kLanes) {
      const Slot slot{row_ * job_.sampling.length + at, lanes_within<F::kLanes>(at, end)};
      const typename F::Values x = load_either<F>(job_.logits, slot);
#pragma unroll
      for (int i = 0; i < F::kLanes; ++i) {
        if (slot.has(i)) f(at + i, x[i]);
      }
    }
  }

  __device__ uint64_t kept_weight(W logit, int32_t limit) const {
    const float gap = Sampling::gap(logit, largest_);
    return same_bits<int32_t>(gap) <= limit ? job_.sampling.weight(gap) : 0;
  }

  /// This thread's share of the weight that a limit keeps.
  __device__ uint64_t weight_up_to(int32_t limit) const {
    uint64_t total = 0;
    for_each_logit([&](int64_t /*position*/, W logit) { total += kept_weight(logit, limit); });
    return total;
  }

  /// The first of some amounts at which their running sum exceeds `passed`, and what is left of
  /// that.
  struct Crossing {
    int64_t position;
    uint64_t passed;
  };

  /// Each thread sums a few neighbouring amounts.
  template <class Amount>
  __device__ static Crossing find_crossing(int64_t count, uint64_t passed, const Amount& amount) {
    auto& found = shared<Crossing, Crossing>();
    const int64_t each = ceil_div(count, block_threads());
    const int64_t begin = thread_in_block() * each;
    uint64_t own = 0;
    for (int64_t i = begin; i < std::min(begin + each, count); ++i) own += amount(i);
    const uint64_t before = block_scan(own).before;
    if (before <= passed && passed < before + own) {
      Crossing crossing{begin, passed - before};
      for (; amount(crossing.position) <= crossing.passed; ++crossing.position)
        crossing.passed -= amount(crossing.position);
      found = crossing;
    }
    __syncthreads();
    return found;
  }

  __device__ static auto& bins() { return shared<int64_t[kBins], struct Bins>(); }

  __device__ static void clear_bins() {
    for (int i = thread_in_block(); i < kBins; i += block_threads()) bins()[i] = 0;
    __syncthreads();
  }

  __device__ static Crossing crossing_bin(uint64_t passed) {
    __syncthreads();
    return find_crossing(kBins, passed, [](int64_t i) { return static_cast<uint64_t>(bins()[i]); });
  }

  /// The least limit at which the count, or the weight, reaches `wanted`.
  __device__ int32_t least_limit(bool by_weight, uint64_t wanted) const {
    int64_t prefix = 0;
    uint64_t passed = wanted - 1;
    for (int shift = 2 * kDigitBits; shift >= 0; shift -= kDigitBits) {
      clear_bins();
      for_each_logit([&](int64_t /*position*/, W logit) {
        const float gap = Sampling::gap(logit, largest_);
        const int64_t digits = same_bits<int32_t>(gap) >> shift;
        if (digits >> kDigitBits == prefix)
          atomic_add(&bins()[digits % kBins], by_weight ? job_.sampling.weight(gap) : 1);
      });
      const Crossing crossing = crossing_bin(passed);
      prefix = prefix << kDigitBits | crossing.position;
      passed = crossing.passed;
    }
    return static_cast<int32_t>(prefix);
  }

  /// Here a bin is a stretch of the row. The draw picks one of those, and then a position in it.
  __device__ int64_t pick(int32_t limit) const {
    const int64_t length = job_.sampling.length;
    const int shift = 64 - __clzll((length - 1) >> kDigitBits);
    uint64_t own = 0;
    clear_bins();
    for_each_logit([&](int64_t position, W logit) {
      const uint64_t weight = kept_weight(logit, limit);
      own += weight;
      if (weight > 0) atomic_add(&bins()[position >> shift], static_cast<int64_t>(weight));
    });
    const Crossing stretch =
        crossing_bin(job_.sampling.draw(job_.source.open(), row_, block_sum(own)));
    const int64_t first = stretch.position << shift;
    const auto weight_at = [&](int64_t i) {
      return kept_weight(job_.logits.get<W>(row_ * length + first + i), limit);
    };
    return first +
           find_crossing(std::min(int64_t{1} << shift, length - first), stretch.passed, weight_at)
               .position;
  }

  const SampleJob& job_;
  int64_t row_;
  W largest_;
};

template <class W>
__global__ void __launch_bounds__(kSampleThreads, 2)
    sample_kernel(const __grid_constant__ SampleJob job) {
  for (int64_t row = blockIdx.x; row < job.sampling.rows; row += gridDim.x) {
    const int64_t position = SampledRow<W>(job, row).draw();
    if (thread_in_block() == 0) job.index[row] = position;
  }
}

void sample(const Call<Sample>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  const Sampling& sampling = call.problem;
  const Grid grid{grid_for(gpu, sampling.rows, 1).blocks,
                  std::max(power_of_two_for(sampling.length / 16, kSampleThreads), kWarp)};
  visit_wide(sampling.dtype, [&]<class W>(W) {
    launch(gpu, sample_kernel<W>, grid,
           {sampling,
            call.in.logits,
            {call.param.seed, data_of<int64_t>(call.in.offset)},
            call.out.index.as<int64_t>()});
  });
}

}  // namespace
}  // namespace cuda

template <>
KernelTable<Sample> kernel_table<Sample, Backend::cuda>() {
  static constexpr Kernel<Sample> kTable[] = {
      {.name = "cuda.radix_select", .packing = kSamplePacking, .run = cuda::sample}};
  return kTable;
}

}  // namespace tenon::detail
