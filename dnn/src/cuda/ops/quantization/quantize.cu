#include "common/ops/quantization/quantizer.h"
#include "cuda/device/any_dtype.cuh"
#include "cuda/device/teams.cuh"

// Quantize, Dequantize, FakeQuantize and its gradient, each in one pass over memory.
//
// A block takes a patch (see patches.h), and a thread takes one vector of its columns. The thread
// reads the scales of those columns once, and then walks down the steps with several loads in
// flight, so no element needs a division to find its group. The gradient keeps its sums by column
// in registers, and folds them by group through shared memory when the patch ends. A second launch
// adds up the patches in a fixed order, so there are no atomics.

namespace tenon::detail {
namespace cuda {
namespace {

template <class T>
using LevelFormat = Format<T, sizeof(T) == 2 ? 8 : 4>;
template <class F>
using BytesBeside = Format<uint8_t, F::kLanes>;

constexpr int kMostPatchThreads = ScalePatches::kColumns / 4;

/// Long patches read their scales less often, but a small tensor needs short ones to fill the GPU.
ScalePatches patches_for(const Quantizing& problem, const Device& device) {
  const int64_t blocks = int64_t{16} * gpu_of(device).limits().multiprocessors;
  const int64_t rounds = problem.size / (blocks * kInFlight * ScalePatches::kColumns);
  return {problem.groups, kInFlight * std::clamp<int64_t>(rounds, 1, 8)};
}

/// What all four kernels are told.
struct PatchedScales {
  ScalePatches patches;
  Levels levels;
  ConstArray scale, zero_point;
};

/// One thread's vector of the columns of a patch.
template <class F>
class OwnColumns {
 public:
  using W = typename F::W;
  using Quantizer = scalar::Quantizer<W>;

  __device__ OwnColumns(const PatchedScales& all, const ScalePatch& patch)
      : levels_(all.levels), patch_(patch), first_(thread_in_block() * F::kLanes) {
    int column = first_ % patch.period;
    int group = column / patch.run;
    int in_run = column % patch.run;
#pragma unroll
    for (int i = 0; i < F::kLanes; ++i) {
      if (i > 0 && in_run > 0) {
        scales_[i] = scales_[std::max(i - 1, 0)];
        zeros_[i] = zeros_[std::max(i - 1, 0)];
      } else {
        scales_[i] = read_as<W>(all.scale, patch.group + group);
        const W zero = all.zero_point ? read_as<W>(all.zero_point, patch.group + group) : 0;
        zeros_[i] = Quantizer::settled_zero(levels_, zero);
      }
      if (++in_run == patch.run) {
        in_run = 0;
        ++group;
      }
      if (++column == patch.period) column = in_run = group = 0;
    }
  }

  __device__ Quantizer operator[](int lane) const { return {levels_, scales_[lane], zeros_[lane]}; }

  /// Calls `use(slot, fetch(slot))` for this thread's vector of each step. It fetches kSteps
  /// before it uses any.
  template <int kSteps = kInFlight, class Fetch, class Use>
  __device__ void for_each_step(const Fetch& fetch, const Use& use) const {
    for (int64_t start = patch_.first; start < patch_.end; start += kSteps * patch_.pitch) {
      const auto slot = [&](int k) -> Slot {
        const int64_t at = start + k * patch_.pitch;
        const auto count =
            static_cast<int>(std::clamp<int64_t>(patch_.end - at, 0, patch_.columns));
        return {at + first_, lanes_within<F::kLanes>(first_, count)};
      };
      decltype(fetch(slot(0))) raw[kSteps];
#pragma unroll
      for (int k = 0; k < kSteps; ++k) raw[k] = fetch(slot(k));
#pragma unroll
      for (int k = 0; k < kSteps; ++k) {
        if (slot(k).lanes != 0) use(slot(k), raw[k]);
      }
    }
  }

