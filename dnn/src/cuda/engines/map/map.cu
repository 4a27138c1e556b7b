#include "cuda/device/any_dtype.cuh"
#include "cuda/device/divider.cuh"
#include "cuda/engines/map/map.h"
#include "cuda/engines/map/mode_lanes.cuh"

namespace tenon::detail::cuda {
namespace {

/// How the lanes of one vector are found in an operand, or in dst.
enum class Access : uint8_t {
  constant,
  vector,    ///< The lanes are adjacent, and of a dtype that the kernel's format takes.
  repeated,  ///< They are all one element.
  elements,  ///< Anything else.
};

template <class Void>
struct Mapped {
  Access access = Access::constant;
  BasicFloatArray<Void> array;
  OffsetMap<uint64_t> offsets{Strided()};
};

template <class W>
struct MapPlan {
  Elemwise::Mode mode;
  int64_t size;
  Mapped<void> dst;
  std::array<Mapped<const void>, 3> operands{};
  std::array<W, 3> constants{};
};

template <class F, class Void>
Mapped<Void> plan_access(const Mapping& mapping, const BasicTensor<Void>& tensor) {
  const Strided space = mapping.walk(tensor.layout);
  Access access = Access::elements;
  if (space.rank() <= 1 || space.inner_extent() % F::kLanes == 0) {
    if (space.inner_stride() == 0) access = Access::repeated;
    if (space.inner_stride() == 1 && F::takes(tensor.layout.dtype())) access = Access::vector;
  }
  return {access, tensor, OffsetMap<uint64_t>(space)};
}

template <class W, int kLanes>
[[gnu::noinline]] __device__ Pack<W, kLanes> read_elements(const Mapped<const void>& from,
                                                           Slot slot) {
  Pack<W, kLanes> values{};
#pragma unroll
  for (int i = 0; i < kLanes; ++i) {
    if (slot.has(i)) values[i] = read_as<W>(from.array, from.offsets(slot.at + i));
  }
  return values;
}

template <class W, int kLanes>
[[gnu::noinline]] __device__ void write_elements(const Mapped<void>& to, Slot slot,
                                                 Pack<W, kLanes> values) {
#pragma unroll
  for (int i = 0; i < kLanes; ++i) {
    if (slot.has(i)) write_as(to.array, to.offsets(slot.at + i), values[i]);
  }
}

/// The rest of the work on one vector, once its operands have been fetched.
template <class F, int kArity, class W>
__device__ void map_vector(const MapPlan<W>& plan, Slot slot,
                           const typename F::Raw (&raw)[kArity]) {
  constexpr int kLanes = F::kLanes;
  typename F::Values x[3] = {};
#pragma unroll
  for (int j = 0; j < kArity; ++j) {
    const Mapped<const void>& from = plan.operands[j];
    if (from.access == Access::vector) {
      x[j] = F::unpack(raw[j], from.array.dtype);
    } else if (from.access == Access::constant) {
      x[j] = splat<kLanes>(plan.constants[j]);
    } else if (from.access == Access::repeated) {
      x[j] = splat<kLanes>(read_as<W>(from.array, from.offsets(slot.at)));
    } else {
      x[j] = read_elements<W, kLanes>(from, slot);
    }
  }
  evaluate_lanes<kArity>(plan.mode, x);
  if (plan.dst.access == Access::vector) {
    F::store(plan.dst.array, {plan.dst.offsets(slot.at), slot.lanes}, x[0]);
  } else {
    write_elements(plan.dst, slot, x[0]);
  }
}

constexpr int kMapVectors = 2;  ///< That a thread has in flight, from each operand.

/// More operands need more registers. They also have more bytes in flight, so fewer blocks will do.
template <class W, int kLanes, int kArity>
__global__ void __launch_bounds__(kThreads, 5 - kArity)
    map_kernel(const __grid_constant__ MapPlan<W> plan) {
  using F = MixedFormat<W, kLanes>;
  constexpr int kApart = kThreads * kLanes;
  for (int64_t first = int64_t{blockIdx.x} * kMapVectors * kApart + thread_in_block() * kLanes;
       first < plan.size; first += grid_threads() * kMapVectors * kLanes) {
    Slot slots[kMapVectors];
    typename F::Raw raw[kMapVectors][kArity] = {};
#pragma unroll
    for (int k = 0; k < kMapVectors; ++k) {
      const int64_t at = first + k * kApart;
      slots[k] = {at, lanes_within<kLanes>(at, plan.size)};
#pragma unroll
      for (int j = 0; j < kArity; ++j) {
        const Mapped<const void>& from = plan.operands[j];
        if (from.access != Access::vector) continue;
        raw[k][j] = F::fetch(from.array, {from.offsets(at), slots[k].lanes});
      }
    }
    // The second vector moves into the place of the first, so that the modes are compiled once.
    static_assert(kMapVectors == 2);
#pragma unroll 1
    while (slots[0].lanes != 0) {
      map_vector<F, kArity>(plan, {slots[0].at, slots[0].lanes}, raw[0]);
      slots[0] = slots[1];
      slots[1].lanes = 0;
#pragma unroll
      for (int j = 0; j < kArity; ++j) raw[0][j] = raw[1][j];
    }
  }
}

template <class W, int kLanes>
void map_as(const CudaDevice& gpu, const Mapping& mapping) {
  using F = MixedFormat<W, kLanes>;
  MapPlan<W> plan{mapping.mode, mapping.dst.layout.numel(), plan_access<F>(mapping, mapping.dst)};
  for (int j = 0; j < 3; ++j) {
    const Operand& operand = mapping.operands[j];
    if (operand.tensor) plan.operands[j] = plan_access<F>(mapping, *operand.tensor);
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
  visit_compute(mapping.compute, [&]<class W>(W) {
    if constexpr (sizeof(W) == 4) {
      if (is_all_narrow(mapping)) return map_as<W, 8>(gpu, mapping);
    }
    map_as<W, 16 / sizeof(W)>(gpu, mapping);
  });
}

}  // namespace tenon::detail::cuda
