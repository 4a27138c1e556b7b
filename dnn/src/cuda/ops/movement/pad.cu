#include "common/math/numbers.h"
#include "common/ops/movement/pad.h"
#include "cuda/engines/combs/combs.cuh"

// Both directions gather, and a thread takes one comb of its output (see combs.cuh). The spine is
// usually an axis without padding, such as the planes of an image. If it has padding, a thread
// takes as many teeth at a time as have evenly spaced sources. Going forward, a tooth is a unit of
// up to 16 bytes.

namespace tenon::detail {
namespace cuda {
namespace {

/// The axes of a plan, and its inner elements as one more.
class PaddedShape {
 public:
  explicit PaddedShape(const PadPlan& plan) : axes_(plan.axes), rank_(plan.rank) {
    if (plan.inner > 1) axes_[rank_++] = {Pad::Mode::constant, plan.inner, 0, 0};
  }

  /// `extent` picks that of the tensor with the padding, or without it.
  Shape shape(int64_t PadAxis::*extent) const {
    Shape shape;
    for (int i = 0; i < rank_; ++i) shape.push_back(axes_[i].*extent);
    return shape;
  }

  Strides strides(int64_t PadAxis::*extent) const {
    return TensorLayout(shape(extent), DType::u8).strides();
  }

  template <class I>
  BasicPadAxis<I> axis(int i) const {
    return {axes_[i].mode, static_cast<I>(axes_[i].extent), static_cast<I>(axes_[i].before),
            static_cast<I>(axes_[i].after())};
  }

 private:
  PadAxes axes_;
  int rank_;
};

template <class C>
struct PadJob {
  using I = typename C::I;

  C combs;
  BasicPadAxis<I> axes[C::kAxes];  ///< The cross axes. Those that the plan lacks have one element.
  BasicPadAxis<I> spine;
  CombStrides<C> of_plain, of_padded;