 private:
  Levels levels_;
  ScalePatch patch_;
  int first_;
  typename F::Values scales_, zeros_;
};

/// Quantize if there are `levels`, and otherwise FakeQuantize.
template <class F>
__global__ void __launch_bounds__(kMostPatchThreads)
    quantize_kernel(const __grid_constant__ PatchedScales all, ConstArray src, Array levels,
                    Array dst, Array in_range) {
  for (int64_t number = blockIdx.x; number < all.patches.count(); number += gridDim.x) {
    const OwnColumns<F> columns(all, all.patches[number]);
    const auto use = [&](Slot slot, const typename F::Raw& raw) {
      typename F::Values x = F::unpack(raw, src.dtype);
      typename BytesBeside<F>::Values bytes;
      if (levels) {
#pragma unroll
        for (int i = 0; i < F::kLanes; ++i)
          bytes[i] = static_cast<uint8_t>(static_cast<int>(columns[i].quantize(x[i])));
        return BytesBeside<F>::store(levels, slot, bytes);
      }
#pragma unroll
      for (int i = 0; i < F::kLanes; ++i) {
        const auto level = columns[i].unclamped(x[i]);
        x[i] = columns[i].dequantize(columns[i].clamped(level));
        bytes[i] = columns[i].is_in_range(level) ? 1 : 0;
      }
      F::store(dst, slot, x);
      if (in_range) BytesBeside<F>::store(in_range, slot, bytes);
    };
    columns.for_each_step([&](Slot slot) { return F::fetch(src, slot); }, use);
  }
}

template <class F>
__global__ void __launch_bounds__(kMostPatchThreads, 4)
    dequantize_kernel(const __grid_constant__ PatchedScales all, ConstArray src, Array dst) {
  using Bytes = BytesBeside<F>;
  const int sign_bit = src.dtype == DType::i8 ? 0x80 : 0;
  for (int64_t number = blockIdx.x; number < all.patches.count(); number += gridDim.x) {
    const OwnColumns<F> columns(all, all.patches[number]);
    const auto use = [&](Slot slot, const typename Bytes::Raw& raw) {
      const typename Bytes::Values bytes = Bytes::unpack(raw, src.dtype);
      typename F::Values x;
#pragma unroll
      for (int i = 0; i < F::kLanes; ++i)
        x[i] = columns[i].dequantize(static_cast<typename F::W>((bytes[i] ^ sign_bit) - sign_bit));
      F::store(dst, slot, x);
    };
    columns.for_each_step([&](Slot slot) { return Bytes::fetch(src, slot); }, use);
  }
}

/// The sums of the scale and of the zero point, as [parts, groups], and where their totals go.
template <class W>
struct ScaleSums : StoredTerms<Sums<W, 2>> {
  FloatArray grad_scale, grad_zero_point;

  __device__ void finish(int64_t group, const Sums<W, 2>& total, Team team) const {
    if (!team.leads()) return;
    grad_scale.set(group, total.of[0]);
    grad_zero_point.set(group, total.of[1]);
  }
};

/// Adds up the columns of each group of a patch, with a team for each. The whole block calls it.
template <class W>
__device__ void fold_scale_columns(const ScalePatch& patch, const Sums<W, 2>* columns,
                                   const ScaleSums<W>& sums, bool is_only_part) {
  const int groups = patch.groups();
  const int periods = patch.columns / patch.period;
  Team team{kWarp};
  while (team.size > 1 && team.per_block() < groups) team.size /= 2;
  for (int first = 0; first < groups; first += team.per_block()) {
    const int group = first + team.index();
    const int run = group < groups ? std::min(patch.run, patch.period - group * patch.run) : 0;
    Sums<W, 2> total;
    for (int i = team.member(); i < periods * run; i += team.size)
      total.merge(
          columns[group * patch.run + (periods == 1 ? i : i / run * patch.period + i % run)]);
    total = warp_merge(total, team.size);
    if (group >= groups || !team.leads()) continue;
    if (is_only_part) {
      sums.finish(patch.group + group, total, team);
    } else {
      sums.term(patch.group + group, patch.part) = total;
    }
  }
}

template <class F>
__global__ void __launch_bounds__(kMostPatchThreads, sizeof(typename F::W) == 4 ? 2 : 1)
    quantize_gradient_kernel(const __grid_constant__ PatchedScales all, ConstArray grad_dst,
                             ConstArray src, Array grad_src, ScaleSums<typename F::W> sums) {
  using Pair = Sums<typename F::W, 2>;
  auto& by_column = shared<Pair[ScalePatches::kColumns], F>();
  for (int64_t number = blockIdx.x; number < all.patches.count(); number += gridDim.x) {
    const ScalePatch patch = all.patches[number];
    const OwnColumns<F> columns(all, patch);
    Pair totals[F::kLanes];
    const auto fetch = [&](Slot slot) {
      return std::array{F::fetch(grad_dst, slot), F::fetch(src, slot)};
    };
    columns.template for_each_step<kInFlight / 2>(fetch, [&](Slot slot, const auto& raw) {
      typename F::Values grad = F::unpack(raw[0], src.dtype);
      const typename F::Values x = F::unpack(raw[1], src.dtype);
#pragma unroll
      for (int i = 0; i < F::kLanes; ++i) {
        const auto terms = columns[i].gradients(grad[i], x[i]);
        grad[i] = terms.src;
        if (slot.has(i)) totals[i].merge({{terms.scale, terms.zero_point}});
      }
      F::store(grad_src, slot, grad);
    });
    if (!sums.grad_scale && !sums.grad_zero_point) continue;
    __syncthreads();  // The previous patch has been folded.
#pragma unroll
    for (int i = 0; i < F::kLanes; ++i) by_column[thread_in_block() * F::kLanes + i] = totals[i];
    __syncthreads();
    fold_scale_columns(patch, by_column, sums, all.patches.parts() == 1);
  }
}

/// Launches one of those kernels with a block for each patch.
template <class F, class Op, class Kernel, class... Arguments>
void launch_on_patches(const Call<Op>& call, Kernel kernel, const Arguments&... arguments) {
  const CudaDevice& gpu = gpu_of(call.device);
  const PatchedScales all{patches_for(call.problem, call.device), call.problem.levels,
                          call.in.scale, call.in.zero_point};
  const Grid grid{grid_for(gpu, all.patches.count(), 1).blocks, ScalePatches::kColumns / F::kLanes};
  launch(gpu, kernel, grid, all, arguments...);
}

void quantize(const Call<Quantize>& call) {
  visit_stored(call.problem.dtype, [&]<class T>(T) {
    using F = LevelFormat<T>;
    launch_on_patches<F>(call, quantize_kernel<F>, call.in.src, call.out.dst, Array(), Array());
  });
}

void dequantize(const Call<Dequantize>& call) {
  visit_stored(call.problem.dtype, [&]<class T>(T) {
    using F = LevelFormat<T>;
    launch_on_patches<F>(call, dequantize_kernel<F>, call.in.src, call.out.dst);
  });
}

void fake_quantize(const Call<FakeQuantize>& call) {
  visit_stored(call.problem.dtype, [&]<class T>(T) {
    using F = LevelFormat<T>;
    launch_on_patches<F>(call, quantize_kernel<F>, call.in.src, Array(), call.out.dst,
                         call.out.in_range);
  });
}

template <class W>
struct ScaleSumsScratch {
  int64_t parts;
  Sums<W, 2>* sums;

