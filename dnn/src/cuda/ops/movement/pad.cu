#include "common/math/numbers.h"
#include "common/ops/movement/pad.h"
#include "cuda/device/divider.cuh"

// Both directions gather. A thread takes kInFlight columns of one row of its output, so it works
// out the outer axes only once for them. Neighbouring threads take neighbouring columns, and go on
// into the next row where rows are short. Forward, a column is a unit of up to 16 bytes.
//
// There are two versions of each kernel: one for up to four axes, which counts in 32 bits, and one
// for all other calls.

namespace tenon::detail {
namespace cuda {
namespace {

template <class Index, int kRank>
struct PadJob {
  using I = Index;
  using U = std::make_unsigned_t<I>;
  static constexpr int kAxes = kRank;

  BasicPadAxis<I> axes[kAxes];  ///< Leading axes of extent 1 make up the number.
  Divider<U> by_axis[kAxes - 1], by_inner, by_slots;
  /// A row of the output has `columns`, which are shared among `slots` threads.
  I inner, columns, slots;
  int64_t tasks;
  /// Going forward, these columns of dst are not padding, and lie `shift` after their sources.
  U first_copied = 0, copied = 0, shift = 0;

  /// `extent` picks those of the output.
  PadJob(const PadPlan& plan, int64_t PadAxis::*extent)
      : by_inner(plan.inner),
        inner(static_cast<I>(plan.inner)),
        columns(static_cast<I>(plan.last().*extent * plan.inner)),
        slots(static_cast<I>(ceil_div(columns, kInFlight))),
        tasks(slots) {
    by_slots = Divider<U>(slots);
    for (int i = 0; i < plan.rank; ++i) {
      const PadAxis& axis = plan.axes[i];
      axes[kAxes - plan.rank + i] = {axis.mode, static_cast<I>(axis.extent),
                                     static_cast<I>(axis.before), static_cast<I>(axis.after())};
      if (i + 1 == plan.rank) break;
      by_axis[kAxes - plan.rank + i] = Divider<U>(axis.*extent);
      tasks *= axis.*extent;
    }
    shift = static_cast<U>(last().before) * inner;
    first_copied = shift + static_cast<U>(last().low) * inner;
    copied = static_cast<U>(last().high - last().low) * inner;
  }

  TENON_HOST_DEVICE const BasicPadAxis<I>& last() const { return axes[kAxes - 1]; }