  PadJob(const C& its_combs, const PaddedShape& shape)
      : combs(its_combs),
        spine(shape.axis<I>(combs.spine())),
        of_plain(combs, shape.strides(&PadAxis::extent)),
        of_padded(combs, shape.strides(&PadAxis::padded)) {
    for (int i = 0; i < combs.axes(); ++i) axes[i] = shape.axis<I>(combs.axis_of(i));
  }
};

/// Calls `f(job)` with combs over the output, whose extents `extent` picks.
template <class F>
void visit_pad_job(const PadPlan& plan, int64_t PadAxis::*extent, int teeth, const F& f) {
  const PaddedShape both(plan);
  constexpr auto kPlain = &PadAxis::extent, kPadded = &PadAxis::padded;
  const Shape output = both.shape(extent);
  visit_combs(
      output, spine_for(output, teeth), teeth,
      {both.shape(kPlain), both.shape(kPadded), both.strides(kPlain), both.strides(kPadded)},
      [&]<class C>(const C& combs) { f(PadJob<C>(combs, both)); });
}

template <class C, class Unit>
__global__ void __launch_bounds__(kThreads)
    pad_kernel(const __grid_constant__ PadJob<C> job, const Unit* src, const Unit constant,
               Unit* dst) {
  using I = typename C::I;
  for (int64_t task = thread_in_grid(); task < job.combs.count(); task += grid_threads()) {
    const auto comb = job.combs[task];
    int64_t offset = 0;
    bool is_constant = false;
#pragma unroll
    for (int axis = 0; axis < C::kAxes; ++axis) {
      if (job.combs.skips(axis)) break;
      const I source = job.axes[axis].source(comb.at[axis]);
      is_constant |= source < 0;
      offset += int64_t{source} * job.of_plain.of_axis[axis];
    }

    Teeth<Unit> to = job.of_padded.teeth_of(job.combs, comb, dst);
#pragma unroll 1
    for (int done = 0; done < comb.teeth; done += to.count, to.offset += to.count * to.stride) {
      const auto stretch = job.spine.stretch_at(comb.position + done * job.combs.gap());
      to.count = job.combs.teeth_within(stretch.count, comb.teeth - done);
      const Teeth<const Unit> from{src, offset + int64_t{stretch.source} * job.of_plain.of_spine,
                                   int64_t{stretch.step * job.of_plain.of_spine} * job.combs.gap(),
                                   is_constant || stretch.source < 0 ? 0 : to.count};
      to.store(from.load(constant));
    }
  }
}

/// Counts the last axis of a plan in the widest units that it and the addresses allow, and gives
/// their size. If the padding of that axis is constant, a unit may hold several positions.
int64_t count_in_units(PadPlan& plan, uint64_t addresses) {
  const int64_t size = size_of(plan.dtype);
  PadAxis& axis = plan.axes[plan.rank - 1];
  if (axis.mode != Pad::Mode::constant) {
    const int64_t unit = widest_unit(addresses | plan.inner * size);
    plan.inner /= unit / size;
    return unit;
  }
  const int64_t unit = widest_unit(addresses | (axis.extent | axis.before | axis.padded) * size);
  const int64_t each = unit / size;
  axis = {axis.mode, axis.extent / each, axis.before / each, axis.after() / each};
  return unit;
}

void pad_in_units(const CudaDevice& gpu, PadPlan plan, const ConstTensorND& src,
                  const TensorND& dst) {
  if (dst.layout.empty()) return;
  const uint64_t addresses = address_of(dst.data) | address_of(src.data);
  visit_unit(count_in_units(plan, addresses), [&]<class Unit>(Unit constant) {
    const std::array<uint64_t, 2> bits{plan.constant, plan.constant};
    std::memcpy(&constant, bits.data(), sizeof(Unit));
    visit_pad_job(plan, &PadAxis::padded, kTeeth<Unit>, [&]<class C>(const PadJob<C>& job) {
      launch(gpu, pad_kernel<C, Unit>, grid_for(gpu, job.combs.count()), job, src.as<Unit>(),
             constant, dst.as<Unit>());
    });
  });
}

/// Calls `f(offset in grad_dst)` for each combination of the copies of the coordinates `at`.
template <int kAxis, class C, class I, class F>
__device__ void for_each_copy(const PadJob<C>& job, const I* at, int64_t offset, const F& f) {
  if constexpr (kAxis == C::kAxes) {
    f(offset);
  } else {
#pragma unroll 1
    for (auto copies = job.axes[kAxis].copies_of(at[kAxis]); copies.any(); copies.advance())
      for_each_copy<kAxis + 1>(job, at,
                               offset + int64_t{copies.position} * job.of_padded.of_axis[kAxis], f);
  }
}

/// With seven cross axes, its nested loops need most of the registers that a thread can have.
template <class C, class T>
__global__ void __launch_bounds__(kThreads, C::kAxes > 4     ? 1
                                            : sizeof(T) == 8 ? 2
                                                             : 3)
    unpad_kernel(const __grid_constant__ PadJob<C> job, const T* grad_dst, T* grad_src) {
  using I = typename C::I;
  const int64_t stride = int64_t{job.of_padded.of_spine} * job.combs.gap();
  for (int64_t task = thread_in_grid(); task < job.combs.count(); task += grid_threads()) {
    const auto comb = job.combs[task];
    Teeth<T> to = job.of_plain.teeth_of(job.combs, comb, grad_src);
#pragma unroll 1
    for (int done = 0; done < comb.teeth; done += to.count, to.offset += to.count * to.stride) {
      const I element = comb.position + done * job.combs.gap();
      to.count = job.combs.teeth_within(job.spine.copied_alike(element), comb.teeth - done);
      ToothSums<T> sums;
#pragma unroll 1
      for (auto copies = job.spine.copies_of(element); copies.any(); copies.advance()) {
        for_each_copy<0>(job, comb.at, int64_t{copies.position} * job.of_padded.of_spine,
                         [&](int64_t offset) {
                           sums.add(Teeth<const T>{grad_dst, offset, stride, to.count});
                         });
      }
      sums.store(to);
    }
  }
}

void pad(const Call<Pad>& call) {
  pad_in_units(gpu_of(call.device), call.problem.plan, call.in.src, call.out.dst);
}

void pad_backward(const Call<PadBackward>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  const PadPlan& plan = call.problem.plan;
  const ConstTensorND& grad_dst = call.in.grad_dst;
  const TensorND& grad_src = call.out.grad_src;
  if (call.problem.only_moves) return pad_in_units(gpu, plan, grad_dst, grad_src);
  visit_float(plan.dtype, [&]<class T>(T) {
    visit_pad_job(plan, &PadAxis::extent, kTeeth<T>, [&]<class C>(const PadJob<C>& job) {
      launch(gpu, unpad_kernel<C, T>, grid_for(gpu, job.combs.count()), job, grad_dst.as<T>(),
             grad_src.as<T>());
    });
  });
}

}  // namespace
}  // namespace cuda

template <>
KernelTable<Pad> kernel_table<Pad, Backend::cuda>() {
  static constexpr Kernel<Pad> kTable[] = {
      {.name = "cuda.gather", .packing = kPadPacking, .run = cuda::pad}};
  return kTable;
}

template <>
KernelTable<PadBackward> kernel_table<PadBackward, Backend::cuda>() {
  static constexpr Kernel<PadBackward> kTable[] = {
      {.name = "cuda.gather", .packing = kPadPacking, .run = cuda::pad_backward}};
  return kTable;
}

}  // namespace tenon::detail
