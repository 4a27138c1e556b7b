#include "cuda/engines/map/map.h"
#include "cuda/engines/map/mapped.cuh"
#include "cuda/engines/map/mode_lanes.cuh"

namespace tenon::detail::cuda {
namespace {

/// The most elements in one launch. Threads past the end must still have positions below 2^31.
constexpr int64_t kMostPositions = int64_t{1} << 30;

template <class W>
struct MapPlan {
  Elemwise::Mode mode;
  unsigned size;
  Mapped<void> dst;
  std::array<Mapped<const void>, 3> operands{};
  std::array<W, 3> constants{};
};

/// The rest of the work on the vector at a position, once its wide operands have been fetched. Its
/// first `count` lanes exist. Only dst's last vector can lack some, and it goes element by element.
template <class F, int kArity, class W>
__device__ void map_vector(const MapPlan<W>& plan, unsigned at, int count,
                           const typename F::Raw (&raw)[kArity]) {
  constexpr int kLanes = F::kLanes;
  const bool is_complete = count >= kLanes;
  typename F::Values x[3] = {};
#pragma unroll
  for (int j = 0; j < kArity; ++j) {
    const Mapped<const void>& from = plan.operands[j];
    if (is_complete && from.is_wide()) {
      x[j] = F::unpack(raw[j], from.array.dtype);
    } else if (from.access == Access::constant) {
      x[j] = splat<kLanes>(plan.constants[j]);
    } else if (is_complete && from.access == Access::repeated) {
      x[j] = from.read_repeated<F>(at);
    } else {
      x[j] = from.read_elements<W, kLanes>(at, count);
    }
  }
  evaluate_lanes<kArity>(plan.mode, x);
  if (is_complete && plan.dst.is_wide()) {
    F::store_whole(plan.dst.array, plan.dst.offset_of(at), x[0]);
  } else {
    plan.dst.write_elements(at, count, x[0]);
  }
}

constexpr int kMapVectors = 2;  ///< That a thread has in flight, from each operand.

/// More operands need more registers. They also have more bytes in flight, so fewer blocks will do.
template <class W, int kLanes, int kArity>
__global__ void __launch_bounds__(kThreads, 5 - kArity)
    map_kernel(const __grid_constant__ MapPlan<W> plan) {
  using F = MixedFormat<W, kLanes>;
  constexpr int kApart = kThreads * kLanes;
  for (unsigned first = blockIdx.x * kMapVectors * kApart + thread_in_block() * kLanes;
       first < plan.size; first += gridDim.x * kMapVectors * kApart) {
    int left = std::min(static_cast<int>(plan.size - first), kMapVectors * kApart);
    typename F::Raw raw[kMapVectors][kArity] = {};
#pragma unroll
    for (int k = 0; k < kMapVectors; ++k) {
      const unsigned at = first + k * kApart;
      if (left < k * kApart + kLanes) break;
#pragma unroll
      for (int j = 0; j < kArity; ++j) {
        const Mapped<const void>& from = plan.operands[j];
        if (from.is_wide()) raw[k][j] = F::fetch_whole(from.array, from.offset_of(at));
      }
    }
    // The second vector moves into the place of the first, so that the modes are compiled once.
    static_assert(kMapVectors == 2);
#pragma unroll 1
    for (unsigned at = first; left > 0; at += kApart, left -= kApart) {
      map_vector<F, kArity>(plan, at, left, raw[0]);
#pragma unroll
      for (int j = 0; j < kArity; ++j) raw[0][j] = raw[1][j];
    }
  }
}

template <class W, int kLanes>
void map_as(const CudaDevice& gpu, const Mapping& mapping) {
  const auto mapped = [&]<class Void>(const BasicTensor<Void>& tensor) {
    return Mapped<Void>(tensor, mapping.walk(tensor.layout), MixedFormat<W, kLanes>{});
  };
  MapPlan<W> plan{mapping.mode, static_cast<unsigned>(mapping.dst.layout.numel()),
                  mapped(mapping.dst)};
  for (int j = 0; j < 3; ++j) {
    const Operand& operand = mapping.operands[j];
    if (operand.tensor) plan.operands[j] = mapped(*operand.tensor);
    plan.constants[j] = cast<W>(operand.constant);
  }
  const int arity = arity_of(mapping.mode);
  const auto kernel = arity == 1   ? map_kernel<W, kLanes, 1>
                      : arity == 2 ? map_kernel<W, kLanes, 2>
                                   : map_kernel<W, kLanes, 3>;
  launch(gpu, kernel, grid_for(gpu, plan.size, kThreads * kMapVectors * kLanes), plan);
}

bool is_all_narrow(const Mapping& mapping) {
  for (const Operand& operand : mapping.operands) {
    if (operand.tensor && operand.tensor->layout.element_size() > 2) return false;
  }
  return mapping.dst.layout.element_size() <= 2;
}

}  // namespace

void map(const Device& device, const Mapping& mapping) {
  if (mapping.dst.layout.empty()) return;
  const CudaDevice& gpu = gpu_of(device);
  mapping.for_each_piece(kMostPositions, [&](const Mapping& piece) {
    visit_compute(piece.compute, [&]<class W>(W) {
      if constexpr (sizeof(W) == 4) {
        if (is_all_narrow(piece)) return map_as<W, 8>(gpu, piece);
      }
      map_as<W, 16 / sizeof(W)>(gpu, piece);
    });
  });
}

}  // namespace tenon::detail::cuda