  /// The column of src that a column of dst holds. It is negative for the constant.
  __device__ I source_of(U column) const {
    if (column - first_copied < copied) return static_cast<I>(column - shift);
    const auto within = static_cast<I>(by_inner.split(column));
    return last().source(static_cast<I>(column)) * inner + within;
  }
};

/// Calls `f(job)` with the version that suits.
template <class F>
void visit_pad_job(const PadPlan& plan, int64_t PadAxis::*extent, int64_t elements, const F& f) {
  if (plan.rank <= 4 && elements <= INT32_MAX / 4) return f(PadJob<int32_t, 4>(plan, extent));
  f(PadJob<int64_t, kMaxRank>(plan, extent));
}

template <class Job, class Unit>
__global__ void __launch_bounds__(kThreads)
    pad_kernel(const __grid_constant__ Job job, const Unit* src, const Unit constant, Unit* dst) {
  using I = typename Job::I;
  using U = typename Job::U;
  for (int64_t task = thread_in_grid(); task < job.tasks; task += grid_threads()) {
    auto rest = static_cast<U>(task);
    const auto slot = static_cast<I>(job.by_slots.split(rest));
    Unit* const to = dst + static_cast<I>(rest) * job.columns;
    I row = 0;
    I pitch = job.last().extent;
    bool is_constant = false;
#pragma unroll
    for (int axis = Job::kAxes - 2; axis >= 0; --axis) {
      const I source = job.axes[axis].source(static_cast<I>(job.by_axis[axis].split(rest)));
      is_constant |= source < 0;
      row += source * pitch;
      pitch *= job.axes[axis].extent;
    }

    const Unit* const from = src + (is_constant ? 0 : row * job.inner);
    const I end = is_constant ? 0 : job.columns;
    Unit units[kInFlight];
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      const I column = slot + k * job.slots;
      const I source = column < end ? job.source_of(column) : -1;
      units[k] = source >= 0 ? from[source] : constant;
    }
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      if (slot + k * job.slots < job.columns) to[slot + k * job.slots] = units[k];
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
    const int64_t elements = std::max(src.layout.numel(), dst.layout.numel());
    visit_pad_job(plan, &PadAxis::padded, elements, [&]<class Job>(const Job& job) {
      launch(gpu, pad_kernel<Job, Unit>, grid_for(gpu, job.tasks), job, src.as<Unit>(), constant,
             dst.as<Unit>());
    });
  });
}

/// Calls `f(row of grad_dst)` for each copy of the row of grad_src that has coordinates `at`.
template <int kAxis, class Job, class I, class F>
__device__ void for_each_copied_row(const Job& job, const I* at, I row, const F& f) {
  if constexpr (kAxis == Job::kAxes - 1) {
    f(row);
  } else {
#pragma unroll 1
    for (auto copies = job.axes[kAxis].copies_of(at[kAxis]); copies.any(); copies.advance())
      for_each_copied_row<kAxis + 1>(job, at, row * job.axes[kAxis].padded + copies.position, f);
  }
}

/// With eight axes, its nested loops need most of the registers that a thread can have.
template <class Job, class T>
__global__ void __launch_bounds__(kThreads, Job::kAxes == kMaxRank ? 1 : 4)
    unpad_kernel(const __grid_constant__ Job job, const T* grad_dst, T* grad_src) {
  using I = typename Job::I;
  using U = typename Job::U;
  for (int64_t task = thread_in_grid(); task < job.tasks; task += grid_threads()) {
    auto rest = static_cast<U>(task);
    const auto slot = static_cast<I>(job.by_slots.split(rest));
    T* const to = grad_src + static_cast<I>(rest) * job.columns;
    I at[Job::kAxes - 1];
#pragma unroll
    for (int axis = Job::kAxes - 2; axis >= 0; --axis)
      at[axis] = static_cast<I>(job.by_axis[axis].split(rest));

    // A column past the end has no copies.
    typename BasicPadAxis<I>::Copies columns[kInFlight];
    I within[kInFlight];
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      auto element = static_cast<U>(slot + k * job.slots);
      within[k] = static_cast<I>(job.by_inner.split(element));
      columns[k] = job.last().copies_of(static_cast<I>(element));
    }

    Wide<T> sums[kInFlight]{};
    for_each_copied_row<0>(job, at, I{0}, [&](I row) {
      const T* const from = grad_dst + row * job.last().padded * job.inner;
      // Most columns have one copy, so the first of each is loaded before any is added.
      T firsts[kInFlight]{};
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        if (columns[k].any()) firsts[k] = from[columns[k].position * job.inner + within[k]];
      }
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        sums[k] += widen(firsts[k]);
        auto copies = columns[k];
#pragma unroll 1
        for (copies.advance(); copies.any(); copies.advance())
          sums[k] += widen(from[copies.position * job.inner + within[k]]);
      }
    });
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      if (slot + k * job.slots < job.columns) to[slot + k * job.slots] = narrow<T>(sums[k]);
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
  const int64_t elements = std::max(grad_dst.layout.numel(), grad_src.layout.numel());
  visit_float(plan.dtype, [&]<class T>(T) {
    visit_pad_job(plan, &PadAxis::extent, elements, [&]<class Job>(const Job& job) {
      launch(gpu, unpad_kernel<Job, T>, grid_for(gpu, job.tasks), job, grad_dst.as<T>(),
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
