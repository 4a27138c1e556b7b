#include <numeric>

#include "cuda/device/zero_test.cuh"
#include "cuda/engines/compaction/compaction.cuh"

namespace tenon::detail::cuda {
namespace {

constexpr int64_t kMaxSegments = 2048;

template <class T>
__global__ void __launch_bounds__(kThreads)
    mark_kernel(const __grid_constant__ Compaction mask, const T* src, T bits) {
  mask.mark_segment(src, bits);
}

/// Joins the flags of four consecutive vectors, a 16-bit field each, into adjacent bits.
template <class T>
__device__ uint64_t join_flags(uint64_t fields) {
  constexpr int kBits = kPerVector<T>;
  if constexpr (kBits == 16) return fields;
  const uint64_t pairs = (fields | fields >> (16 - kBits)) & 0x0000ffff0000ffff;
  return (pairs | pairs >> (32 - 2 * kBits)) & 0xffffffff;
}

}  // namespace

// There is always at least one tile, so an empty input needs no special case. The tiles also cover
// the up to 15 elements of `lead_`.
Compaction::Compaction(int64_t size, const CudaDevice& gpu, Arena& arena)
    : size_(size),
      tiles_(size / kTile + (size % kTile + 15) / kTile + 1),
      tiles_per_segment_(
          ceil_div(tiles_, std::min(kMaxSegments, int64_t{16} * gpu.limits().multiprocessors))),
      segments_(ceil_div(tiles_, tiles_per_segment_)),
      words_(arena.take<uint64_t>(tiles_ * kThreads)),
      counts_(arena.take<int64_t>(segments_)) {}

template <class T>
__device__ void Compaction::mark_segment(const T* src, T bits) const {
  // Loads coalesce when neighbouring threads take neighbouring vectors, but a thread's word of the
  // mask covers 64 consecutive elements. So threads put the flags of each vector that they load in
  // a 16-bit field of shared memory, and then each collects the fields of its own word.
  constexpr int kVectors = 64 / kPerVector<T>;
  auto& fields = shared<uint64_t[kVectors * kThreads / 4], struct Flags>();
  const int thread = thread_in_block();
  const auto put = [&](int vector, unsigned flags) {
    reinterpret_cast<uint16_t*>(fields)[vector * kThreads + thread] = static_cast<uint16_t>(flags);
  };

  int64_t count = 0;
  for (int64_t tile = first_tile(); tile < end_tile(); ++tile) {
    const int64_t first = tile * kTile - lead_;
    if (first >= 0 && size_ - first >= kTile) {
      const uint4* const vectors = reinterpret_cast<const uint4*>(src + first) + thread;
#pragma unroll 2
      for (int v = 0; v < kVectors; v += kInFlight) {
        uint4 loaded[kInFlight];
#pragma unroll
        for (int k = 0; k < kInFlight; ++k) loaded[k] = __ldcs(vectors + (v + k) * kThreads);
#pragma unroll
        for (int k = 0; k < kInFlight; ++k) put(v + k, nonzero_flags(loaded[k], bits));
      }
    } else {
      for (int v = 0; v < kVectors; ++v) {
        put(v, nonzero_flags_at(src, first + (v * kThreads + thread) * kPerVector<T>, size_, bits));
      }
    }
    __syncthreads();
    uint64_t word = 0;
#pragma unroll
    for (int i = 0; i < kVectors / 4; ++i) {
      word |= join_flags<T>(fields[thread * (kVectors / 4) + i]) << (4 * kPerVector<T> * i);
    }
    words_[tile * kThreads + thread] = word;
    count += __popcll(word);
    __syncthreads();
  }
  count = block_sum(count);
  if (thread == 0) counts_[blockIdx.x] = count;
}

void Compaction::mark(const CudaDevice& gpu, const ConstTensorND& src) {
  visit_size(src.layout.element_size(), [&]<class T>(T) {
    lead_ = elements_past_alignment(src.as<T>());
    launch(gpu, mark_kernel<T>, grid(), *this, src.as<T>(),
           static_cast<T>(nonzero_bits(src.layout.dtype())));
  });
}

int64_t Compaction::wait_for_total(const CudaDevice& gpu) const {
  std::array<int64_t, kMaxSegments> counts;
  gpu.transfer(counts.data(), counts_, segments_ * sizeof(int64_t));
  return std::accumulate(counts.begin(), counts.begin() + segments_, int64_t{0});
}

}  // namespace tenon::detail::cuda
