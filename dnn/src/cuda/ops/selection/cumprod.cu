#include "common/math/float_array.h"
#include "common/ops/selection/cumprod.h"
#include "cuda/ops/selection/scans.cuh"

// Cumprod runs on the scans of scans.cuh, and so does its gradient, for which
// Problem<CumprodBackward> defines `before` and `after`. One launch leaves `before` in the
// workspace. A second scans the other way for `after`, and multiplies the two. Both are f64, since
// one is often far too small for f32 where the other is far too large.

namespace tenon::detail {
namespace cuda {
namespace {

template <class W>
using ProductOf = RunningProduct<Factor<W>>;

/// The summary of some steps of `after`, which together turn a value v into term + factor v.
struct AfterSteps {
  double factor = 1, term = 0;

  friend __device__ AfterSteps followed_by(AfterSteps a, AfterSteps b) {
    return {times_unless_zero(a.factor, b.factor), b.term + times_unless_zero(b.factor, a.term)};
  }
};

/// The job of the second launch.
struct AfterScan {
  using Summary = AfterSteps;

  ScanOrder order;
  bool skips_own;  // Whether the forward was exclusive.
  ConstFloatArray src, grad_dst;
  const double* before;
  FloatArray grad_src;

  AfterScan(const Call<CumprodBackward>& call, const double* products)
      : order{call.problem.lines, !call.problem.reverse, /*exclusive=*/false},
        skips_own(call.problem.exclusive),
        src(call.in.src),
        grad_dst(call.in.grad_dst),
        before(products),
        grad_src(call.out.grad_src) {}

  template <int kCount>
  __device__ void load(const ScanPlaces& at, AfterSteps (&steps)[kCount]) const {
    double factors[kCount], terms[kCount];
    read(src, at, /*of_previous=*/true, factors);
    read(grad_dst, at, skips_own, terms);
#pragma unroll
    for (int k = 0; k < kCount; ++k) steps[k] = {factors[k], terms[k]};
  }

  template <int kCount>
  __device__ void store(const ScanPlaces& at, const AfterSteps (&steps)[kCount]) const {
    double results[kCount];
    read({before, DType::f64}, at, /*of_previous=*/false, results);
#pragma unroll
    for (int k = 0; k < kCount; ++k) results[k] = times_unless_zero(results[k], steps[k].term);
    visit_scanned<double>(grad_src.dtype, [&]<class T>(T) {
      at.for_each<kCount>(static_cast<T*>(grad_src.data), [&](int k, T& element) {
        element = narrow<T>(static_cast<Wide<T>>(results[k]));
      });
    });
  }

 private:
  /// The elements at some places, or those that are scanned just before them. Missing ones are 0.
  template <int kCount>
  __device__ void read(ConstFloatArray array, const ScanPlaces& at, bool of_previous,
                       double (&values)[kCount]) const {
    const int64_t back = order.reverse ? order.lines.inner : -order.lines.inner;
    const int64_t offset = of_previous ? at.offset + back : at.offset;
    const int first = of_previous && at.starts_line ? 1 : 0;
    visit_scanned<double>(array.dtype, [&]<class T>(T) {
      T loaded[kCount] = {};
      for_each_strided<kCount>(static_cast<const T*>(array.data), offset, at.stride, at.count,
                               [&](int k, const T& element) {
                                 if (k >= first) loaded[k] = element;
                               });
#pragma unroll
      for (int k = 0; k < kCount; ++k) values[k] = widen(loaded[k]);
    });
  }
};

/// The workspace for `before`, and the job of the first launch.
struct BeforeProducts {
  double* values;

  BeforeProducts(const Scanning& problem, const Device& /*device*/, Arena& arena)
      : values(arena.take<double>(problem.lines.count(), problem.lines.length)) {}

  TensorScan<ProductOf<double>> job(const Call<CumprodBackward>& call) const {
    Scanning scanning = call.problem;
    scanning.dst_dtype = DType::f64;
    scanning.exclusive = true;
    return {scanning, call.in.src.data, values};
  }
};

/// The workspace of both launches, where each needs a `Scratch`.
template <template <class> class Scratch>
struct ProductGradient {
  BeforeProducts before;
  Scratch<ProductOf<double>> down;
  Scratch<AfterSteps> up;

  ProductGradient(const Scanning& problem, const Device& device, Arena& arena)
      : before(problem, device, arena), down(problem, device, arena), up(problem, device, arena) {}
};

void cumprod_backward_by_columns(const Call<CumprodBackward>& call) {
  const auto scratch = call.scratch<ProductGradient<ScanColumns>>();
  scan_columns<ScannedRun<TensorScan<ProductOf<double>>>>(gpu_of(call.device),
                                                          scratch.before.job(call), scratch.down);
  scan_columns<ScannedRun<AfterScan>>(gpu_of(call.device), AfterScan(call, scratch.before.values),
                                      scratch.up);
}

void cumprod_backward_by_tiles(const Call<CumprodBackward>& call) {
  const auto scratch = call.scratch<ProductGradient<ScanTiling>>();
  scan_tiles(gpu_of(call.device), scratch.before.job(call), scratch.down);
  scan_tiles(gpu_of(call.device), AfterScan(call, scratch.before.values), scratch.up);
}

void cumprod_backward_by_lines(const Call<CumprodBackward>& call) {
  const auto before = call.scratch<BeforeProducts>();
  scan_lines(gpu_of(call.device), before.job(call));
  scan_lines(gpu_of(call.device), AfterScan(call, before.values));
}

}  // namespace
}  // namespace cuda

template <>
KernelTable<Cumprod> kernel_table<Cumprod, Backend::cuda>() {
  return cuda::ScanKernels<Cumprod, cuda::ProductOf>::table();
}

template <>
KernelTable<CumprodBackward> kernel_table<CumprodBackward, Backend::cuda>() {
  using Op = CumprodBackward;
  static constexpr Kernel<Op> kTable[] = {
      {"cuda.scan_columns", kCumprodBackwardPacking, decline_if<Op, cuda::unsuited_to_columns>,
       reserve<cuda::ProductGradient<cuda::ScanColumns>>, cuda::cumprod_backward_by_columns},
      {"cuda.scan_tiles", kCumprodBackwardPacking, decline_if<Op, cuda::unsuited_to_tiles>,
       reserve<cuda::ProductGradient<cuda::ScanTiling>>, cuda::cumprod_backward_by_tiles},
      {"cuda.scan_lines", kCumprodBackwardPacking, nullptr, reserve<cuda::BeforeProducts>,
       cuda::cumprod_backward_by_lines}};
  return kTable;
}

}  // namespace tenon::detail