  ScaleSumsScratch(const Quantizing& problem, const Device& device, Arena& arena)
      : parts(patches_for(problem, device).parts()),
        sums(arena.take<Sums<W, 2>>(parts > 1 ? parts : 0, problem.scale_size)) {}
};

void fake_quantize_backward(const Call<FakeQuantizeBackward>& call) {
  visit_stored(call.problem.dtype, [&]<class T>(T) {
    using F = LevelFormat<T>;
    using W = typename F::W;
    const auto scratch = call.scratch<ScaleSumsScratch<W>>();
    const int64_t groups = call.problem.scale_size;
    const ScaleSums<W> sums{{scratch.sums, groups}, call.out.grad_scale, call.out.grad_zero_point};
    launch_on_patches<F>(call, quantize_gradient_kernel<F>, call.in.grad_dst, call.in.src,
                         call.out.grad_src, sums);
    if (scratch.parts != 1 && (call.out.grad_scale || call.out.grad_zero_point))
      merge_terms(gpu_of(call.device), sums, groups, scratch.parts);
  });
}

template <class Op, void (*kRun)(const Call<Op>&),
          decltype(Kernel<Op>::workspace) kReserve = nullptr>
constexpr Kernel<Op> kScalePatchKernels[] = {{.name = "cuda.patches",
                                              .packing = kDenseLevels,
                                              .declines = decline_if<Op, needs_row_major>,
                                              .workspace = kReserve,
                                              .run = kRun},
                                             {.name = "cuda.row_major_patches",
                                              .packing = kRowMajorLevels,
                                              .workspace = kReserve,
                                              .run = kRun}};

}  // namespace
}  // namespace cuda

template <>
KernelTable<Quantize> kernel_table<Quantize, Backend::cuda>() {
  return cuda::kScalePatchKernels<Quantize, cuda::quantize>;
}

template <>
KernelTable<Dequantize> kernel_table<Dequantize, Backend::cuda>() {
  return cuda::kScalePatchKernels<Dequantize, cuda::dequantize>;
}

template <>
KernelTable<FakeQuantize> kernel_table<FakeQuantize, Backend::cuda>() {
  return cuda::kScalePatchKernels<FakeQuantize, cuda::fake_quantize>;
}

template <>
KernelTable<FakeQuantizeBackward> kernel_table<FakeQuantizeBackward, Backend::cuda>() {
  return cuda::kScalePatchKernels<FakeQuantizeBackward, cuda::fake_quantize_backward,
                                  reserve_wide<cuda::ScaleSumsScratch, FakeQuantizeBackward>>;
}

}  // namespace tenon::detail
